"""A diagnosis, as text and as JSON."""

import json
from collections.abc import Iterator
from dataclasses import asdict

import click

from turngate.engine import outline
from turngate.engine.diagnose import leftovers
from turngate.engine.diagnose.causes import Cause, Culprit, Remedy
from turngate.engine.diagnose.search import Diagnosis
from turngate.engine.drawing import draw
from turngate.model.findings import Finding, Json, finding_json, show_path
from turngate.model.json.decoding import encode, with_python_numbers
from turngate.model.text import count, inert
from turngate.telemetry.account import TRY_TRIM
from turngate.telemetry.display import paint

_MAX_EDITS = 8
_MAX_SHOWN = 4000  # A smallest request of more bytes is not printed.


def as_json(diagnosis: Diagnosis, url: str) -> Json:
    first, remedy, error = diagnosis.smallest, diagnosis.remedy, diagnosis.error
    return {
        "verdict": diagnosis.verdict,
        "upstream": url,
        "api": diagnosis.view.api.name,
        "error": error and {"status": error.status, "kind": error.kind, "message": error.text},
        "culprits": [
            {"param": show_path(one.path), "kind": one.kind, "message": one.message, "cause": number}
            for number, cause in enumerate(diagnosis.causes, 1)
            for one in cause.culprits
        ],
        "edit": remedy and {**remedy._asdict(), "edits": list(map(asdict, remedy.edits))},
        "smallest": first and with_python_numbers(first.smallest),
        "smallest_holds_text": bool(
            first and first.smallest and (first.holds_text or leftovers.places(first.smallest))
        ),
        **asdict(diagnosis.prober.spent),
        "left_out": list(map(show_path, diagnosis.left_out)),
        "notes": diagnosis.notes,
    }


def as_text(diagnosis: Diagnosis) -> str:
    return "\n\n".join(_paragraphs(diagnosis))


def _paragraphs(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.is_accepted:
        yield "The provider takes this request."
    elif error := diagnosis.error:
        yield f"The provider answers {error.status}: {inert(' '.join(error.text.split()), 600)}"
    for number, cause in enumerate(diagnosis.causes, 1):
        heading = "The cause" if len(diagnosis.causes) == 1 else f"Cause {number}"
        together = " is these together" if len(cause.culprits) > 1 else ""
        yield f"{click.style(f'{heading}{together}:', bold=True)}\n{_drawing(diagnosis, cause)}"
    if diagnosis.remedy:
        yield _remedy(diagnosis.remedy)
    elif diagnosis.causes and diagnosis.causes[0].error.kind == "too_large":
        yield f"The request is too large. {TRY_TRIM}"
    elif diagnosis.causes and diagnosis.causes[0].culprits[0].kind != "filter":
        yield "No edit was found with which the provider takes the whole request."
    if (first := diagnosis.smallest) and first.smallest is not None:
        yield _smallest(first)
    if diagnosis.verdict == "unknown":
        yield "The cause was not found."
    yield from (f"{paint('note', 'warn')}: {note}" for note in diagnosis.notes)
    spent = diagnosis.prober.spent
    billed = f", with {count(spent.accepted_bytes, 'byte')} of input that it may bill" if spent.accepted_bytes else ""
    yield f"Sent {count(spent.probes, 'probe')}. The provider accepted {spent.accepted:,}{billed}."


def _drawing(diagnosis: Diagnosis, cause: Cause) -> str:
    view = diagnosis.view

    def finding(one: Culprit) -> Finding:
        places = tuple(int(path[1]) for path in (one.path, *one.around[-1:]) if path[:1] == (view.key,) and path[1:])
        return Finding(one.kind, "reject", show_path(one.path), one.message, places)

    findings = list(map(finding, cause.culprits))
    return draw(list(map(finding_json, findings)), outline.shape(view, findings), view.key, len(view.items), paint)


def _remedy(remedy: Remedy) -> str:
    lines = [click.style("The provider took the whole request with this edit:", bold=True)]
    lines += [f"  {edit.param}: {inert(edit.message, 300)}" for edit in remedy.edits[:_MAX_EDITS]]
    if len(remedy.edits) > _MAX_EDITS:
        lines.append(f"  and {len(remedy.edits) - _MAX_EDITS:,} more, which --format json lists")
    if remedy.by_rescue:
        rules = ", ".join(dict.fromkeys(edit.rule for edit in remedy.edits))
        lines.append(f"`--mode rescue` has this edit among its tries ({rules}).")
    elif remedy.breach:
        lines.append(f"turngate would never make this edit by itself, because {remedy.breach}.")
    return "\n".join(lines)


def _smallest(cause: Cause) -> str:
    """It is shown in ASCII, which is inert in a terminal and keeps an odd character visible."""
    body = json.dumps(with_python_numbers(cause.smallest)).replace("\x7f", "\\u007f")
    if len(body) > _MAX_SHOWN:
        body = f"It has {count(len(encode(cause.smallest)), 'byte')}. --save writes it to a file."
    privacy = "Each word that the error does not need has been replaced."
    if cause.holds_text:
        privacy = "It still holds your text, so read it before you share it."
    elif places := leftovers.places(cause.smallest or {}):
        shown = ", ".join(map(show_path, places[:_MAX_EDITS])) + (" and more" if len(places) > _MAX_EDITS else "")
        privacy = f"Your own words may remain in {shown}, so read that before you share it."
    return f"{click.style('The smallest request that drew the error:', bold=True)}\n{body}\n{privacy}"
