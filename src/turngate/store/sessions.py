"""Holds the session journal's queries. Each change to a transcript is one transaction."""

import hashlib
import hmac
from typing import NamedTuple

from turngate.apis import transcript_key
from turngate.engine.editor import Edit
from turngate.engine.restore import restore
from turngate.model.findings import Api, History, Json
from turngate.model.json.decoding import Unreadable, decode, encode
from turngate.model.text import inert, quote
from turngate.store.database import Database, Row, StoreError
from turngate.store.schema import meta
from turngate.store.transcripts import Item, Transcript, common_prefix, transcript_of
from turngate.telemetry.record import now, timestamp

SHARED = "shared"
MAX_ID_LENGTH = 256
_FIELDS = -1  # The item at this position holds everything in the request but its transcript.
_KEY = "upstream = ? AND owner = ? AND id = ?"
_COLUMNS = "seq, upstream, owner, id, api, history, created, updated, length, accepted"


class NoSuchSession(LookupError):
    pass


class AmbiguousSession(LookupError):
    pass


class Key(NamedTuple):
    upstream: str
    owner: str
    id: str

    @property
    def lock(self) -> int:
        return int.from_bytes(hashlib.sha256(ascii(self).encode()).digest()[:7])


class Session(NamedTuple):
    seq: int
    key: Key
    api: Api
    history: History
    created: int
    updated: int
    length: int
    accepted: int

    def as_json(self) -> Json:
        times = {"created": timestamp(self.created), "updated": timestamp(self.updated)}
        return {**self.key._asdict(), "api": self.api, "history": self.history, "length": self.length, **times}


class Pinned(NamedTuple):
    """Holds what a request needs to know of its session. It is read for every request, so it has few columns."""

    key: Key
    seq: int
    api: Api
    history: History
    accepted: int


def _session(row: Row) -> Session:
    return Session(row[0], Key(*row[1:4]), row[4], row[5] or "direct", *row[6:])


def usable_id(text: str) -> str:
    """Returns the id under which a header's value is stored. A long or unprintable value is replaced by its hash."""
    if len(text) <= MAX_ID_LENGTH and text.isprintable():
        return text
    return "sha256:" + hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def owner_of(database: Database, credential: bytes | None) -> str:
    """Hashes a credential with the store's own salt, so replicas agree on the result. None means the shared scope."""
    if credential is None:
        return SHARED
    if database.salt is None:
        database.salt = meta(database, "salt").encode()
    return hmac.new(database.salt, credential, "sha256").hexdigest()[:24]


def get(database: Database, key: Key) -> Pinned | None:
    sql = f"SELECT seq, api, coalesce(history, 'direct'), accepted FROM turngate_sessions WHERE {_KEY}"
    rows = database.run(sql, *key)
    return Pinned(key, *rows[0]) if rows else None


def _matching(id: str | None, owner: str | None, upstream: str | None) -> tuple[str, list[str]]:
    given = {name: usable_id(v) for name, v in (("id", id), ("owner", owner), ("upstream", upstream)) if v is not None}
    return " AND ".join(f"{name} = ?" for name in given) or "TRUE", list(given.values())


def find(
    database: Database,
    id: str | None = None,
    owner: str | None = None,
    upstream: str | None = None,
    limit: int = 1000,
    offset: int = 0,
) -> list[Session]:
    clause, values = _matching(id, owner, upstream)
    sql = f"SELECT {_COLUMNS} FROM turngate_sessions WHERE {clause} ORDER BY updated DESC, seq DESC LIMIT ? OFFSET ?"
    return list(map(_session, database.run(sql, *values, limit, offset)))


def total(database: Database, owner: str | None = None, upstream: str | None = None) -> int:
    clause, values = _matching(None, owner, upstream)
    return database.number(f"SELECT count(*) FROM turngate_sessions WHERE {clause}", *values)


def one(database: Database, id: str, owner: str | None, upstream: str | None) -> Session:
    found = find(database, id, owner, upstream, limit=50)
    if not found:
        raise NoSuchSession(f"there is no session {quote(id)}")
    if len(found) > 1:
        options = "".join(f"\n  --owner {inert(key.owner)} --upstream {inert(key.upstream)}" for _, key, *_ in found)
        raise AmbiguousSession(f"several sessions have the id {quote(id)}. Choose one with:{options}")
    return found[0]


def key_for_import(database: Database, id: str, owner: str | None, upstream: str | None) -> Key:
    """Returns the key of the one session that matches, or else a new key."""
    try:
        return one(database, id, owner, upstream).key
    except NoSuchSession:
        return Key(usable_id(upstream or "default"), usable_id(owner or SHARED), usable_id(id))


