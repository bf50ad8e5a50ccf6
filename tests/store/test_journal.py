import contextlib
import json
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import turngate
from tests.support.bodies import APIS, GOOD, key, request, tool
from tests.support.processes import eventually, run
from turngate import apis
from turngate.rules import shipped
from turngate.store import sessions
from turngate.store.schema import open_store

# A loaded test machine can miss the pin's deadline, which has a test of its own in test_faults.py.
PATIENT = "import turngate.store.session_lookup as lookup; lookup.WAIT_SECONDS = 20"


@pytest.fixture
def journalled(serve, location, strict_provider):
    def start(*more):
        return serve("--upstream", strict_provider.url, "--store", location, "--sessions", *more, prelude=PATIENT)

    return start


def send(served, body, api="chat", session="s", key="k"):
    return served.post(body, api, headers={"x-turngate-session": session, "authorization": f"Bearer {key}"})


def exported(served, length, session="s", api="chat"):
    def look():
        body = served.http.get(f"{served.admin}/api/sessions/{session}", params={"view": "export"}).json()
        return len(body.get(key(api), ())) == length and body

    return eventually(look)


def without_ids(items):
    return [{name: value for name, value in item.items() if name != "id"} for item in items]


def test_the_reply_is_kept_the_same_streamed_or_not_and_an_open_group_is_not(journalled, strict_provider):
    served = journalled()
    for api in APIS:
        kept = []
        for stream in (False, True):
            name = f"{api}-{stream}"
            strict_provider.script({"text": "Looking.", "calls": [{"name": "weather"}]}, "It is raining today.")
            send(served, request(api, "u", stream=stream, tools=[tool(api)]), api, name)
            assert exported(served, 1, name, api) == request(api, "u", tools=[tool(api)])
            send(served, request(api, "u c:a r:a", stream=stream), api, name)
            kept.append(without_ids(exported(served, 4, name, api)[key(api)]))
        assert kept[0] == kept[1]
        assert "It is raining today." in json.dumps(kept[0][-1])


def test_an_audio_reply_is_kept_by_its_id(serve, upstream, tmp_path):
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db", "--sessions", prelude=PATIENT)
    message = {"role": "assistant", "content": None, "audio": {"id": "audio_1", "data": "AAAA", "transcript": "Hi"}}
    upstream.behave = lambda call: call.reply(json.dumps({"choices": [{"message": message}]}).encode())
    send(served, request())
    assert exported(served, 2)["messages"][1] == {"role": "assistant", "audio": {"id": "audio_1"}}


SLOW_COMMITS = f"""{PATIENT}
import time, turngate.store.sessions as sessions
commit = sessions.commit
sessions.commit = lambda *arguments: (time.sleep(%s), commit(*arguments))
"""


@pytest.mark.sweep
def test_the_backlog_is_written_after_sigterm(serve, upstream, tmp_path):
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db", "--sessions", prelude=SLOW_COMMITS % 0.5)
    for number in range(9):
        send(served, request(), session=f"s{number}")
    assert served.stop() == 0
    with contextlib.closing(open_store(str(tmp_path / "db"))) as database:
        assert [session.length for session in sessions.find(database)] == [1] * 9


@pytest.mark.sweep
def test_a_backlog_that_cannot_be_written_is_reported(serve, upstream, tmp_path):
    served = serve("--upstream", upstream.url, "--store", tmp_path / "db", "--sessions", prelude=SLOW_COMMITS % 600)
    for _ in range(3):
        send(served, request())
    assert served.stop() == 0
    assert [(line["sink"], line["lost"]) for line in served.events("store_error")] == [("journal", 3)]


def test_a_cut_or_refused_reply_is_not_kept(journalled, strict_provider):
    served = journalled()
    strict_provider.script({"text": "It is raining today.", "cut": True}, {"status": 500})
    with pytest.raises(httpx.RemoteProtocolError):
        send(served, {**GOOD, "stream": True})
    send(served, request("chat", "u a u a u"))
    assert exported(served, 3) == GOOD


def test_storage_grows_with_new_messages_and_an_edit_replaces_the_old(journalled, location):
    served = journalled()
    send(served, request("chat", "u:1 a:2 u:3"))
    exported(served, 4)
    with contextlib.closing(open_store(location)) as database:
        database.run("UPDATE turngate_session_items SET outline = 'untouched'")
        send(served, request("chat", "u:1 a:2 u:3 a:4 u:5"))
        exported(served, 6)
        assert database.run("SELECT count(*) FROM turngate_session_items WHERE outline = 'untouched'") == [(4,)]
        send(served, request("chat", "u:summary"))
        assert exported(served, 2)["messages"][0]["content"] == "summary"
        assert database.run("SELECT count(*) FROM turngate_session_items") == [(3,)]


