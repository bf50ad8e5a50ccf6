"""TLS in front of a loopback server, for clients that send a key over nothing else."""

import asyncio
import contextlib
import ssl
import threading

import trustme


async def _copy(reader, writer):
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


@contextlib.contextmanager
def behind_tls(address):
    """Yields the https URL, and the path of the certificate to trust."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)

    async def relay(reader, writer):
        answers, onward = await asyncio.open_connection(*address)
        await asyncio.gather(_copy(reader, onward), _copy(answers, writer))

    stop = asyncio.Event()
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner, authority.cert_pem.tempfile() as trusted:
        loop = runner.get_loop()
        server = runner.run(asyncio.start_server(relay, "127.0.0.1", 0, ssl=context))
        thread = threading.Thread(target=loop.run_until_complete, args=(stop.wait(),))
        thread.start()
        try:
            yield f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}", trusted
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()
            server.close()
