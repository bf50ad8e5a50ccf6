"""Defines the store's tables, as one list of statements for each store format.

To change the schema, append a migration. Never edit a released one: the stores that it made must still open.
"""

from collections.abc import Sequence

MIGRATIONS: Sequence[Sequence[str]] = (
    (
        """CREATE TABLE turngate_records (
            seq {serial}, at BIGINT NOT NULL, request_id TEXT NOT NULL, fingerprint {name}, event {name},
            rule {name}, model {name}, client {name}, upstream {name}, data TEXT NOT NULL)""",
        "CREATE INDEX turngate_records_by_request ON turngate_records (request_id)",
        # Each listing reads one of these three in its own order, and never the wide rows.
        """CREATE INDEX turngate_records_by_time
            ON turngate_records (at, fingerprint, event, rule, model, client, upstream)""",
        """CREATE INDEX turngate_records_by_problem
            ON turngate_records (fingerprint, at, event, rule, model, client, upstream)""",
        "CREATE INDEX turngate_records_by_kind ON turngate_records (event, rule, model, client, upstream, at)",
        "CREATE TABLE turngate_captures (request_id TEXT PRIMARY KEY, at BIGINT NOT NULL, body {blob} NOT NULL)",
        "CREATE INDEX turngate_captures_by_time ON turngate_captures (at)",
        """CREATE TABLE turngate_sessions (
            seq {serial}, upstream TEXT NOT NULL, owner TEXT NOT NULL, id TEXT NOT NULL, api TEXT NOT NULL,
            history TEXT, created BIGINT NOT NULL, updated BIGINT NOT NULL, written BIGINT NOT NULL DEFAULT 0,
            length INTEGER NOT NULL DEFAULT 0, accepted INTEGER NOT NULL DEFAULT 0, UNIQUE (id, upstream, owner))""",
        "CREATE INDEX turngate_sessions_by_time ON turngate_sessions (updated)",
        # Position -1 holds the request's other fields: the model, the tools, the system text.
        """CREATE TABLE turngate_session_items (
            session BIGINT NOT NULL REFERENCES turngate_sessions (seq) ON DELETE CASCADE, position INTEGER NOT NULL,
            digest TEXT NOT NULL, outline TEXT NOT NULL, data {blob} NOT NULL, PRIMARY KEY (session, position))""",
    ),
    # This only adds, so a replica of the older release can keep writing during a rolling upgrade.
    # `ledger` fills the new tables from the records, a batch at a time.
    (
        "INSERT INTO turngate_meta VALUES ('entered', '0'), ('thinned', '0')",
        "ALTER TABLE turngate_records ADD COLUMN capture TEXT",
        """CREATE TABLE turngate_problems (
            fingerprint {name}, cause {name}, name {name}, client {name}, upstream {name}, event {name}, rule {name},
            {seen}, PRIMARY KEY (fingerprint, cause)) {by_key}""",
        "CREATE INDEX turngate_problems_by_time ON turngate_problems (last_at, fingerprint)",
        "CREATE INDEX turngate_problems_by_cause ON turngate_problems (cause, last_at)",
        # A cause has a row for each version of its client.
        """CREATE TABLE turngate_causes (
            cause {name}, client {name}, version {name}, name {name}, stage {name}, rule {name}, tool {name},
            place {name}, shape {name}, conversations BIGINT NOT NULL, {seen}, PRIMARY KEY (cause, client)) {by_key}""",
        """CREATE TABLE turngate_record_counts (
            span INTEGER NOT NULL, at BIGINT NOT NULL, name {name}, client {name}, model {name}, upstream {name},
            event {name}, rule {name}, cause {name}, {seen},
            PRIMARY KEY (span, at, name, client, model, upstream, event, rule, cause)) {by_key}""",
        """CREATE TABLE turngate_request_counts (
            span INTEGER NOT NULL, at BIGINT NOT NULL, name {name}, client {name}, model {name}, upstream {name},
            event {name}, rule {name}, flagged {name}, answer {name}, refusal {name}, reply_rule {name},
            measured INTEGER NOT NULL, {seen}, PRIMARY KEY (
            span, at, name, client, model, upstream, event, rule, flagged, answer, refusal, reply_rule, measured))
            {by_key}""",
        # These are more keys to look a request up by: its trace id, and the calls at fault.
        """CREATE TABLE turngate_tags (
            request_id TEXT NOT NULL, tag {name}, at BIGINT NOT NULL, PRIMARY KEY (request_id, tag)) {by_key}""",
        "CREATE INDEX turngate_tags_by_tag ON turngate_tags (tag, at)",
    ),
    # This only adds, too.
    (
        """CREATE TABLE turngate_lessons (
            seq {serial}, key {blob} NOT NULL, id {blob} NOT NULL, expires BIGINT NOT NULL, text {blob} NOT NULL,
            UNIQUE (key, id))""",
        "CREATE INDEX turngate_lessons_by_expiry ON turngate_lessons (expires)",
        """CREATE TABLE turngate_modes (
            name {name}, upstream {name}, mode TEXT NOT NULL, last_at BIGINT NOT NULL, PRIMARY KEY (name, upstream))
            {by_key}""",
        "CREATE INDEX turngate_modes_by_time ON turngate_modes (last_at)",
        """CREATE TABLE turngate_conversations (
            conversation {name}, cause {name}, name {name}, client {name}, model {name}, upstream {name}, event {name},
            rule {name}, request_id TEXT NOT NULL, {seen},
            PRIMARY KEY (conversation, cause, name, client, model, upstream, event, rule)) {by_key}""",
        # Format 2 took each problem for one conversation, and nothing that it stored can tell more.
        """INSERT INTO turngate_conversations
            SELECT own.fingerprint, cause, name, own.client, model, own.upstream, own.event, own.rule, request_id,
            number, first_at, last_at FROM turngate_problems AS own JOIN turngate_records ON seq = (
                SELECT seq FROM turngate_records WHERE fingerprint = own.fingerprint AND at <= own.last_at
                ORDER BY at DESC LIMIT 1)""",
        "CREATE INDEX turngate_conversations_by_cause ON turngate_conversations (cause, last_at)",
        "CREATE INDEX turngate_conversations_by_time ON turngate_conversations (last_at)",
        # These are the records of `turngate_record_counts` whose requests the provider refused.
        """CREATE TABLE turngate_refusal_counts (
            span INTEGER NOT NULL, at BIGINT NOT NULL, name {name}, client {name}, model {name}, upstream {name},
            event {name}, rule {name}, cause {name}, {seen},
            PRIMARY KEY (span, at, name, client, model, upstream, event, rule, cause)) {by_key}""",
        """INSERT INTO turngate_refusal_counts
            SELECT span, at, name, client, model, upstream, event, rule, '', sum(number), min(first_at), max(last_at)
            FROM turngate_request_counts WHERE (event = 'would_reject' AND answer = 'refused')
                OR (event IN ('warned', 'repaired') AND refusal IN ('upstream_rejected', 'mendable'))
            GROUP BY span, at, name, client, model, upstream, event, rule""",
    ),
)

# These are the values of the {placeholders} above. `name` is text that sorts by its bytes.
_SEEN = "number BIGINT NOT NULL, first_at BIGINT NOT NULL, last_at BIGINT NOT NULL"
SQLITE_TYPES = {"serial": "INTEGER PRIMARY KEY AUTOINCREMENT", "blob": "BLOB", "name": "TEXT NOT NULL"}
SQLITE_TYPES |= {"seen": _SEEN, "by_key": "WITHOUT ROWID"}
POSTGRES_TYPES = {"serial": "BIGSERIAL PRIMARY KEY", "blob": "BYTEA", "name": 'TEXT COLLATE "C" NOT NULL'}
POSTGRES_TYPES |= {"seen": _SEEN, "by_key": ""}
