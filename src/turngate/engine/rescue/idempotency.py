"""Gives an edited body an idempotency key of its own."""

import hashlib
import uuid


def idempotency_key(callers: bytes, body: bytes) -> str:
    """An upstream would answer an edited body under the caller's key with the first error, or with a conflict.

    The new key depends only on the old one and the body, so the SDK's retry of the same edit is still recognised.
    """
    return str(uuid.UUID(bytes=hashlib.sha256(b"%b\n%b" % (callers, body)).digest()[:16], version=4))
