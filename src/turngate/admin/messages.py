"""Rewords errors that were written for the command line, since the page and its API have no flags."""

import re

_REWORDINGS = (
    (r": try --path (.*?)\.?$", r" at \1. Use that part alone"),
    (r" or --path ", " or "),
    (r"--api chooses one", "Choose the API"),
    (r"--owner (.*) --upstream ", r"owner=\1&upstream="),
    (r", or give the file to `turngate check`", " at a time"),
)


def without_flags(error: Exception) -> str:
    text = str(error)
    for pattern, replacement in _REWORDINGS:
        text = re.sub(pattern, replacement, text)
    return text
