PRAGMA application_id = 1413955924;
BEGIN TRANSACTION;
CREATE TABLE turngate_captures (request_id TEXT PRIMARY KEY, at BIGINT NOT NULL, body BLOB NOT NULL);
INSERT INTO "turngate_captures" VALUES('tg_01A2B210561F3A79C88392F072',1798283744807,X'7B226D6F64656C223A20226D222C20226D65737361676573223A205B7B22726F6C65223A202275736572222C2022636F6E74656E74223A20225345435245542D54455854227D2C207B22726F6C65223A2022617373697374616E74222C2022636F6E74656E74223A206E756C6C2C2022746F6F6C5F63616C6C73223A205B7B226964223A202261222C202274797065223A202266756E6374696F6E222C202266756E6374696F6E223A207B226E616D65223A202277656174686572222C2022617267756D656E7473223A20227B5C22636974795C223A205C225345435245542D415247554D454E545C227D227D7D5D7D2C207B22726F6C65223A202275736572222C2022636F6E74656E74223A20225345435245542D54455854227D2C207B22726F6C65223A2022746F6F6C222C2022746F6F6C5F63616C6C5F6964223A202261222C2022636F6E74656E74223A20225345435245542D524553554C542072227D5D7D');
CREATE TABLE turngate_causes (
            cause TEXT NOT NULL, client TEXT NOT NULL, version TEXT NOT NULL, name TEXT NOT NULL, stage TEXT NOT NULL, rule TEXT NOT NULL, tool TEXT NOT NULL,
            place TEXT NOT NULL, shape TEXT NOT NULL, conversations BIGINT NOT NULL, number BIGINT NOT NULL, first_at BIGINT NOT NULL, last_at BIGINT NOT NULL, PRIMARY KEY (cause, client)) WITHOUT ROWID;
INSERT INTO "turngate_causes" VALUES('773da92013159432','bot/1.0','1.0','bot','request','interrupted_tool_group','weather','messages[]','call > user > result',1,1,1798283744807,1798283744807);
CREATE TABLE turngate_conversations (
            conversation TEXT NOT NULL, cause TEXT NOT NULL, name TEXT NOT NULL, client TEXT NOT NULL, model TEXT NOT NULL, upstream TEXT NOT NULL, event TEXT NOT NULL,
            rule TEXT NOT NULL, request_id TEXT NOT NULL, number BIGINT NOT NULL, first_at BIGINT NOT NULL, last_at BIGINT NOT NULL,
            PRIMARY KEY (conversation, cause, name, client, model, upstream, event, rule)) WITHOUT ROWID;
INSERT INTO "turngate_conversations" VALUES('a0dd750894b9256e','773da92013159432','bot','bot/1.0','m','default','rejected','interrupted_tool_group','tg_01A2B210561F3A79C88392F072',1,1798283744807,1798283744807);
CREATE TABLE turngate_lessons (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, key BLOB NOT NULL, id BLOB NOT NULL, expires BIGINT NOT NULL, text BLOB NOT NULL,
            UNIQUE (key, id));
INSERT INTO "turngate_lessons" VALUES(1,X'6B6B6B6B6B6B6B6B6B6B6B6B6B6B6B6B',X'69696969696969696969696969696969',4102444800000,X'61206C6573736F6E');
CREATE TABLE turngate_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "turngate_meta" VALUES('version','3');
INSERT INTO "turngate_meta" VALUES('salt','22ef7cd2179c5d6a12c3c78517c5c819');
INSERT INTO "turngate_meta" VALUES('entered','1');
INSERT INTO "turngate_meta" VALUES('thinned','0');
CREATE TABLE turngate_modes (
            name TEXT NOT NULL, upstream TEXT NOT NULL, mode TEXT NOT NULL, last_at BIGINT NOT NULL, PRIMARY KEY (name, upstream))
            WITHOUT ROWID;
INSERT INTO "turngate_modes" VALUES('bot','default','enforce',1798283744799);
CREATE TABLE turngate_problems (
            fingerprint TEXT NOT NULL, cause TEXT NOT NULL, name TEXT NOT NULL, client TEXT NOT NULL, upstream TEXT NOT NULL, event TEXT NOT NULL, rule TEXT NOT NULL,
            number BIGINT NOT NULL, first_at BIGINT NOT NULL, last_at BIGINT NOT NULL, PRIMARY KEY (fingerprint, cause)) WITHOUT ROWID;
