"""How the rules fare on recorded traffic. tests/rules/test_cases.py holds the same verdicts."""

from collections import Counter

import turngate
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
        caught = not found.ok and found.findings[0].rule == rule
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
print(table(["Break", "Transcripts", "Caught by the right rule", "Repaired"], rows))
