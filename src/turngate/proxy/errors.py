"""What the proxy needs to know of, and do with, an exception that it has caught."""

import errno
import socket


def drop_tracebacks(error: BaseException) -> None:
    """Call this on each error that is dealt with.

    A traceback holds frames, and they hold the request's body. Libraries keep errors in reference cycles, which only
    the collector frees, and that counts objects, not bytes.
    """
    chain, seen = [error], set()
    while chain:
        link = chain.pop()
        if id(link) not in seen:
            seen.add(id(link))
            link.__traceback__ = None
            chain += filter(None, (link.__cause__, link.__context__))


def lacks_descriptors(error: BaseException) -> bool:
    """Whether `error` came of this process having no file descriptor left."""
    if isinstance(error, socket.gaierror) or isinstance(error.__cause__, socket.gaierror):
        try:  # A resolver that cannot open its files says only that the name is unknown.
            socket.socket().close()
        except OSError as probed:
            error = probed
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE)
