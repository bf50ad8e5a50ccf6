"""`turngate.rule`, which turns a plain function into a rule that the engine runs like any other."""

import contextlib
import inspect
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from turngate.model.edits.draft import Draft
from turngate.model.findings import LEVELS, MAX_FINDINGS, Fault, Json, Level, Path, RuleFailed
from turngate.model.json.decoding import decode, wire_bytes
from turngate.model.request.view import View
from turngate.model.rule import Change, Context, Example, Fix, Rule, Topic
from turngate.model.text import inert, unknown
from turngate.plugins.request import Request
from turngate.plugins.sharing import sharing
from turngate.providers.catalogue import Addition
from turngate.providers.errors import Wordings

_Check = Callable[[Request], Iterable[tuple[str | None, str]] | None]
_Fix = Callable[[Request], Mapping[str, Any] | None]
_T = TypeVar("_T")
_Function = TypeVar("_Function", bound=_Check)

_MARK = "_turngate_rule"
_ID = re.compile(r"[a-z][a-z0-9_]{0,63}")
_PART_OF_A_PARAM = re.compile(r"\[(\d{1,9})\]|([^.\[\]]+)", re.ASCII)
_MAX_MESSAGE = 1000
_NO_EXAMPLE = Example({}, "")


class _Misuse(Exception):
    """A plugin's function gave a value of the wrong form."""


def rule(
    *misplaced: object, severity: Level = "reject", errors: Sequence[str] = (), fix: _Fix | None = None
) -> Callable[[_Function], _Function]:
    """Make a rule of a function that takes a `Request`, and yields a `(param, message)` for each fault.

    The function's name is the rule's id, and its docstring is the explanation. `errors` are the provider's words for
    the fault, by which `rescue` and `explain` find the rule. `fix` takes the `Request`, and returns a new body.
    """
    if misplaced:
        raise TypeError("write @turngate.rule() with its brackets, and give its options by name")
    if severity not in LEVELS:
        raise ValueError(unknown("severity", str(severity), LEVELS))
    words = errors if isinstance(errors, str) else tuple(errors)

    def declare(check: _Function) -> _Function:
        for function in (check, *([] if fix is None else [fix])):
            _require_a_plain_function(function)
        if not _ID.fullmatch(check.__name__):
            raise ValueError("a rule's name is its id, so it must be snake_case, in up to 64 characters")
        _require_a_new_name(check)
        Wordings().extended({check.__name__: words})  # A mistake in them is reported at this line of the plugin.
        setattr(check, _MARK, Addition(_rule_of(check, fix), severity, words))
        return check

    return declare


def declared_by(value: object) -> Addition | None:
    """Return the rule of a function that `rule` has marked."""
    return getattr(value, _MARK, None) if inspect.isfunction(value) else None


def _require_a_plain_function(function: Any) -> None:
    if (
        not inspect.isfunction(function)
        or inspect.iscoroutinefunction(function)
        or inspect.isasyncgenfunction(function)
    ):
        raise TypeError("a rule and its fix must be plain functions, and not async ones")
    try:
        inspect.signature(function).bind("request")
    except TypeError:
        raise TypeError(f"{function.__name__} must take one argument, the request") from None


def _require_a_new_name(check: Any) -> None:
    """Of two functions with one name, Python keeps the last, so the first rule would silently be gone."""
    earlier = declared_by(check.__globals__.get(check.__name__))
    if earlier and earlier.rule.evidence != _place_of(check):
        raise ValueError(f"{check.__name__} is also the id of the rule in {earlier.rule.evidence}")


def _place_of(check: _Check) -> str:
    code = inspect.unwrap(check).__code__
    return f"{code.co_filename}, line {code.co_firstlineno}"


def _rule_of(check: _Check, fix: _Fix | None) -> Rule:
    rule_id = check.__name__

    def faults(view: View, context: Context) -> list[Fault]:
        return _once(view, check, lambda: _faults(rule_id, check, _request(view, context)))

    def apply(draft: Draft, context: Context, some: Sequence[Fault]) -> Iterator[Change]:
        """A plugin's fix mends all faults at once, so it gives the same body whichever of them it is asked about."""
        assert fix is not None
        view = draft.view
        if (body := _once(view, apply, lambda: _fixed(rule_id, fix, view, context))) is not view.body:
            draft.set((), body)
            yield faults(view, context)[0].path, _description(fix, "changed the request.")

    return Rule(
        id=rule_id,
        check=faults,
        topic=Topic.PLUGIN,
        explanation=_description(check, "This rule comes from a plugin, which does not explain it."),
        remedy="",
        bad=_NO_EXAMPLE,
        good=_NO_EXAMPLE,
        evidence=_place_of(check),
        fixes=[] if fix is None else [Fix(_description(fix, "Changes the request."), apply)],
    )


def _answers(view: View) -> dict[object, Any]:
    return {}


def _once(view: View, key: object, compute: Callable[[], _T]) -> _T:
    """The engine may ask about one view several times, and a plugin's function runs only the first time."""
    answers = view.cached(_answers)
    if key not in answers:
        answers[key] = compute()
    answer: _T = answers[key]
    return answer


def _description(function: Callable[..., object], otherwise: str) -> str:
    return inert(" ".join((function.__doc__ or "").split()), 2 * _MAX_MESSAGE) or otherwise


def _request(view: View, context: Context) -> Request:
    """Each call gets a request of its own, so that what one rule does to its copy of the body reaches no other."""
    return Request(view, context.facts.model or view.model)


def _faults(rule_id: str, check: _Check, request: Request) -> list[Fault]:
    faults = []
    with _naming(f"the rule {rule_id}", check):
        for found in check(request) or ():
            match found:
                case (str() | None as param, str() as message):
                    faults.append(Fault(_path_of(param or ""), inert(message, _MAX_MESSAGE)))
                case _:
                    raise _Misuse("must yield pairs of strings, (param, message)")
            if len(faults) == MAX_FINDINGS:
                break
    return faults


def _path_of(param: str) -> Path:
    return tuple(int(index) if index else key for index, key in _PART_OF_A_PARAM.findall(param[:_MAX_MESSAGE]))


def _fixed(rule_id: str, fix: _Fix, view: View, context: Context) -> Json:
    """The new body goes through JSON, so that the plugin keeps no hold on it."""
    with _naming(f"the fix of {rule_id}", fix):
        if (made := fix(_request(view, context))) is None:
            return view.body
        if not isinstance(made, Mapping):
            raise _Misuse("must return the new body as a dict, or None")
        body: Json = sharing(view.body, decode(wire_bytes(made), exact=True).value)
    return body


@contextlib.contextmanager
def _naming(what: str, function: Callable[..., object]) -> Iterator[None]:
    """Name the rule and the line of whatever it raises. The exception's text may quote a caller, so it stays out."""
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:  # noqa: BLE001 - It is raised again, under the rule's name.
        code = inspect.unwrap(function).__code__
        line = last_line_in(code.co_filename, error) or code.co_firstlineno
        problem = str(error) if isinstance(error, _Misuse) else f"raised {type(error).__name__}"
        cause = None if isinstance(error, _Misuse) else error
        raise RuleFailed(f"{what} {problem}", f"{code.co_filename}, line {line}") from cause


def last_line_in(filename: str, error: BaseException) -> int | None:
    """Find the line of this file that was running when the error was raised."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == filename]
    return lines[-1] if lines else None
