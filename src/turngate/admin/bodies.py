"""Reads the body of a request to the admin API, up to a limit, and writes JSON responses."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response

from turngate.model.json.decoding import encode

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
