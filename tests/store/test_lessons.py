import asyncio
import contextlib
import threading

import pytest

from tests.support.processes import eventually
from turngate.store import lessons
from turngate.store.lessons import SharedLessons
from turngate.store.pool import Pool
from turngate.telemetry.record import now

A, B, C = (letter * 16 for letter in (b"\0", b"b", b"\xff"))
LATER = now() + 86_400_000


class Losses(list):
    def report(self, sink, number, error):
        self.append((sink, error and str(error)))


@pytest.fixture
def worker():
    """Each call gives the lessons of one more worker, and the losses that it reports."""
    with contextlib.ExitStack() as stack:

        def start(location):
            pool, losses = stack.enter_context(contextlib.closing(Pool(location))), Losses()
            shared = SharedLessons(pool, losses)
            for threads in (shared._readers, shared._writers):  # A late query must end before the pool is closed.
                stack.callback(threads._threads.shutdown)
            return shared, losses

        yield start


def texts(database):
    return [bytes(text).decode() for (text,) in database.run("SELECT text FROM turngate_lessons ORDER BY seq")]


def test_what_one_worker_saves_another_finds(database, location, worker, monkeypatch):
    monkeypatch.setattr(lessons, "WAIT_SECONDS", 30)
    (one, lost), (other, _) = worker(location), worker(location)
    odd = "é\0\ud83d '?%s"

    async def scenario():
        await one.save([(A, A, LATER, "old"), (A, B, LATER, odd), (B, A, LATER, "b"), (C, A, now() - 1, "expired")])
        assert await other.look_up([A, C, A]) == {A: [odd, "old"]}
        await other.save([(A, A, LATER, "draft"), (A, A, LATER, "new"), (B, A, now() - 1, "withdrawn")])
        unknown = [number.to_bytes(16) for number in range(1, 1200)]
        assert await one.look_up([*unknown, A, B]) == {A: ["new", odd]}

    asyncio.run(scenario())
    assert lost == []


def test_a_key_keeps_its_newest_unexpired_rows(database):
    lessons.insert(database, [(B, A, LATER, "other key")])
    lessons.insert(database, [(A, bytes([n]), LATER, str(n)) for n in range(130)])
    lessons.insert(database, [(A, b"expired", now() - 1, "expired")])
    assert lessons.find(database, [A, B]) == {A: [str(n) for n in range(129, 1, -1)], B: ["other key"]}
    assert len(texts(database)) == 129


def test_pruning_deletes_the_expired_and_then_the_oldest(database, monkeypatch):
    lessons.insert(database, [(bytes([n]), A, LATER + n % 2, str(n)) for n in range(12)])
    monkeypatch.setattr(lessons, "now", lambda: LATER)
    monkeypatch.setattr(lessons, "MAX_LESSONS", 3)
    monkeypatch.setattr(lessons, "_AT_ONCE", 2)
    while lessons.prune(database):
        pass
    assert texts(database) == ["7", "9", "11"]


def test_a_running_proxy_deletes_expired_lessons(serve, database, location):
    lessons.insert(database, [(A, A, LATER, "expired"), (B, A, LATER, "alive")])
    database.run("UPDATE turngate_lessons SET expires = 1 WHERE key = ?", A)
    serve("--upstream", "mock", "--store", location)
    eventually(lambda: texts(database) == ["alive"])


def test_a_store_that_is_down_is_reported_and_gives_nothing(worker, dead_port, monkeypatch):
    monkeypatch.setattr(lessons, "WAIT_SECONDS", 30)
    shared, lost = worker(f"postgresql://test:secret@127.0.0.1:{dead_port}/none")

    async def scenario():
        await shared.save([(A, A, LATER, "text")])
        assert await shared.look_up([A]) == {}

    asyncio.run(scenario())
    assert [(sink, "cannot use the store" in text, "secret" in text) for sink, text in lost] == [
        ("store", True, False)
    ] * 2


def test_saves_give_up_on_a_locked_store_and_do_not_hold_up_a_look_up(database, location, worker, monkeypatch):
    lessons.insert(database, [(A, A, LATER, "known")])
    shared, lost = worker(location)

    async def scenario():
        with database.transaction(lessons._LOCK):
            await asyncio.gather(*(shared.save([(B, bytes([n]), LATER, "waiting")]) for n in range(8)))
            monkeypatch.setattr(lessons, "WAIT_SECONDS", 10)
            assert await shared.look_up([A, B]) == {A: ["known"]}

    asyncio.run(scenario())
    assert lost == [("store", None)] * 8


def test_a_look_up_gives_up_on_a_stalled_disk(tmp_path, worker, monkeypatch):
    (shared, lost), disk = worker(str(tmp_path / "db")), threading.Event()
    monkeypatch.setattr(lessons, "find", lambda database, keys: disk.wait(30) and {A: ["late"]})
    assert (asyncio.run(shared.look_up([A])), lost) == ({}, [("store", None)])
    disk.set()