INSERT INTO "turngate_problems" VALUES('10ef8f09f14aefb5','773da92013159432','bot','bot/1.0','default','rejected','interrupted_tool_group',1,1798283744807,1798283744807);
CREATE TABLE turngate_record_counts (
            span INTEGER NOT NULL, at BIGINT NOT NULL, name TEXT NOT NULL, client TEXT NOT NULL, model TEXT NOT NULL, upstream TEXT NOT NULL,
            event TEXT NOT NULL, rule TEXT NOT NULL, cause TEXT NOT NULL, number BIGINT NOT NULL, first_at BIGINT NOT NULL, last_at BIGINT NOT NULL,
            PRIMARY KEY (span, at, name, client, model, upstream, event, rule, cause)) WITHOUT ROWID;
INSERT INTO "turngate_record_counts" VALUES(60000,1798283700000,'bot','bot/1.0','m','default','rejected','interrupted_tool_group','773da92013159432',1,1798283744807,1798283744807);
INSERT INTO "turngate_record_counts" VALUES(3600000,1798282800000,'bot','bot/1.0','m','default','rejected','interrupted_tool_group','773da92013159432',1,1798283744807,1798283744807);
CREATE TABLE turngate_records (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, at BIGINT NOT NULL, request_id TEXT NOT NULL, fingerprint TEXT NOT NULL, event TEXT NOT NULL,
            rule TEXT NOT NULL, model TEXT NOT NULL, client TEXT NOT NULL, upstream TEXT NOT NULL, data TEXT NOT NULL, capture TEXT);
INSERT INTO "turngate_records" VALUES(1,1798283744807,'tg_01A2B210561F3A79C88392F072','10ef8f09f14aefb5','rejected','interrupted_tool_group','m','bot/1.0','default','{"event":"rejected","timestamp":"2026-12-26T11:15:44.807Z","request_id":"tg_01A2B210561F3A79C88392F072","api":"chat","upstream":"default","model":"m","rule":"interrupted_tool_group","param":"messages[2]","findings":[{"rule":"interrupted_tool_group","severity":"reject","param":"messages[2]","message":"a user message stands between the call \"a\" (messages[1]) and its result (messages[3]). Move it after the result."}],"shape":[{"index":0,"role":"user"},{"index":1,"role":"assistant","calls":[{"id":"a","name":"weather"}]},{"index":2,"role":"user"},{"index":3,"role":"tool","results":["a"]}],"transcript_length":4,"client":"bot/1.0","trace_id":null,"fingerprint":"10ef8f09f14aefb5","profile":"generic"}','kept');
CREATE TABLE turngate_refusal_counts (
            span INTEGER NOT NULL, at BIGINT NOT NULL, name TEXT NOT NULL, client TEXT NOT NULL, model TEXT NOT NULL, upstream TEXT NOT NULL,
            event TEXT NOT NULL, rule TEXT NOT NULL, cause TEXT NOT NULL, number BIGINT NOT NULL, first_at BIGINT NOT NULL, last_at BIGINT NOT NULL,
            PRIMARY KEY (span, at, name, client, model, upstream, event, rule, cause)) WITHOUT ROWID;
CREATE TABLE turngate_request_counts (
            span INTEGER NOT NULL, at BIGINT NOT NULL, name TEXT NOT NULL, client TEXT NOT NULL, model TEXT NOT NULL, upstream TEXT NOT NULL,
            event TEXT NOT NULL, rule TEXT NOT NULL, flagged TEXT NOT NULL, answer TEXT NOT NULL, refusal TEXT NOT NULL, reply_rule TEXT NOT NULL,
            measured INTEGER NOT NULL, number BIGINT NOT NULL, first_at BIGINT NOT NULL, last_at BIGINT NOT NULL, PRIMARY KEY (
            span, at, name, client, model, upstream, event, rule, flagged, answer, refusal, reply_rule, measured))
            WITHOUT ROWID;
INSERT INTO "turngate_request_counts" VALUES(60000,1798283700000,'bot','bot/1.0','m','default','','','','','','',1,1,1798283744640,1798283744640);
INSERT INTO "turngate_request_counts" VALUES(60000,1798283700000,'bot','bot/1.0','m','default','rejected','interrupted_tool_group','interrupted_tool_group:reject','','','',1,1,1798283744799,1798283744799);
INSERT INTO "turngate_request_counts" VALUES(3600000,1798282800000,'bot','bot/1.0','m','default','','','','','','',1,1,1798283744640,1798283744640);
INSERT INTO "turngate_request_counts" VALUES(3600000,1798282800000,'bot','bot/1.0','m','default','rejected','interrupted_tool_group','interrupted_tool_group:reject','','','',1,1,1798283744799,1798283744799);
CREATE TABLE turngate_session_items (
            session BIGINT NOT NULL REFERENCES turngate_sessions (seq) ON DELETE CASCADE, position INTEGER NOT NULL,
            digest TEXT NOT NULL, outline TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (session, position));