def test_a_session_is_pinned_to_its_api_and_history(journalled):
    served, rule = journalled(), shipped().rules["session_mismatch"]
    assert send(served, rule.good.body).status_code == send(served, rule.good.body).status_code == 200
    before = exported(served, 2)
    assert send(served, rule.bad.body, rule.bad.api).headers["x-turngate-rule"] == "session_mismatch"
    assert send(journalled("--history", "public"), request()).headers["x-turngate-rule"] == "session_mismatch"
    assert exported(served, 2) == before


def test_of_two_racing_first_requests_one_wins(journalled):
    replicas = journalled(), journalled()
    with ThreadPoolExecutor(2) as pool:
        for number in range(15):
            racing = [
                pool.submit(send, one, request(api), api, f"s{number}")
                for one, api in zip(replicas, APIS, strict=False)
            ]
            assert sorted(future.result().status_code for future in racing) == [200, 400]


def test_state_on_the_server_is_pinned_and_not_journalled(journalled, location):
    served = journalled()
    send(served, request("responses", "r:a", previous_response_id="resp_1"), "responses")
    assert send(served, GOOD).status_code == 400
    served.stop()
    assert json.loads(run("sessions", "export", "s", "--store", location).stdout) == {"input": []}


@pytest.mark.parametrize(("scope", "statuses", "number"), [("credential", [200, 200], 2), ("shared", [200, 400], 1)])
def test_whose_session_it_is(journalled, scope, statuses, number):
    served = journalled("--session-scope", scope)
    replies = [send(served, GOOD, key="SECRET-1"), send(served, request("responses"), "responses", key="SECRET-2")]
    assert [reply.status_code for reply in replies] == statuses
    listed = served.http.get(f"{served.admin}/api/sessions")
    assert (len(listed.json()), "SECRET" in listed.text) == (number, False)


def test_a_rejection_says_what_changed(journalled):
    served = journalled()
    send(served, GOOD)
    exported(served, 4)
    reply = send(served, request("chat", "u r:a a u"))
    change = served.event("rejected", reply)["session_change"]
    assert change in reply.json()["error"]["message"]
    assert "removed 1 message [assistant calls weather (a)]" in change
    assert "SECRET" not in change


@pytest.mark.sweep
def test_kill_9_at_seeded_points_always_leaves_a_valid_transcript(journalled, location):
    def agent(served, name, progress):
        history = []
        with contextlib.suppress(httpx.TransportError):
            for turn in range(500):
                history += [] if turn % 2 else [{"role": "user", "content": "Again."}]
                body = {"model": "m", "messages": history, "tools": [tool("chat")], "stream": turn % 3 == 0}
                history += apis.named("chat").replies.entries_of_bytes(
                    send(served, body, session=name).content, streamed=body["stream"]
                )
                for call in history[-1].get("tool_calls", ()):
                    history.append({"role": "tool", "tool_call_id": call["id"], "content": "rain"})
                if turn == 0:  # The journal writes in the background, and the kill must find something stored.
                    exported(served, 1, name)
                progress.release()

    seeded, lengths = random.Random(7), []
    for attempt in range(5):
        served, progress = journalled(), threading.Semaphore(0)
        thread = threading.Thread(target=agent, args=(served, f"s{attempt}", progress))
        thread.start()
        for _ in range(seeded.randint(4, 25)):
            assert progress.acquire(timeout=20)
        time.sleep(seeded.random() / 200)
        served.stop(signal.SIGKILL)
        thread.join()
        with contextlib.closing(open_store(location)) as database:
            body, edits = sessions.export(database, sessions.one(database, f"s{attempt}", None, None))
        assert (turngate.check(body).findings, edits) == ([], [])
        lengths.append(len(body["messages"]))
    assert max(lengths) > 4


@pytest.mark.parametrize("mode", ["enforce", "rescue"])
@pytest.mark.parametrize("said", ["The moon is full tonight.", "The server is overloaded."])
def test_an_error_under_the_status_200_leaves_the_session_as_it_was(serve, upstream, tmp_path, mode, said):
    served = serve(
        "--upstream", upstream.url, "--store", tmp_path / "db", "--sessions", "--mode", mode, prelude=PATIENT
    )
    upstream.behave = lambda call: call.reply(b'{"choices": [{"message": {"role": "assistant", "content": "Yes."}}]}')
    send(served, request("chat", "u"))
    exported(served, 2)
    upstream.behave = lambda call: call.reply(json.dumps({"error": {"message": said}}).encode())
    assert send(served, request("chat", "u a u a u")).status_code == 200
    assert served.stop() == 0
    with contextlib.closing(open_store(str(tmp_path / "db"))) as database:
        assert [session.length for session in sessions.find(database)] == [2]
