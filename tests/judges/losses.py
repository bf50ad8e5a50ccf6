"""Finds what a rescue lost that it may not lose. It imports nothing of turngate, so it cannot share its mistakes."""

import json
import re
from collections import Counter, defaultdict
from typing import NamedTuple

# These top-level fields may go. Any other may be a restriction, and goes only when an error names it.
_TUNING = {
    *("temperature", "top_p", "top_k", "min_p", "seed", "random_seed", "frequency_penalty", "presence_penalty"),
    *("repetition_penalty", "logit_bias", "logprobs", "top_logprobs", "verbosity", "prediction", "stream_options"),
    *("reasoning", "reasoning_effort", "thinking", "enable_thinking", "include", "include_reasoning"),
    *("cache_control", "prompt_cache_key", "prompt_cache_options"),
}
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# These are compared by what they mean, because each has several spellings.
_READ = {
    *("messages", "input", "system", "instructions", "tools", "functions", "tool_choice", "function_call", *_LIMITS),
    *("response_format", "output_format", "text", "output_config", "parallel_tool_calls"),
}
_NEVER_LIFTED = {"model", "stream", "store", "previous_response_id", "conversation"}
_CALLS = ("function_call", "custom_tool_call", "tool_use")
_RESULTS = ("function_call_output", "custom_tool_call_output", "tool_result")
_TOOL_LIMIT = re.compile(r"tools.{0,80}(at most|maximum|too many|limit)|(at most|maximum|too many).{0,40}tools", re.I)


class _Result(NamedTuple):
    call: tuple | None  # The name and the arguments of its call.
    texts: tuple
    failed: bool


def _objects(value):
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, dict)]


def _object(value):
    return value if isinstance(value, dict) else {}


def _plain(text):
    """Leaves out white space and what is not valid Unicode."""
    return re.sub(r"[\s\x00\ud800-\udfff\ufffd]", "", text)


def _texts(content):
    if isinstance(content, list):
        return [text for part in content for text in _texts(part)]
    if isinstance(content, dict):
        return _texts(content.get("text"))
    return [_plain(content)] if isinstance(content, str) and _plain(content) else []


def _history(body):
    history = body.get("input", body.get("messages"))
    return [{"role": "user", "content": history}] if isinstance(history, str) else _objects(history)


def _said(body):
    """The text of users and of the system."""
    spoken = [one.get("content") for one in _history(body) if one.get("role") in ("user", "system", "developer")]
    return _texts([body.get("system"), body.get("instructions"), spoken])


def _call(entry):
    inner = _object(entry.get("function") or entry.get("custom")) or entry
    arguments = inner.get("arguments", inner.get("input"))
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments)
        except ValueError:
            arguments = None
    return str(inner.get("name") or ""), arguments if isinstance(arguments, dict) else None


def _results(body):
    """Calls that share an id are answered in order, and a further result belongs to the last one answered."""
    waiting, answered, results = defaultdict(list), {}, []
    for item in _history(body):
        for entry in (item, *_objects(item.get("content"))):
            for call in [entry] if entry.get("type") in _CALLS else _objects(entry.get("tool_calls")):
                waiting[_id(call, "id", "call_id") if call is not entry else _id(call, "call_id", "id")].append(call)
            for call in _objects(entry.get("function_call")):
                waiting[_id(call, "name")].append(call)
            if entry.get("role") in ("tool", "function") or entry.get("type") in _RESULTS:
                if waiting[id := _id(entry, "tool_call_id", "call_id", "tool_use_id", "name")]:
                    answered[id] = _call(waiting[id].pop(0))
                texts = tuple(_texts(entry.get("output", entry.get("content"))))
                results.append(_Result(answered.get(id), texts, entry.get("is_error") is True))
    return results


def _id(entry, *keys):
    return next((str(entry[key]) for key in keys if entry.get(key)), "")


def _keeps(new, old):
    """A call's name may change only if it was invalid, and its arguments only if they were no JSON object."""
    if new.failed != old.failed or not all(text in "".join(new.texts) for text in old.texts):
        return False
    if old.call is None or new.call is None:
        return old.call is None
    name, arguments = old.call
    same_name = new.call[0] == name or not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII)
    return same_name and (arguments is None or _plain(_dump(arguments)) == _plain(_dump(new.call[1])))


def _dump(value):
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _lost_text(before, after):
    said, kept, results = _said(before), "".join(_said(after)), [_dump(result) for result in _results(before)]
    # Where a turn was sent twice, one copy may go.
    repeats = len(set(results)) < len(results)
    for text, count in Counter(said).items():
        if kept.count(text) < (1 if repeats else count):
            yield f"text: {text[:60]}"


