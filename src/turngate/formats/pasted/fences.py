"""Finds Markdown's fenced blocks."""

import re
from collections.abc import Iterable, Iterator

_FENCE = re.compile(rb"^[ \t]*(`{3,}|~{3,})[^`\n]*$", re.MULTILINE)


def fits(head: bytes) -> bool:
    return _FENCE.search(head) is not None


def blocks(lines: Iterable[bytes]) -> Iterator[tuple[int, list[bytes]]]:
    """Yields each block with the number of its first line. The last one need not be closed."""
    fence, start = b"", 1
    block: list[bytes] = []
    for number, line in enumerate(lines, 1):
        if not fence:
            if opening := _FENCE.match(line):
                fence, start, block = opening[1], number + 1, []
        elif (end := line.rstrip()).endswith(fence):
            yield start, [*block, end.rstrip(fence[:1])]
            fence = b""
        else:
            block.append(line)
    if fence:
        yield start, block
