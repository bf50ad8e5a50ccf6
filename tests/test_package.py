"""What users script against. A name may be added to these lists, and never taken off."""

import subprocess
import sys
from pathlib import Path

import turngate
import turngate.testing
from tests.support.processes import run
from turngate.rules import shipped
from turngate.settings import Settings
from turngate.telemetry.record import Record


def test_exports():
    assert turngate.__all__ == [
        "Edit",
        "Finding",
        "Repaired",
        "Report",
        "Request",
        "RequestRejected",
        "check",
        "check_reply",
        "guard",
        "project",
        "repair",
        "rule",
        "trim",
    ]
    assert turngate.testing.__all__ == ["StrictProvider", "assert_valid"]
    assert all(getattr(module, name) for module in (turngate, turngate.testing) for name in module.__all__)


def test_released_names_stay():
    released = set(Path(__file__).with_name("released_names.txt").read_text().split())
    kinds = {"rule": shipped().rules, "setting": Settings.model_fields, "field": Record.model_fields}
    assert {f"{kind}:{name}" for kind, names in kinds.items() for name in names} == released


def loaded_by(code):
    listing = f"{code}; import sys; print(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", listing], capture_output=True, text=True, check=True).stdout.split()
    )


def test_the_library_loads_no_web_framework_and_no_sdk():
    modules = loaded_by("import turngate; turngate.check({}); turngate.guard; turngate.testing.assert_valid")
    assert modules.isdisjoint(
        {"fastapi", "starlette", "uvicorn", "httpx", "aiohttp", "pydantic", "openai", "anthropic"}
    )


def test_the_plugin_loads_nothing_until_it_is_used():
    added = loaded_by("import pytest, turngate.testing.plugin") - loaded_by("import pytest")
    assert added == {"turngate", "turngate.testing", "turngate.testing.plugin"}


def test_version():
    assert run("--version").stdout == f"turngate {turngate.__version__}\n"


def test_a_mistyped_command_gets_the_nearest():
    done = run("chek")
    assert (done.returncode, 'the nearest is "check"' in done.stderr) == (2, True)
