import codecs
import os
import pty
import socket
from pathlib import Path

import pytest

from tests.support.bodies import BAD
from tests.support.processes import run
from turngate import settings
from turngate.proxy.inbound.target import Targets
from turngate.settings.loading import load
from turngate.settings.upstreams import resolve_upstreams

EXAMPLE = Path(__file__).parents[1] / "config" / "turngate.toml"


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path):
    (file := tmp_path / "t.toml").write_text('port = 1\nmode = "repair"\nworkers = 3\n[rules]\nempty_tools = "off"')
    environ = {"TURNGATE_PORT": "2", "TURNGATE_MODE": "observe", "TURNGATE_RULES": '{"content_null": "warn"}'}
    loaded, _ = load({"port": "3", "mode": None}, environ, file)
    assert (loaded.port, loaded.mode, loaded.workers, loaded.history) == (3, "observe", 3, "direct")
    assert (loaded.resolved_admin_port, loaded.rules) == (4, {"empty_tools": "off", "content_null": "warn"})


def test_kubernetes_variables_are_ignored_and_unknown_ones_warn():
    links = ("PORT", "PORT_8484_TCP", "PORT_8484_TCP_ADDR", "SERVICE_HOST", "SERVICE_PORT_HTTP", "ADMIN_PORT")
    environ = {f"TURNGATE_{name}": "tcp://192.0.2.1:8484" for name in links}
    loaded, warnings = load({}, {**environ, "TURNGATE_UPSTRAEM": "x"}, None)
    assert loaded == settings.Settings()
    assert warnings == ['unknown variable "TURNGATE_UPSTRAEM"; the nearest is "TURNGATE_UPSTREAM"']


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_the_example_loads_however_it_was_saved_and_with_every_line_switched_on(tmp_path, encoding):
    assert load({}, {}, EXAMPLE)[0].upstream
    text = "\r\n".join(
        line.removeprefix("#") if line[:2] != "# " else line for line in EXAMPLE.read_text().splitlines()
    )
    (file := tmp_path / "t.toml").write_bytes(codecs.encode(text, encoding))
    resolved = resolve_upstreams(load({}, {}, file)[0], {"OPENAI_API_KEY": "k"})
    assert [upstream.checker.profile for upstream in resolved.values()] == ["openai", "anthropic", "vllm"]
    assert resolved["local"].checker.policy.max_output_tokens == resolved["default"].checker.policy.max_output_tokens


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("", "--upstream https://api.openai.com/v1 or set TURNGATE_UPSTREAM"),
        ('upstream = "api.openai.com/v1"', "needs a scheme"),
        ('upstream = "http://a:SECRET@h:99999"', "host or port is not valid"),
        ('upstraem = "mock"', 'the nearest is "upstream"'),
        ("port = true", "port .* must be a number"),
        ('mode = "strict"', "'enforce', 'observe', 'repair' or 'rescue'"),
        ('[rules]\norphan_result = "off"', 'the nearest is "orphan_tool_result"'),
        ("[policy]\nmodel = []", 'the nearest is "models"'),
        ('[upstreams.a]\nurl = "mock"\nprofil = "x"', 'upstreams.a .* the nearest is "profile"'),
        ("[extra_body]\ntop_k = 1", r"under \[extra_body.chat\]"),
        ('upstream = "mock"\n[extra_body.chat]\ntools = []', '"tools" is a reserved field'),
        ('upstream = "mock"\napi_key_env = "sk-SECRET"', "must be the name of a variable"),
        ('upstream = "mock"\napi_key_env = "KEY"\nhost = "0.0.0.0"', "set client_token"),
        ('upstream = "mock"\nsessions = true\nstore = "none"', "sessions needs a store"),
        ("port = = 1", "not valid TOML.*line 1"),
    ],
)
def test_a_bad_setting_names_its_cause(tmp_path, toml, cause):
    (file := tmp_path / "t.toml").write_text(toml)
    with pytest.raises(settings.SettingsError, match=cause) as error:
        resolve_upstreams(load({}, {}, file)[0], {"KEY": "k"})
    assert "SECRET" not in str(error.value)


@pytest.mark.sweep
def test_start_up_failures_are_one_line_and_exit_2(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for arguments, cause in [
            (("--port", port), "already in use"),
            (("--admin-port", port), "--admin-port"),
            (("--upstream", "localhost:8000"), "needs a scheme"),
            (("--workers", "many"), "workers (from --workers)"),
            (("--config", tmp_path / "absent"), "cannot read"),
            (("--upstream", "https://127.0.0.1", "--ca-file", EXAMPLE), "no PEM certificate"),
            (("--store", "mysql://me:SECRET@db/x"), "postgresql://"),
        ]:
            done = run("serve", "--upstream", "mock", "--port", 0, *arguments)
            assert (done.returncode, len(done.stderr.splitlines()), done.stdout) == (2, 1, "")
            assert cause in done.stderr
            assert "SECRET" not in done.stderr


@pytest.mark.parametrize(
    ("base", "path", "expected"),
    [
        ("", "/v1/chat/completions", "/v1/chat/completions"),
        ("/v1/", "/v1/chat/completions", "/v1/chat/completions"),
        ("/v1beta/openai", "/v1/chat/completions", "/v1beta/openai/chat/completions"),
        ("/v1", "/chat/completions", "/v1/chat/completions"),
        ("/v1", "/v1beta/models", "/v1/v1beta/models"),
        ("/anthropic", "/v1/messages/count_tokens", "/anthropic/v1/messages/count_tokens"),
        ("", "/messages", "/v1/messages"),
        ("/anthropic", "/messages/count_tokens", "/anthropic/v1/messages/count_tokens"),
        ("/gateway", "/messages", "/gateway/messages"),
        ("", "/chat/completions", "/chat/completions"),
        ("", "/v1beta/v1beta/files", "/v1beta/files"),
        ("/api/v1", "/v1/messages", "/api/v1/messages"),
    ],
)
def test_how_the_upstreams_path_combines(base, path, expected):
    resolved = resolve_upstreams(settings.Settings(upstream=f"http://provider.example{base}"), {})
    assert Targets(resolved).resolve(path.encode()).upstream_path == expected.encode()


def test_on_a_terminal_the_log_is_coloured_text(serve):
    reading, writing = pty.openpty()
    serve("--upstream", "mock", stdout=writing).post(BAD)
    shown = b""
    while b"answers a" not in shown:
        shown += os.read(reading, 4096)
    os.close(reading)
    os.close(writing)
    assert b"\x1b[31m" in shown
    assert b"^^^^ interrupted_tool_group" in shown
    assert b"{" not in shown


@pytest.mark.parametrize("text", ["[fd00::1], gate", '[ "[fd00::1]", "gate"]'])
def test_a_list_may_begin_with_an_ipv6_address(text):
    assert load({"allowed_hosts": text}, {}, None)[0].allowed_hosts == ("[fd00::1]", "gate")


def test_an_error_names_the_flag_as_it_is_typed():
    with pytest.raises(settings.SettingsError, match=r"\(from --rule\)"):
        load({"rules": {"nope": "off"}}, {}, None)
