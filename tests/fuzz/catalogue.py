"""Every target, by name: a function that takes bytes, and one that makes its first inputs."""

from tests.fuzz import encodings, files, providers, targets, typed


def _paired(module, *names):
    return {name: (getattr(module, name), getattr(module, f"{name}_seeds")) for name in names}


TARGETS = {
    **_paired(targets, "bodies", "streams", "paths"),
    **_paired(providers, "refusals", "profiles"),
    **_paired(encodings, "compressed", "framings", "images", "markup", "sockets"),
    **_paired(typed, "pasted", "mock", "logs", "page", "names"),
    "files": (files.files, files.seeds),
}
