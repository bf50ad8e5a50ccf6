"""How the rules fare on recorded traffic. tests/engine/test_cases.py holds the same verdicts."""

from collections import Counter

import turngate
from benchmarks import rescued_reports
from benchmarks.report import table
from tests.support import cases

if not cases.CASES.is_dir():
    raise SystemExit(f"there are no recordings in {cases.CASES}")

verdicts: Counter[tuple[bool, str]] = Counter()
breaks: dict[str, Counter[str]] = {}
for case in cases.recorded():
    options = {"api": case["api"], "profile": case["profile"]}
    report = turngate.check(case["body"], **options)
    verdicts[case["status"] == 200, "refused" if not report.ok else "warned" if report.findings else "passed"] += 1
    for kind, rule, body in cases.broken(case) if case["status"] == 200 and report.ok else ():
        found = turngate.check(body, **options)
        caught = [finding.rule for finding in found.findings[:1]] == [rule]
        breaks.setdefault(kind, Counter()).update(
            made=1, caught=caught, repaired=turngate.repair(body, **options).report.ok
        )

rows = []
for accepted, label in ((True, "200"), (False, "400 or 422")):
    counts = [verdicts[accepted, verdict] for verdict in ("refused", "warned", "passed")]
    rows.append([label, *(f"{number:,}" for number in (sum(counts), *counts))])
print(table(["The provider answered", "Requests", "turngate refuses", "Warns", "Passes"], rows), end="\n\n")
rows = [
    [kind.capitalize(), *(f"{tally[key]:,}" for key in ("made", "caught", "repaired"))]
    for kind, tally in sorted(breaks.items())
]
print(table(["Break", "Transcripts", "Named by the right rule", "Repaired"], rows), end="\n\n")

reports: Counter[str] = Counter()
for case in (case for case in cases.field("reports") if case["expect"] != "forward"):
    options = {"api": case["api"], "profile": case["profile"], "model": case["model"]}
    entries = {(finding.param or "").partition(".")[0] for finding in turngate.check(case["body"], **options).findings}
    fixed = turngate.repair(case["body"], lossy=True, error=case.get("error") or "Bad request", **options)
    back = case["repairable"] and fixed.report.ok and bool(fixed.edits)
    reports.update(all=1, named=case["param"].partition(".")[0] in entries, repairable=case["repairable"], back=back)
row = [str(reports[key]) for key in ("all", "named", "repairable", "back")]
print(table(["Bug reports", "Named at their place", "Repairable", "Brought back"], [row]))
print(f"\n{rescued_reports.report()}")
