from turngate import apis
from turngate.model.reply.events import ServerSentEvents
from turngate.model.reply.stream import StreamReader


def event_reader(api, choices=1, keep=0, *, holds=False):
    return StreamReader(ServerSentEvents(), apis.named(api).replies.assembly(choices), keep, holds=holds)