def pin(database: Database, key: Key, api: Api, history: History) -> Pinned | None:
    """Insert the session if it is absent, and return it as it is stored: of two first requests, one wins."""
    if existing := get(database, key):
        return existing
    database.run(
        """INSERT INTO turngate_sessions (upstream, owner, id, api, history, created, updated)
        VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING""",
        *(*key, api, history, now(), now()),
    )
    return get(database, key)


def commit(database: Database, session: Pinned, transcript: Transcript | None, started: int) -> None:
    """Make `transcript` the session's, unless it was deleted meanwhile or a request that began later has written."""
    with database.transaction(session.key.lock):
        # The key is compared too, since in a store that was replaced meanwhile `seq` may be another session's.
        sql = f"UPDATE turngate_sessions SET updated = ? WHERE seq = ? AND {_KEY} AND written <= ? RETURNING seq"
        if database.run(sql, now(), session.seq, *session.key, started) and transcript is not None:
            _write(database, session.seq, transcript, started)


def _write(database: Database, seq: int, transcript: Transcript, started: int) -> None:
    """Only what differs is written, so storage grows with the new messages."""
    fields_digest, digests = _stored_digests(database, seq)
    same = common_prefix(digests, transcript.digests)
    rows = [(seq, position, *item) for position, item in enumerate(transcript.items(same), same)]
    if same < len(digests):
        database.run("DELETE FROM turngate_session_items WHERE session = ? AND position >= ?", seq, same)
    if fields_digest != transcript.fields_digest:
        database.run("DELETE FROM turngate_session_items WHERE session = ? AND position = ?", seq, _FIELDS)
        rows.append((seq, _FIELDS, transcript.fields_digest, "", encode(transcript.fields)))
    database.run_many("INSERT INTO turngate_session_items VALUES (?, ?, ?, ?, ?)", rows)
    database.run(
        "UPDATE turngate_sessions SET written = ?, length = ?, accepted = ? WHERE seq = ?",
        *(started, len(transcript.digests), transcript.accepted, seq),
    )


def _stored_digests(database: Database, seq: int) -> tuple[str, list[str]]:
    """Returns the digests of the fields and of the entries. They come as one row, since each row must take the GIL."""
    # SQLite has no ORDER BY in an aggregate before 3.44, and keeps the order of a subquery for group_concat.
    joined = "string_agg(digest, ' ' ORDER BY position)" if database.postgres else "group_concat(digest, ' ')"
    items = "SELECT position, digest FROM turngate_session_items WHERE session = ? ORDER BY position"
    fields_digest, *digests = (database.run(f"SELECT {joined} FROM ({items}) AS items", seq)[0][0] or "").split(" ")
    return fields_digest, digests


def last_accepted(database: Database, session: Pinned) -> list[Item]:
    """Returns the digests and outlines of the last accepted request's transcript."""
    sql = """SELECT digest, outline FROM turngate_session_items
        WHERE session = ? AND position >= 0 AND position < ? ORDER BY position"""
    return [Item(digest, words, b"") for digest, words in database.run(sql, session.seq, session.accepted)]


def export(database: Database, session: Session) -> tuple[Json, list[Edit]]:
    """Returns a request body that is valid to send, and the edits that made it so."""
    rows = database.run("SELECT data FROM turngate_session_items WHERE session = ? ORDER BY position", session.seq)
    try:
        fields, *items = [decode(bytes(data), 400, exact=True).value for (data,) in rows] or [{}]
    except Unreadable:
        raise StoreError("the store is corrupt: a session's message is not JSON") from None
    _, body, edits = restore({**fields, transcript_key(session.api): items}, session.api)
    return body, edits


def put(database: Database, key: Key, body: object, api: Api | None, history: History | None) -> list[Edit]:
    """Import a conversation in place of any with that key. Raises RequestRejected if it cannot be made valid."""
    api, restored, edits = restore(body, api)
    with database.transaction(key.lock):
        database.run(f"DELETE FROM turngate_sessions WHERE {_KEY}", *key)
        ((seq,),) = database.run(
            """INSERT INTO turngate_sessions (upstream, owner, id, api, history, created, updated)
            VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING seq""",
            *(*key, api, history or "direct", now(), now()),
        )
        _write(database, seq, transcript_of(restored, api), now())
    return edits


def delete(database: Database, session: Session) -> None:
    with database.transaction(session.key.lock):
        database.run("DELETE FROM turngate_sessions WHERE seq = ?", session.seq)


def prune(database: Database, before: int, keep: int) -> bool:
    """Delete some of the sessions last used before `before`, or beyond the newest `keep`. True if there may be more."""
    old = database.run("SELECT seq, updated FROM turngate_sessions WHERE updated < ? LIMIT 100", before)
    old += database.run("SELECT seq, updated FROM turngate_sessions ORDER BY updated DESC LIMIT 100 OFFSET ?", keep)
    database.run_many("DELETE FROM turngate_sessions WHERE seq = ? AND updated = ?", old)
    return len(old) >= 100
