"""Real nginx, with TLS and gzip, on both sides of the proxy: as a load balancer, and as a provider's edge."""

import contextlib
import json
import shutil
import socket
import ssl
import subprocess

import httpx
import pytest
import trustme

from tests.conftest import missing
from tests.proxy.inbound.test_keys import NOWHERE_ELSE
from tests.proxy.reply.test_framing import GOOD, OUTCOMES
from tests.support.bodies import request
from tests.support.processes import PATIENCE, Served, eventually
from tests.support.sdks import SDKS, Sdks
from tests.support.wire import free_port
from turngate.testing import StrictProvider

CONFIG = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; scgi_temp_path .; uwsgi_temp_path .;
    ssl_certificate server.pem; ssl_certificate_key server.pem;
    gzip on; gzip_types *; gzip_min_length 0; gzip_proxied any;
    proxy_buffering off;
    server { listen 127.0.0.1:%d ssl; location / { proxy_pass %s; proxy_http_version %s; } }
}
"""


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def nginx(folder, authority, onward, version):
    """Yields the https URL of an nginx that passes requests on in that version of HTTP."""
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx") or missing("nginx")
    port = free_port()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "nginx.conf").write_text(CONFIG % (port, onward, version))
    process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    try:
        eventually(lambda: listens(port) or process.poll() is not None)
        assert process.poll() is None
        yield f"https://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait(PATIENCE)


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """The front one asks in HTTP/1.0, as nginx long did by default, so the proxy's replies end with a close."""
    authority, folder = trustme.CA(), tmp_path_factory.mktemp
    with contextlib.ExitStack() as stack:
        enter = stack.enter_context
        trusted, patch = enter(authority.cert_pem.tempfile()), enter(pytest.MonkeyPatch.context())
        for name, value in {**NOWHERE_ELSE, "SSL_CERT_FILE": trusted, "AWS_CA_BUNDLE": trusted}.items():
            patch.setenv(name, value)
        provider = enter(StrictProvider())
        edge = enter(nginx(folder("edge"), authority, provider.url, "1.1"))
        served = enter(Served("--upstream", edge, "--mode", "rescue", "--replies", "enforce"))
        yield provider, enter(nginx(folder("front"), authority, served.url, "1.0")), edge, trusted, enter(Sdks())


def test_nginx_does_compress_and_chunk(chain):
    _, _, edge, trusted, _ = chain
    reply = httpx.post(
        f"{edge}/v1/messages", json=request("messages"), verify=ssl.create_default_context(cafile=trusted)
    )
    assert (reply.headers["content-encoding"], reply.headers["transfer-encoding"]) == ("gzip", "chunked")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("sdk", SDKS)
def test_an_sdk_gets_each_outcome_through_nginx(chain, sdk, stream):
    provider, front, _, _, sdks = chain

    def ask(*script):
        provider.script(*script)
        return sdks.ask(sdk, front, stream, headers={"api-key": f"{sdk} {stream}"})

    for script in ([GOOD], [OUTCOMES["mendable"], GOOD]):
        seen = ask(*script)
        assert (seen.error, "weather" in json.dumps(seen.parts, default=str)) == (None, True)
    for status in ("400", "429", "500"):
        assert OUTCOMES[status]["error"] in ask(OUTCOMES[status]).error
    assert "reply_tool_name_invalid" in ask(OUTCOMES["bad reply"]).error
    assert ask({**GOOD, "cut": True}).error
