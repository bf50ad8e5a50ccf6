"""Errors in the form that each API's SDKs expect, as a reply and as a stream event."""

from turngate.core.decoding import encode
from turngate.core.findings import Api, Json, Report, finding_json
from turngate.core.text import count


def error_body(
    api: Api | None, request_id: str, code: str, text: str, kind: str, param: str | None = None, **more: object
) -> Json:
    """Most clients show only `message`, so it carries the rule, the place, the remedy and the request id."""
    message = f"turngate: {code}{f' at {param}' if param else ''}: {text} [{request_id}]"
    if api == "messages" and kind == "server_error":
        kind = "api_error"  # Anthropic's name for it.
    error = {"message": message, "type": kind, "code": code, "param": param, **more}
    return {"type": "error", "error": error, "request_id": request_id} if api == "messages" else {"error": error}


def rejection_body(api: Api | None, request_id: str, report: Report, note: str | None = None) -> Json:
    first, *others = report.findings
    more = sum(finding.severity == "reject" for finding in others)
    text = " ".join(
        filter(None, (first.message, note, f"({count(more, 'more fault')} in findings.)" if more else None))
    )
    findings = list(map(finding_json, report.findings))
    return error_body(api, request_id, first.rule, text, "invalid_request_error", first.param, findings=findings)


def event(data: Json, *, named: bool) -> bytes:
    return (b"event: %b\n" % data["type"].encode() if named else b"") + b"data: %b\n\n" % encode(data)


def error_event(api: Api, request_id: str, code: str, text: str) -> bytes:
    body = error_body(api, request_id, code, text, "server_error")
    if api == "responses":  # The spec's event is flat, and the Python SDK raises only on the nested form.
        body = {**body["error"], "type": "error", "sequence_number": 0, **body}
    return event(body, named=api != "chat")
