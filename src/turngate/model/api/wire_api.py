"""The interface that each API implements. Code outside `apis` knows an API only through it."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from turngate.model.api.editing import Editing
from turngate.model.api.recognising import Recognising
from turngate.model.findings import Json, Level
from turngate.model.reply.replies import Replies
from turngate.model.reply.socket import SocketForm
from turngate.model.reply.writer import Writer
from turngate.model.request.display import Display
from turngate.model.rule import Rewrites, Rule


class WireApi(Recognising, Editing):
    """An API inherits the parts that deal with requests, and holds the others as attributes.

    The defaults of every part suit a transcript of messages that have a `role` and a `content`.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    short_title: ClassVar[str]
    position: ClassVar[int]  # Listings use this order. If two APIs fit a body equally well, the first wins.

    rules: ClassVar[Sequence[Rule]]  # These rules belong to this API alone.
    rewrites: ClassVar[Rewrites]  # It adds these to rescue's plain steps.
    contract_levels: ClassVar[Mapping[str, Level]] = {}  # These contract rules do not reject on this API.
    result_form: ClassVar[str]  # A remedy uses these words to say how a result is written.

    replies: ClassVar[Replies]
    writer: ClassVar[Writer]
    display: ClassVar[Display] = Display()
    socket: ClassVar[SocketForm | None] = None  # It is set if the path of the POST also accepts a WebSocket.

    def error_headers(self, body: Json) -> list[tuple[bytes, bytes]]:
        """Returns the headers for one of our error bodies. Some SDKs read an error's kind from a header."""
        return []

    def __reduce__(self) -> str:
        """Each API is a singleton, so pickle sends it to the process pool by its name in the API's package."""
        return "API"
