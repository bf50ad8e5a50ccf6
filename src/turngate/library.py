"""The functions that `import turngate` offers. None of them changes or keeps its arguments."""

import functools
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from turngate.engine.check import Checked, Checker, finding_of
from turngate.engine.editor import Options, Repaired
from turngate.engine.judge import check_saved
from turngate.engine.rescue.offline import repair_refused
from turngate.engine.trim import offline
from turngate.formats import forms, objects
from turngate.model.findings import Api, Fault, History, Json, Level, Report, RequestRejected
from turngate.model.json.decoding import Document, Unreadable, with_python_numbers
from turngate.model.request import projection
from turngate.model.request.route import Facts
from turngate.model.request.sizes import Unit
from turngate.model.rule import Unanswered
from turngate.plugins.loading import Place, Plugins, load
from turngate.providers import Catalogue
from turngate.rules.contract.body import body_incomplete, invalid_shape
from turngate.schema_process import TimeLimit

Body = Mapping[str, Any] | bytes | str | Sequence[Any]
_LISTS = (list, tuple, deque)


def check(
    body: Body,
    api: Api | None = None,
    *,
    profile: str = "generic",
    history: History = "direct",
    rules: Mapping[str, Level] | None = None,
    model: str | None = None,
    plugins: Plugins = (),
    providers: Place | None = None,
) -> Report:
    """Check one request body. `api` is detected if left out. Give `model` if the URL names it and the body does not.

    `body` may also be a list of messages, which may end on a call. LangChain's and pydantic-ai's are checked as the
    Chat transcript that they stand for.

    `plugins` names Python files or modules with rules of your own, and `providers` a folder of provider files.

    A bad body gives findings. Only a bad option raises ValueError.
    """
    return check_with(checker_for(profile, history, rules, plugins, providers), body, api, model).report


def check_with(checker: Checker, body: Body, api: Api | None, model: str | None = None) -> Checked:
    return _read(checker, body, api, model, exact=False).checked


def repair(
    body: Body,
    api: Api | None = None,
    *,
    profile: str = "generic",
    history: History = "direct",
    rules: Mapping[str, Level] | None = None,
    repair_unanswered: Unanswered = "answer",
    lossy: bool = False,
    error: Mapping[str, Any] | bytes | str | None = None,
    interrupted: bool = False,
    model: str | None = None,
    plugins: Plugins = (),
    providers: Place | None = None,
) -> Repaired:
    """Fix every fault that can be fixed without guessing. Send the result's `body` only if its `report.ok`.

    `lossy` also allows fixes that drop content, such as another model's reasoning. `error` is the provider's error for
    this body: the faults that it names are fixed too.

    If `body` is a list of messages, the result's `messages` is the repaired list, in the same types. Calls at its
    very end are taken to be still running, unless `interrupted` says that their results will never come.
    """
    if repair_unanswered not in ("answer", "drop"):
        raise ValueError('repair_unanswered must be "answer" or "drop"')
    checker = checker_for(profile, history, rules, plugins, providers)
    edit = functools.partial(repair_refused, checker, error=error, options=Options(repair_unanswered, lossy))
    return _edited(checker, body, api, model, edit, interrupted=interrupted)


def trim(
    body: Body,
    api: Api | None = None,
    *,
    max_tokens: int | None = None,
    max_bytes: int | None = None,
    count: Callable[[str], int] | None = None,
    profile: str = "generic",
    rules: Mapping[str, Level] | None = None,
    model: str | None = None,
    plugins: Plugins = (),
    providers: Place | None = None,
) -> Repaired:
    """Shorten a request until it fits, and repair it if it is broken. Send the result's `body` only if its `report.ok`.

    `max_tokens` bounds the input alone. `count` takes a text and returns its number of tokens; without it, they are
    estimated. `max_bytes` bounds the request as compact JSON in UTF-8.

    If `body` is a list of messages, the result's `messages` is the shorter list, in the same types.
    """
    given: dict[Unit, int | None] = {"bytes": max_bytes, "tokens": max_tokens}
    limits = {unit: limit for unit, limit in given.items() if limit is not None}
    if not limits or any(type(limit) is not int or limit < 1 for limit in limits.values()):
        raise ValueError("give max_tokens, max_bytes or both, each as a whole number above 0")
    checker = checker_for(profile, "direct", rules, plugins, providers)
    edit = functools.partial(offline.trim, checker, limits=limits, count=count)
    return _edited(checker, body, api, model, edit, trims=True)


def _edited(
    checker: Checker,
    body: Body,
    api: Api | None,
    model: str | None,
    edit: Callable[..., Repaired],
    *,
    trims: bool = False,
    interrupted: bool = False,
) -> Repaired:
    """Read the caller's body, edit it, and hand it back in the caller's own types."""
    document, checked, facts, is_read, listed, as_given = _read(checker, body, api, model, exact=True, trims=trims)
    if interrupted and is_read and checked.pairing and checked.pairing.pending:
        facts = facts._replace(stored=False)
        checked = checker.check_document(document, checked.api, facts)
    repaired = Repaired(document.value, [], checked.report)
    if is_read:
        repaired = edit(document, checked, facts=facts)
    if is_read and listed:
        repaired = _with_messages(checker, listed, repaired, Repaired(document.value, [], checked.report), checked.api)
    elif isinstance(body, _LISTS):
        repaired = replace(repaired, messages=list(body))
    return replace(repaired, body=as_given(repaired.body))