def _lost_results(before, after):
    kept, said, says, seen = _results(after), "".join(_said(before)), "".join(_said(after)), []
    is_stored = before.get("previous_response_id") or before.get("conversation")
    for result in _results(before):
        if (result.call or is_stored) and result not in seen:
            seen.append(result)
            if found := [new for new in kept if _keeps(new, result)]:
                kept.remove(min(found, key=lambda new: len("".join(new.texts))))
            else:
                yield f"result: {''.join(result.texts)[:60]}"
        # A short result, such as "ok", may be part of any note.
        if any(len(text) > 7 and says.count(text) > said.count(text) for text in result.texts):
            yield f"result made user or system text: {''.join(result.texts)[:60]}"


def _tools(body):
    """Each declared tool's name, or the type of a built-in one, with its index."""
    declared = _objects(body.get("tools")) + _objects(body.get("functions"))
    declared += [
        tool for one in _history(body) if one.get("type") == "additional_tools" for tool in _objects(one.get("tools"))
    ]
    found = {}
    for index, outer in enumerate(declared):
        for tool in _objects(outer.get("tools")) if outer.get("type") == "namespace" else [outer]:
            name = _object(tool.get("function") or tool.get("custom")).get("name") or tool.get("name")
            kind = str(tool.get("type") or "function")
            if kind not in ("function", "custom"):
                found["built-in tool", str(name or kind)] = index
            elif name:
                found["tool", str(name)] = index
    return found


def _names(errors, word):
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", errors))


def _lost_tools(before, after, errors):
    old, new = _tools(before), _tools(after)
    if old and not new:
        yield "every tool" if any(kind == "tool" for kind, _ in old) else "every built-in tool"
        return
    for (kind, name), index in old.items():
        named = _names(errors, name) or re.search(rf"tools\W{{1,4}}{index}\b", errors) or _TOOL_LIMIT.search(errors)
        if name not in {name for _, name in new} and not named:
            yield f"{kind}: {name}"


def _choice(body):
    """The name of the forced tool, or "required" or "none". A choice with no tools to choose from means nothing."""
    choice = body.get("tool_choice", body.get("function_call"))
    if isinstance(choice, dict):
        name = _object(choice.get("function") or choice.get("custom")).get("name") or choice.get("name")
        choice = name or (_dump(choice) if choice.get("type") == "allowed_tools" else choice.get("type"))
    choice, names = "required" if choice == "any" else choice, [name for _, name in _tools(body)]
    if choice == "auto" or not names:
        return None
    return names[0] if choice == "required" and len(names) == 1 else choice


def _restrictions(body):
    formats = [body.get("response_format"), body.get("output_format")]
    formats += [_object(body.get(key)).get("format") for key in ("text", "output_config")]
    serial = body.get("parallel_tool_calls") is False or _object(body.get("tool_choice")).get(
        "disable_parallel_tool_use"
    )
    entries = [entry for item in _history(body) for entry in (item, *_objects(item.get("content")))]
    return {
        "tool_choice": _choice(body),
        "the reply's format": [one for one in formats if one and one != {"type": "text"}],
        "no parallel calls": bool(serial and _tools(body)),
        "compaction": [
            (one.get("encrypted_content"), one.get("content")) for one in entries if one.get("type") == "compaction"
        ],
    }


def _limit(body):
    return min((body[key] for key in _LIMITS if type(body.get(key)) is int and body[key] > 0), default=float("inf"))


def _without_clear_thinking(body):
    """With thinking off there is none to clear, and the provider refuses the request for asking."""
    management = _object(body.get("context_management"))
    edits = [one for one in _objects(management.get("edits")) if "clear_thinking" not in str(one.get("type"))]
    return body | {"context_management": management | {"edits": edits}} if "edits" in management else body


def _lifted(before, after, errors):
    kept = _restrictions(after)
    if before.get("tool_choice") == after.get("tool_choice") == "required" and _tools(after):
        kept["tool_choice"] = _choice(before)  # It is the same choice, also if only one tool is left.
    yield from (f"restriction: {name}" for name, was in _restrictions(before).items() if was and kept[name] != was)
    if _limit(after) > _limit(before):
        yield "restriction: the output limit"
    before, after = (one if after.get("thinking") else _without_clear_thinking(one) for one in (before, after))
    for key, value in before.items():
        is_idle = value in (None, [], {}, "") or (key, value) in (("stream", False), ("store", True), ("n", 1))
        if key in _TUNING or key in _READ or is_idle or after.get(key) == value:
            continue
        if key in _NEVER_LIFTED or not _names(errors, key):
            yield f"restriction: {key}"


def _ends_empty(body):
    last = (_history(body) or [{}])[-1]
    return last.get("role") in ("user", "assistant") and not last.get("content") and not last.get("tool_calls")


def losses(before, after, errors=()):
    """Compares the caller's body with the one that was accepted. `errors` are the server's words on the way there."""
    errors = "\n".join(errors)
    found = [*_lost_text(before, after), *_lost_results(before, after)]
    found += [*_lost_tools(before, after, errors), *_lifted(before, after, errors)]
    return found + ["ends on an empty turn"] * _ends_empty(after)
