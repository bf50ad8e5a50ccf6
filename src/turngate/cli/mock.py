"""Implements `turngate mock`."""

import asyncio
from typing import TYPE_CHECKING, BinaryIO

import click

from turngate.cli import common
from turngate.cli.common import Failure, say
from turngate.cli.files import text_files
from turngate.formats import json_values
from turngate.mock import script
from turngate.model.findings import History, Level
from turngate.model.json.decoding import encode
from turngate.model.text import inert
from turngate.providers import Catalogue

if TYPE_CHECKING:
    from turngate.mock.app import Received
    from turngate.mock.director import Director
    from turngate.mock.search import Broken


script_option = click.option(
    "--script", "script_file", metavar="FILE", help="Replies for the mock to give in order: a JSON list, or JSON Lines."
)
explore_option = click.option(
    "--explore", "seed", type=int, metavar="SEED", help="Have the mock give odd but legal replies, from this seed."
)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8486, show_default=True, help="0 picks a free port.")
@common.profile_option
@common.history_option
@common.rule_option
@common.catalogue_options
@script_option
@explore_option
@click.option(
    "--record", type=click.File("ab", lazy=False), help="Append each request to this file, for `check` to read."
)
def mock(
    host: str,
    port: int,
    profile: str | None,
    history: History,
    rules: dict[str, Level],
    catalogue: Catalogue,
    script_file: str | None,
    seed: int | None,
    record: BinaryIO | None,
) -> None:
    """Run a mock provider that rejects broken requests.

    It answers valid requests on every supported API, and needs no key and no network.
    """
    from turngate.mock.app import MAX_BODY_BYTES, ProviderApp
    from turngate.runtime import listener, process, signals, sockets

    def on_request(received: "Received") -> None:
        say(f"{'accepted' if received.report.ok else 'refused'} {inert(received.path, 200)}")
        if received.report.findings:
            say(received._drawing + "\n")
        if seed is not None and (broken := app.director.broken) and not told:
            told.append(broken)
            say(replay_advice(broken) + "\n")
        if record is not None and received.body is not None:
            record.write(encode({"url": received.path, "body": received.body}) + b"\n")
            record.flush()

    app = ProviderApp(common.checker_for(profile, history, rules, catalogue), on_request)
    app.director = director_for(script_file, seed)
    told: list[Broken] = []
    try:
        listening = sockets.bind(host, port)
    except sockets.ListenError as error:
        raise Failure(str(error)) from None
    stop = signals.Stop()
    stop.listen()
    say(f"turngate mock: base_url {sockets.url_of(listening)}/v1, profile {app.checker.profile}", err=True)

    async def serve() -> None:
        async with listener.Listener(app, listening, max_frame_bytes=MAX_BODY_BYTES).running():
            while not stop.asked:
                await asyncio.sleep(0.05)

    process.run(serve())


def director_for(script_file: str | None, seed: int | None) -> "Director":
    from turngate.mock import moves
    from turngate.mock.director import Director

    director = Director()
    director.reset(None if seed is None else moves.endless(seed))
    director.queue.extend(_replies(script_file) if script_file else ())
    return director


def replay_advice(broken: "Broken") -> str:
    return f"To replay the first broken request, save this script and pass it to --script:\n{broken.as_json()}"


def _replies(path: str) -> list[script.Reply]:
    replies = []
    try:
        for line, _, document, _ in json_values.values(text_files.lines(path)):
            if isinstance(document, str):
                raise ValueError(f"line {line}: {json_values.about_it(document)}")
            replies += document.value if isinstance(document.value, list) else [document.value]
        return script.parse(replies)
    except text_files.UnreadableFile as error:
        raise Failure(str(error)) from None
    except ValueError as error:
        raise Failure(f"{text_files.name_of(path)}: {error}") from None
