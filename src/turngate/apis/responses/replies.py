"""The replies of the Responses API, whole and streamed."""

from turngate.model.decoding import as_list, as_object
from turngate.model.events import Ending, event
from turngate.model.findings import Json
from turngate.model.replies import Replies


class _Ending(Ending):
    final_types = ("response.completed", "response.incomplete", "response.failed", "response.done", "error")
    hints = (b"DONE", b"error", b"complete", b"failed", b"response.done")


class ResponsesReplies(Replies):
    def ending(self, choices: int) -> Ending:
        return _Ending()

    def joined(self, payloads: list[Json]) -> Json:
        final = next((as_object(one["response"]) for one in reversed(payloads) if "response" in one), {})
        done = [one.get("item") for one in payloads if one.get("type") == "response.output_item.done"]
        return {**final, "output": final.get("output") or done}

    def entries(self, reply: Json) -> list[Json]:
        done = reply.get("status") in (None, "completed", "incomplete")
        return [item for item in as_list(reply.get("output")) if type(item) is dict] if done else []

    def error_event(self, body: Json) -> bytes:
        """The spec's event is flat, and the Python SDK raises only on the nested form."""
        return event({**body["error"], "type": "error", "sequence_number": 0, **body}, named=True)
