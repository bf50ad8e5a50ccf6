"""Splits a client's label (x-turngate-client, or the user agent) into a name and a version."""

import functools
import re

OTHERS = "(others)"  # This replaces the rarest names when there are too many to count separately.

# "bot/2", "bot@3fa9c1d", "OpenAI/Python 2.8.1", "bot v2" and "bot-2.4.0" have a version. "worker-3" is a name.
_VERSIONED = re.compile(
    r"""(?P<name>.+?)
    (?: [/@]v? (?=\d+(?![^\s.+;(-]) | [0-9a-f]{7,40}(?!\S)) | [\ _-]v?(?=\d+\.\d) | \ v(?=\d) )
    (?P<version>[\w.+-]+)""",
    re.VERBOSE,
)


@functools.lru_cache(maxsize=1024)
def name_and_version(client: str) -> tuple[str, str]:
    """What follows the version, such as a user agent's platform, belongs to neither."""
    found = _VERSIONED.match(client[:200])
    return (found["name"], found["version"]) if found else (client, "")
