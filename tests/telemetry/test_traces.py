"""Spans, as a collector on loopback receives them."""

import os
import re

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.bodies import BAD, GOOD, request
from tests.support.processes import eventually
from tests.support.wire import Upstream
from turngate.telemetry import traces

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"}


@pytest.fixture(autouse=True)
def _no_collector_of_the_developers(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def collector():
    with Upstream() as server:
        server.behave = lambda call: call.reply(b"")
        yield server


def values(attributes):
    plain = {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in attributes}
    return {key: [v.string_value for v in one.values] if hasattr(one, "values") else one for key, one in plain.items()}


@pytest.mark.parametrize(("workers", "service"), [(1, ""), (2, "gate")])
def test_a_span_for_each_checked_request_under_the_callers_trace(serve, upstream, collector, workers, service):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_HEADERS": "x-team=a"}
    served = serve(
        "--upstream",
        upstream.url,
        "--profile",
        "openai",
        "--workers",
        workers,
        env={**env, "OTEL_SERVICE_NAME": service},
    )
    traced = {"traceparent": f"00-{TRACE}-{PARENT}-01", "authorization": "Bearer SECRET", "x-turngate-client": "bot"}
    private = request(messages=[{"role": "user", "content": "SECRET"}])
    replies = [served.post(private, headers=traced), served.post(BAD, headers=traced)]
    assert upstream.calls[0].values("traceparent") == [traced["traceparent"]]
    served.post(GOOD, headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})  # The caller does not sample it.
    served.http.get(f"{served.url}/v1/models", headers=traced)
    upstream.behave = lambda call: call.reply(b'{"error": {"message": "SECRET"}}', 429)
    replies.append(served.post(GOOD, headers={"traceparent": "nonsense"}))
    upstream.behave = lambda call: call.reply(b'{"error": {"message": "SECRET"}}')
    replies.append(served.post(GOOD))
    assert served.stop() == 0  # Which sends what is left.

    assert {(call.target, *call.values("x-team")) for call in collector.calls} == {("/v1/traces", "a")}
    assert not any(b"SECRET" in call.body for call in collector.calls)
    batches = [
        one for call in collector.calls for one in ExportTraceServiceRequest.FromString(call.body).resource_spans
    ]
    assert {values(batch.resource.attributes)["service.name"] for batch in batches} == {service or "turngate"}
    spans = {
        values(span.attributes)["turngate.request_id"]: span for one in batches for span in one.scope_spans[0].spans
    }
    good, bad, limited, refused = (spans.pop(reply.headers["x-turngate-request-id"]) for reply in replies)
    assert not spans
    assert {(span.trace_id.hex(), span.parent_span_id.hex()) for span in (good, bad)} == {(TRACE, PARENT)}
    assert (limited.parent_span_id, values(limited.attributes)["error.type"]) == (b"", "429")
    assert (values(refused.attributes)["error.type"], refused.status.code) == ("upstream_error", 2)
    assert (good.name, good.status.code, bad.status.code) == (f"chat {GOOD['model']}", 0, 2)
    assert good.start_time_unix_nano < good.end_time_unix_nano
    wanted = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": GOOD["model"],
        "server.port": upstream.server_address[1],
        "turngate.client": "bot",
        "turngate.verdict": "forwarded",
        "turngate.upstream_status": 200,
    }
    assert wanted.items() <= values(good.attributes).items()
    rule, told = replies[1].headers["x-turngate-rule"], values(bad.attributes)
    assert (told["turngate.verdict"], told["turngate.rule"], told["error.type"]) == ("rejected", rule, rule)
    assert rule in told["turngate.rules"]


def test_a_collector_that_refuses_costs_no_request(serve, upstream, collector):
    collector.behave = lambda call: call.reply(b"", 401)
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
    served = serve("--upstream", upstream.url, env=env)
    assert served.post(GOOD).status_code == 200
    assert eventually(lambda: served.events("spans_lost"))[0]["spans"] == 1


def test_a_variable_that_the_sdk_refuses_costs_no_request(serve, upstream, collector):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_MAX_QUEUE_SIZE": "-1"}
    served = serve("--upstream", upstream.url, env=env)
    assert served.post(GOOD).status_code == 200
    assert "OTEL_" in eventually(lambda: served.events("traces_off"))[0]["error"]


def test_the_sdk_is_not_imported_unless_it_is_asked_for(serve, upstream):
    served = serve("--upstream", upstream.url, env={"PYTHONPROFILEIMPORTTIME": "1"})
    served.post(GOOD)
    served.stop()
    assert "turngate.proxy.app" in served.stderr
    assert not re.search(r"opentelemetry\.(sdk|exporter)|telemetry\.spans", served.stderr)  # FastAPI imports the API.


def test_without_the_extra_one_line_says_how_to_get_it(serve, upstream, collector):
    prelude = "import sys; sys.modules['opentelemetry.sdk'] = None"
    served = serve("--upstream", upstream.url, env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}, prelude=prelude)
    assert served.stderr.count(".[otel]") == 1
    assert served.post(GOOD).status_code == 200


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({"OTEL_SERVICE_NAME": "a", "OTEL_EXPORTER_OTLP_ENDPOINT": ""}, False),
        (ENDPOINT, True),
        ({"OTEL_TRACES_EXPORTER": "console, otlp"}, True),
        ({**ENDPOINT, "OTEL_SDK_DISABLED": "TRUE"}, False),
        ({**ENDPOINT, "OTEL_TRACES_EXPORTER": "none"}, False),
        ({"OTEL_TRACES_EXPORTER": "zipkin"}, "must be otlp"),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "127.0.0.1:4317"}, "http://"),
        ({**ENDPOINT, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "http/protobuf"),
        (
            {**ENDPOINT, "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf"},
            True,
        ),
    ],
)
def test_which_variables_ask_for_traces(environ, expected):
    warnings = []
    assert traces.wanted(environ, warnings.append) is (expected is True)
    assert [expected in warning for warning in warnings] == [True] * isinstance(expected, str)