INSERT INTO "turngate_session_items" VALUES(1,0,'51bc5bfd8c84063fab3b466ea8dd224e','user',X'7B22726F6C65223A2275736572222C22636F6E74656E74223A225345435245542D54455854227D');
INSERT INTO "turngate_session_items" VALUES(1,1,'6c6670c42878cac4747f4d19a1c583db','assistant calls weather (a)',X'7B22726F6C65223A22617373697374616E74222C22636F6E74656E74223A6E756C6C2C22746F6F6C5F63616C6C73223A5B7B226964223A2261222C2274797065223A2266756E6374696F6E222C2266756E6374696F6E223A7B226E616D65223A2277656174686572222C22617267756D656E7473223A227B5C22636974795C223A205C225345435245542D415247554D454E545C227D227D7D5D7D');
INSERT INTO "turngate_session_items" VALUES(1,2,'e91be6d9dab530ec4db989c6c60f7629','tool answers a',X'7B22726F6C65223A22746F6F6C222C22746F6F6C5F63616C6C5F6964223A2261222C22636F6E74656E74223A225345435245542D524553554C542072227D');
INSERT INTO "turngate_session_items" VALUES(1,3,'2b687a8c584bd58250875b2d752e07bf','assistant',X'7B22726F6C65223A22617373697374616E74222C22636F6E74656E74223A2254686520746F6F6C20726573756C7473206172726976656420696E20676F6F64206F726465722E227D');
INSERT INTO "turngate_session_items" VALUES(1,-1,'5483e6cf5147dc06484b21671d5eda71','',X'7B226D6F64656C223A226D222C226D65737361676573223A5B5D7D');
CREATE TABLE turngate_sessions (
            seq INTEGER PRIMARY KEY AUTOINCREMENT, upstream TEXT NOT NULL, owner TEXT NOT NULL, id TEXT NOT NULL, api TEXT NOT NULL,
            history TEXT, created BIGINT NOT NULL, updated BIGINT NOT NULL, written BIGINT NOT NULL DEFAULT 0,
            length INTEGER NOT NULL DEFAULT 0, accepted INTEGER NOT NULL DEFAULT 0, UNIQUE (id, upstream, owner));
INSERT INTO "turngate_sessions" VALUES(1,'default','shared','s','chat','direct',1798283744741,1798283744798,1798283744640,4,3);
CREATE TABLE turngate_tags (
            request_id TEXT NOT NULL, tag TEXT NOT NULL, at BIGINT NOT NULL, PRIMARY KEY (request_id, tag)) WITHOUT ROWID;
INSERT INTO "turngate_tags" VALUES('tg_01A2B210561F3A79C88392F072','met 8c2174e42f271969',1798283744807);
CREATE INDEX turngate_records_by_request ON turngate_records (request_id);
CREATE INDEX turngate_records_by_time
            ON turngate_records (at, fingerprint, event, rule, model, client, upstream);
CREATE INDEX turngate_records_by_problem
            ON turngate_records (fingerprint, at, event, rule, model, client, upstream);
CREATE INDEX turngate_records_by_kind ON turngate_records (event, rule, model, client, upstream, at);
CREATE INDEX turngate_captures_by_time ON turngate_captures (at);
CREATE INDEX turngate_sessions_by_time ON turngate_sessions (updated);
CREATE INDEX turngate_problems_by_time ON turngate_problems (last_at, fingerprint);
CREATE INDEX turngate_problems_by_cause ON turngate_problems (cause, last_at);
CREATE INDEX turngate_tags_by_tag ON turngate_tags (tag, at);
CREATE INDEX turngate_lessons_by_expiry ON turngate_lessons (expires);
CREATE INDEX turngate_modes_by_time ON turngate_modes (last_at);
CREATE INDEX turngate_conversations_by_cause ON turngate_conversations (cause, last_at);
CREATE INDEX turngate_conversations_by_time ON turngate_conversations (last_at);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('turngate_sessions',1);
INSERT INTO "sqlite_sequence" VALUES('turngate_records',1);
INSERT INTO "sqlite_sequence" VALUES('turngate_lessons',1);
COMMIT;
