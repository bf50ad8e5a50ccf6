"""What the admin routes share: reading a bounded body, reaching the store, and writing JSON that may be a caller's."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Request, Response

from turngate.model.decoding import encode
from turngate.store.database import Database
from turngate.store.pool import Pool

T = TypeVar("T")
_MAX_BODY_BYTES = 16 * 1024 * 1024


def json_reply(value: object, status: int = 200) -> Response:
    """FastAPI's own encoder fails on lone surrogates and rounds exact numbers."""
    return Response(encode(value), status, media_type="application/json")


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is over {_MAX_BODY_BYTES:,} bytes: use the command line for it.")
    return bytes(body)


RawBody = Annotated[bytes, Depends(_read_body)]


def in_store(pool: Pool | None, work: Callable[[Database], T]) -> T:
    if pool is None:
        raise HTTPException(503, "this proxy runs without a store, so its records are only on stdout.")
    return pool.use(work)
