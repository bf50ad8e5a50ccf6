"""The alert rules pass their own tests, and ask only for series that the proxy has."""

import re
import shutil
import subprocess
from pathlib import Path

from tests.conftest import missing
from turngate.telemetry.metrics import OUTCOMES, REPLY_VERDICTS, Metrics

ROOT = Path(__file__).parents[1]
RULES = (ROOT / "deploy/alerts.yaml").read_text()


def test_promtool():
    if not shutil.which("promtool"):
        missing("promtool")
    done = subprocess.run(["promtool", "test", "rules", "deploy/alerts.test.yaml"], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_each_alert_is_tested_and_described():
    alerts = set(re.findall(r"alert: (\w+)", RULES))
    firing = r"alertname: (\w+)\n.*\n +exp_alerts:\n"
    assert alerts == set(re.findall(firing, (ROOT / "deploy/alerts.test.yaml").read_text()))
    assert alerts == set(re.findall(r"`(Turngate\w+)`", (ROOT / "docs/deployment.md").read_text()))


def test_the_metrics_and_their_labels_exist():
    families = {family.name for family in Metrics(["default"]).collect()}
    asked = {
        f"turngate_{name}"
        for names in re.findall(r"turngate_\(?([\w|]+)\)?_(?:total|bucket)", RULES)
        for name in names.split("|")
    }
    assert asked and asked <= families
    for label, known in (("outcome", OUTCOMES), ("verdict", REPLY_VERDICTS)):
        values = {value for values in re.findall(rf'{label}[=!~]+"(.*?)"', RULES) for value in values.split("|")}
        assert values and values <= set(known)
