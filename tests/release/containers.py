"""Builds and runs the image with Docker, or without an engine: with buildah, on a stand-in for the base image."""

import contextlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache" / "image"
PYTHON, DEBIAN = re.search(r"BASE_IMAGE=python:([\d.]+)-slim-(\w+)", (ROOT / "Dockerfile").read_text()).groups()
TAG = "turngate-check"
SETTINGS = "TURNGATE_UPSTREAM=mock"


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout.strip()


def conda_forge(prefix, *wanted):
    output("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *wanted)


def has_docker():
    return bool(shutil.which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


class Docker:
    """`inside` starts a command that has the container's network and can reach its ports."""

    def __init__(self, folder):
        output("docker", "build", "--tag", TAG, ROOT)
        self.config = json.loads(output("docker", "image", "inspect", TAG))[0]["Config"]

    @contextlib.contextmanager
    def running(self):
        command = ["docker", "run", "--rm", "--name", TAG, "--read-only", "--network", "none", "--env", SETTINGS, TAG]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process
            finally:
                subprocess.run(["docker", "rm", "--force", TAG], capture_output=True)

    def inside(self, *command):
        return output("docker", "exec", TAG, *command)

    def terminate(self):
        output("docker", "kill", "--signal", "TERM", TAG)


class Buildah:
    """Needs root. The container gets a network namespace of its own, so its 0.0.0.0 is not this machine's."""

    def __init__(self, folder):
        self._buildah = [
            "buildah",
            "--storage-driver",
            "vfs",
            "--root",
            folder / "storage",
            "--runroot",
            folder / "run",
        ]
        base = output(*self._buildah, "from", "scratch")
        output(*self._buildah, "add", "--quiet", base, _stand_in(), "/")
        output(*self._buildah, "commit", "--quiet", "--rm", base, "stand-in")
        context = folder / "context"
        shutil.copytree(ROOT, context, ignore=shutil.ignore_patterns(".venv", ".git", ".*cache", "wheels"))
        wanted = [f"--requirement={ROOT}/deploy/{name}.txt" for name in ("requirements", "build-requirements")]
        pip = [_stand_in() / "usr/local/bin/python3", "-m", "pip"]  # Which wheels fit depends on the Python that asks.
        output(*pip, "download", *wanted, "--only-binary=:all:", "--no-deps", "--dest", context / "deploy/wheels")
        arguments = ["--build-arg", "BASE_IMAGE=localhost/stand-in", "--build-arg", "PIP_NO_INDEX=1", "--pull-never"]
        output(
            *self._buildah, "build", "--isolation", "chroot", "--format", "docker", *arguments, "--tag", TAG, context
        )
        self.config = json.loads(output(*self._buildah, "inspect", "--type", "image", TAG))["Docker"]["config"]
        self._name = output(*self._buildah, "from", "--pull-never", TAG)
        self._root = output(*self._buildah, "mount", self._name)
        for mount_point in ("etc/hosts", "etc/resolv.conf"):  # A read-only root must have them.
            Path(self._root, mount_point).touch()
        shutil.copytree(f"{self._root}/data", volume := folder / "volume")
        shutil.chown(volume, 10001)
        self._run = [*self._buildah, "run", "--isolation", "chroot", "--env", SETTINGS, "--volume", f"{volume}:/data"]

    @contextlib.contextmanager
    def running(self):
        read_only = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0"'
        for_buildah = 'mount -t tmpfs -o mode=755 none "$0/run"'  # It keeps a file there. Only root can write to it.
        prepare = f'ip link set lo up && {read_only} && {for_buildah} && exec "$@"'
        start = [*self._run, self._name, "--", *self.config["Entrypoint"], *self.config["Cmd"]]
        command = ["unshare", "--net", "--mount", "sh", "-c", prepare, self._root, *start]
        with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as self._process:
            try:
                yield self._process
            finally:
                with contextlib.suppress(psutil.NoSuchProcess):
                    for process in (*self._process.children(recursive=True), self._process):
                        process.kill()

    def _server(self):
        return next(child for child in self._process.children(recursive=True) if child.name() == "turngate")

    def inside(self, *command):
        enter = ["nsenter", "--target", str(self._server().pid), "--net", "--mount", "--root", "--wd"]
        return output(
            shutil.which(enter[0]),
            *enter[1:],
            "--setuid=10001",
            "--setgid=10001",
            *command,
            env=self._server().environ(),
        )

    def terminate(self):
        self._server().terminate()


def _stand_in():
    """Like the base image, it is Debian with another Python in /usr/local."""
    root = CACHE / f"{DEBIAN}-python{PYTHON}"
    if not root.exists():
        partial = CACHE / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        output("debootstrap", "--variant=minbase", "--include=ca-certificates", DEBIAN, partial)
        shutil.rmtree(partial / "usr/local")
        conda_forge(
            partial / "usr/local", "--relocate-prefix", "/usr/local", "--always-copy", f"python={PYTHON}", "pip"
        )
        partial.rename(root)
    return root
