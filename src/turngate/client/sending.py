"""Drives rescue's state machine in the guard. Each try is one call of the SDK's own `post()`."""

import functools
import inspect
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import anyio.to_thread

from turngate.client import logs
from turngate.client.calls import Call, read_call
from turngate.client.watching import Watch
from turngate.engine.check import Checker
from turngate.engine.decide import Decision, Job, decide
from turngate.engine.rescue.attempts import Attempts, Send
from turngate.engine.rescue.memory import Memory, scope_of
from turngate.engine.rescue.search import Found, Search
from turngate.engine.trim.overflow import Trim
from turngate.model.findings import Report, RequestRejected

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_KEYS = ("api_key", "auth_token", "access_token", "_azure_ad_token")
_ACCOUNTS = ("organization", "project", "aws_access_key", "aws_profile")
_TOKEN_SOURCES = ("_api_key_provider", "_azure_ad_token_provider", "_provider", "workload_identity", "credentials")


@dataclass(frozen=True)
class Shared:
    """Holds what all the copies of a guarded client have in common."""

    mode: str
    trim: Trim
    memory: Memory = field(default_factory=lambda: Memory(time.time))
    lock: threading.Lock = field(default_factory=threading.Lock)  # It is held for every write to the memory.


class Sender:
    """Stands in for the `post` of one client."""

    def __init__(self, client: Any, checker: Checker, shared: Shared) -> None:
        self._client, self._post, self._checker, self._shared = client, client.post, checker, shared
        # The keys that these hand out expire, so the source itself stands for the credential.
        self._token_sources = [id(source) for name in _TOKEN_SOURCES if (source := getattr(client, name, None))]

    def as_post(self) -> Callable[..., Any]:
        def post(path: str, **arguments: Any) -> Any:
            return self._send(path, arguments)

        async def async_post(path: str, **arguments: Any) -> Any:
            return await self._async_send(path, arguments)

        return functools.wraps(self._post)(async_post if inspect.iscoroutinefunction(self._post) else post)

    def _send(self, path: str, arguments: dict[str, Any]) -> Any:
        arguments, rescue = self._begin(path, arguments)
        if rescue is None:
            return self._post(path, **arguments)
        while rescue.chosen is None:
            with Watch(self._client, rescue.attempts, rescue.replies, is_async=False) as watch:
                watch.value = self._post(path, **rescue.arguments)
            try:
                search = rescue.search(watch)
                rescue.follow(watch, search and _run(search))
            finally:
                if rescue.chosen is not watch:
                    watch.release()
        return rescue.chosen.result()

    async def _async_send(self, path: str, arguments: dict[str, Any]) -> Any:
        arguments, rescue = self._begin(path, arguments)
        if rescue is None:
            return await self._post(path, **arguments)
        while rescue.chosen is None:
            with Watch(self._client, rescue.attempts, rescue.replies, is_async=True) as watch:
                watch.value = await self._post(path, **rescue.arguments)
            try:
                search = rescue.search(watch)
                rescue.follow(watch, search and await anyio.to_thread.run_sync(_run, search))
            finally:
                if rescue.chosen is not watch:
                    await watch.arelease()
        return rescue.chosen.result()

    def _begin(self, path: str, arguments: dict[str, Any]) -> tuple[dict[str, Any], "_Rescue | None"]:
        """Returns the arguments of the first call, or raises RequestRejected."""
        checker, mode, trim = self._checker, self._shared.mode, self._shared.trim
        call = read_call(self._client, path, arguments, checker, exact=mode in ("repair", "rescue"))
        if call is None:
            return arguments, None
        if call.route.compacts and trim != "off":  # The agent is compacting already.
            trim = "always"
        job = Job(checker, mode, call.route.api.name, call.data, call.facts, checks_reply=False, trim=trim)
        if job.rescues:
            job = job._replace(recall=self._shared.memory.recall(self._scope(call)))
        decision = _decide(job)
        report = Report(checker.ranked([*call.overrides, *decision.report.findings]))
        overrides_bind = mode != "observe" or checker.history != "direct"
        if decision.event == "rejected" or (overrides_bind and not Report(call.overrides).ok):
            raise RequestRejected(report)
        attempts = Attempts(job, decision, self._shared.memory)
        if decision.edits:
            logs.repaired(attempts)
        else:
            logs.unedited(report)
        first = call.with_body(decision.body)
        if not job.rescues:
            return first, None
        return first, _Rescue(call, first, attempts, self._shared.lock, self._client.max_retries)

    def _scope(self, call: Call) -> bytes:
        names = _ACCOUNTS if self._token_sources else _ACCOUNTS + _KEYS
        credential = [getattr(self._client, name, None) for name in names] + list(map(call.headers.get, _KEY_HEADERS))
        texts = [one if isinstance(one, str) else None for one in credential]
        return scope_of(str(self._client.base_url), repr([self._token_sources, texts]).encode())


class _Rescue:
    """Holds the tries of one request."""

    def __init__(
        self, call: Call, first: dict[str, Any], attempts: Attempts, lock: threading.Lock, max_retries: int
    ) -> None:
        self._call, self.arguments, self.attempts, self._lock = call, first, attempts, lock
        self._retries_left = first["options"].get("max_retries", max_retries)  # All the tries share the SDK's retries.
        self.replies = call.route.api.replies
        self._first: Watch | None = None
        self.chosen: Watch | None = None  # This is the try whose result the caller gets.

    def search(self, watch: Watch) -> Search | None:
        if watch.reply is None:  # The SDK's middleware has answered by itself.
            return None
        self._retries_left = max(self._retries_left - watch.reply.retries_taken, 0)
        with self._lock:
            return self.attempts.search(watch.reply.outcome)

    def follow(self, watch: Watch, found: Found | None) -> None:
        self._first = self._first or watch
        with self._lock:
            step = self.attempts.follow(found)
        if isinstance(step, Send):
            self.arguments = self._call.with_body(step.body)
            self.arguments["options"]["max_retries"] = self._retries_left
        else:
            self.chosen = self._first if step.first and watch.reply else watch
            logs.concluded(self.attempts)


def _decide(job: Job) -> Decision:
    try:
        return decide(job)
    except Exception as error:
        if job.mode != "observe" or job.checker.is_guarded:
            raise
        logs.bug(error)
        return Decision(None, Report())


def _run(search: Search) -> Found | None:
    try:
        return search.run()
    except Exception as error:  # noqa: BLE001 - the caller is owed the provider's own answer all the same.
        logs.bug(error)
        return None
