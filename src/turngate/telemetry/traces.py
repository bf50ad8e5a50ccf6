"""Tells whether OpenTelemetry's standard variables ask for traces. Only then does `spans` import the SDK."""

import importlib.util
from collections.abc import Callable, Mapping

_PACKAGES = ("opentelemetry.sdk.trace", "opentelemetry.exporter.otlp.proto.http")


def wanted(environ: Mapping[str, str], warn: Callable[[str], None]) -> bool:
    """These variables are often set for a whole cluster, so a value that we cannot honour never stops the proxy."""

    def value(*names: str) -> str:
        return next(filter(None, (environ.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")

    exporters = {name.strip() for name in value("TRACES_EXPORTER").split(",")} - {""}
    endpoint = value("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    if value("SDK_DISABLED") == "true" or "none" in exporters or not (endpoint or exporters):
        return False
    if exporters and "otlp" not in exporters:
        obstacle = "OTEL_TRACES_EXPORTER must be otlp"
    elif value("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL") not in ("", "http/protobuf"):
        obstacle = "set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf, and use the collector's HTTP port (4318)"
    elif endpoint and not endpoint.startswith(("http://", "https://")):
        obstacle = "the OTLP endpoint must begin with http:// or https://"
    elif not all(map(_is_installed, _PACKAGES)):
        obstacle = "the SDK is missing. Install it with: pip install '.[otel]'"
    else:
        return True
    warn(f"OpenTelemetry is configured, but no traces will be sent: {obstacle}")
    return False


def _is_installed(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ImportError:  # A package above it is missing.
        return False