def _with_messages(
    checker: Checker, listed: objects.Listed, repaired: Repaired, unedited: Repaired, api: Api
) -> Repaired:
    """Add the edited list, and say what the body lacks of it. A result that is not ok has the list as it came."""
    messages = listed.edited(repaired.body) if repaired.edits else list(listed.messages)
    found = []
    if lost := listed.losses():
        fault = Fault((), f"the body is these messages as a Chat transcript, without {'; '.join(lost)}.")
        found += checker.findings(body_incomplete, api, [fault])
    if messages is None and listed.history:
        fault = Fault((), "the edits cannot be written in the messages' own form.", "Edit the request that is sent.")
        found.insert(0, finding_of(invalid_shape, "reject", "", fault))
    if repaired.report.ok and not Report(found).ok:
        return replace(
            unedited, report=Report(checker.ranked([*found, *unedited.report.findings])), messages=list(listed.messages)
        )
    return replace(repaired, report=Report([*repaired.report.findings, *found]), messages=messages)


def check_reply(
    request: Mapping[str, Any] | bytes | str,
    reply: Mapping[str, Any] | bytes | str,
    api: Api | None = None,
    *,
    profile: str = "generic",
    rules: Mapping[str, Level] | None = None,
    model: str | None = None,
    plugins: Plugins = (),
    providers: Place | None = None,
) -> Report:
    """Check a model's reply against its request. `reply` is a dict, or the bytes of a JSON reply or of a whole stream.

    A reply that cannot be read gets the warning `unreadable_reply`. Only a bad option raises ValueError.
    """
    checker = checker_for(profile, "direct", rules, plugins, providers)
    sent, received = map(objects.with_blobs_encoded, (request, reply))
    return check_saved(checker, sent, received, api, Facts(model), TimeLimit().validate)


def project(body: Body, api: Api | None = None, *, model: str | None = None) -> dict[str, Any]:
    """The request without calls, results, reasoning and tools. Raises RequestRejected if it cannot be read."""
    document, checked, _, is_read, _, as_given = _read(checker_for(), body, api, model, exact=True)
    if not is_read or checked.view is None or checked.view.shape_faults or document.repeated_keys:
        raise RequestRejected(checked.report)
    projected: dict[str, Any] = as_given(projection.project(checked.view))
    return projected


def checker_for(
    profile: str = "generic",
    history: History = "direct",
    rules: Mapping[str, Level] | None = None,
    plugins: Plugins = (),
    providers: Place | None = None,
) -> Checker:
    """A checker works out its plans on first use, which costs more than a check. So equal options share one."""
    checked_options = Checker(profile, history, rules, catalogue=load(plugins, providers))
    return _shared_checker(profile, history, frozenset(checked_options.overrides.items()), checked_options.catalogue)


@functools.lru_cache(maxsize=64)
def _shared_checker(
    profile: str, history: History, rules: frozenset[tuple[str, Level]], catalogue: Catalogue
) -> Checker:
    return Checker(profile, history, dict(rules), catalogue=catalogue)


class _Read(NamedTuple):
    document: Document
    checked: Checked
    facts: Facts
    is_read: bool = True
    listed: objects.Listed | None = None
    as_given: Callable[[Json], Any] = with_python_numbers  # This gives an edited body the caller's own types.


def _read(
    checker: Checker, body: Body, api: Api | None, model: str | None, *, exact: bool, trims: bool = False
) -> _Read:
    facts = Facts(model)
    try:
        listed = objects.Listed(list(body), api, exact=exact) if isinstance(body, _LISTS) else None
        document, as_given = (
            (listed.saved.document, with_python_numbers) if listed else objects.read_body(body, exact=exact)
        )
    except Unreadable as unreadable:
        return _Read(Document({}), checker.unreadable(str(unreadable), api), facts, False)
    assert isinstance(document, Document)
    if listed:
        facts = listed.saved.for_model(model).facts
        if not exact:  # A body that we hand back may be sent, so every rule applies to that.
            checker = listed.saved.checker(checker)
        if trims and listed.history:
            listed.history.show_media_in_results()
    checked = checker.check_document(document, listed.saved.api if listed else api, facts)
    unread = _unread(checker, document.value, checked) if (listed and listed.form) or api is None else None
    checked = replace(checked, report=unread) if unread else checked
    return _Read(document, checked, facts, unread is None, listed, as_given)


def _unread(checker: Checker, body: Json, checked: Checked) -> Report | None:
    """The report on a body whose calls the guessed API would pass over. None if it was read whole."""
    if checked.view is None:
        return None
    if form := forms.foreign_form(body):
        problem = f"the body {'is' if form == forms.UNNAMED else 'looks like'} {form}, so it was not read."
        remedy = "Pass the request that goes to the provider, or a framework's list of messages by itself."
    elif others := forms.unread_protocols(body, checked.api):
        problem = f"the body reads as {forms.titles(checked.api)}, but holds calls or results in "
        problem += f"{forms.titles(*others)} form."
        remedy = "Write them all in one form, or name the API with `api`."
    else:
        return None
    found = checker.findings(invalid_shape, checked.api, [Fault((), problem, remedy)])
    return Report(checker.ranked([*found, *checked.report.findings])) if found else None
