"""Keeps a caught error from holding a request's body in memory."""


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
