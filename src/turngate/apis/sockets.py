"""The APIs that are also spoken over a WebSocket, at the path of their POST."""

from turngate.apis import responses
from turngate.apis.responses.socket import ResponsesSocket
from turngate.model.route import Route
from turngate.model.socket import SocketForm
from turngate.model.wire_api import WireApi

_FORMS: dict[WireApi, SocketForm] = {responses.API: ResponsesSocket()}


def socket_form(route: Route | None) -> SocketForm | None:
    return _FORMS.get(route.api) if route else None
