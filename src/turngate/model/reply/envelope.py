"""Writes the content of turngate's own errors. Each API gives them their form."""

from turngate.model.api.wire_api import WireApi
from turngate.model.findings import Json, Report, finding_json
from turngate.model.reply.framing import StreamEvent
from turngate.model.text import count


def error_body(
    api: WireApi, request_id: str, code: str, text: str, kind: str, param: str | None = None, **more: object
) -> Json:
    """Most clients show only `message`, so it carries the rule, the place, the remedy and the request id."""
    message = f"turngate: {code}{f' at {param}' if param else ''}: {text} [{request_id}]"
    return api.replies.error_body({"message": message, "type": kind, "code": code, "param": param, **more}, request_id)


def rejection_body(api: WireApi, request_id: str, report: Report, note: str | None = None) -> Json:
    return _findings_body(api, request_id, report, note, "invalid_request_error")


def bad_reply_body(api: WireApi, request_id: str, report: Report) -> Json:
    """Clients retry a `server_error`, and the model may do better next time."""
    return _findings_body(api, request_id, report, "The reply was withheld.", "server_error")


def _findings_body(api: WireApi, request_id: str, report: Report, note: str | None, kind: str) -> Json:
    first, *others = report.findings
    more = sum(finding.severity == "reject" for finding in others)
    text = " ".join(
        filter(None, (first.message, note, f"({count(more, 'more fault')} in findings.)" if more else None))
    )
    findings = list(map(finding_json, report.findings))
    return error_body(api, request_id, first.rule, text, kind, first.param, findings=findings)


def error_event(api: WireApi, request_id: str, code: str, text: str) -> StreamEvent:
    return api.replies.error_event(error_body(api, request_id, code, text, "server_error"))
