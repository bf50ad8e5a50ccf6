"""What `--save` writes really runs, and holds the request's text as data alone."""

import ast
import itertools
import json
import subprocess
import sys

import pytest

import turngate
from tests.support.diagnose import long_request, tool_group

CODE = "'''\"\"\"\n{0}\\1\\g<0>\nraise SystemExit(3) # \u202e\ud800\\"


def messages(*pairs):
    return {"messages": [{"role": role, "content": text} for role, text in pairs]}


def roles(body):
    return [one["role"] for one in body["messages"]]


GOOD = long_request("chat", messages=12, tools=3)
UNIQUE = {"type": "object", "properties": {"secret_list": {"type": "array", "uniqueItems": True}}}
LOOKAHEAD = {"type": "object", "properties": {"secret_id": {"type": "string", "pattern": "^(?!secretaa)"}}}
# Each fault is a change to GOOD, and a provider that refuses it.
FAULTS = {
    "character": (messages(("user", "secretaa \x1b secretbb")), lambda body: "\\u001b" in json.dumps(body)),
    "option": ({"logprobs": True}, lambda body: "logprobs" in body),
    "keyword": (
        {"tools": [*GOOD["tools"], {"type": "function", "function": {"name": "secret_x", "parameters": UNIQUE}}]},
        lambda body: "uniqueItems" in json.dumps(body),
    ),
    "pattern": (
        {"tools": [*GOOD["tools"], {"type": "function", "function": {"name": "secret_x", "parameters": LOOKAHEAD}}]},
        lambda body: "(?!" in json.dumps(body),
    ),
    "id": (  # The id has the form of the key "tool_calls".
        {"messages": [*GOOD["messages"], *tool_group("chat", "call_abcde", "secret_tool_0", {}, "secretaa")]},
        lambda body: any(len(one.get("tool_call_id", "")) == 10 for one in body["messages"]),
    ),
    "count": ({"tools": long_request("chat", 2, 9)["tools"]}, lambda body: len(body.get("tools", ())) > 5),
    "order": (
        messages(("user", "secretaa"), ("assistant", "secretbb"), ("user", "secretcc"), ("user", "secretdd")),
        lambda body: ("user", "user") in itertools.pairwise(roles(body)),
    ),
    "late": (
        {"messages": [*GOOD["messages"], *messages(("system", "secretaa"), ("user", "secretbb"))["messages"]]},
        lambda body: "system" in roles(body)[1:],
    ),
    "systems": (
        messages(*[("system", "secretaa")] * 5, ("user", "secretbb")),
        lambda body: roles(body).count("system") > 3,
    ),
}


@pytest.fixture
def saved(cli, provider, write, tmp_path):
    def saved(body, refuses):
        provider.refuses, folder = refuses, tmp_path / "saved"
        done = cli("diagnose", write("request.json", body), "-y", "--upstream", provider.url, "--save", folder)
        assert done.exit_code == 1, done.output
        return folder

    return saved


@pytest.mark.parametrize("fault", FAULTS)
def test_the_plugin_names_the_fault_and_no_request_without_it(saved, fault):
    change, refuses = FAULTS[fault]
    folder = saved(GOOD | change, refuses)
    (plugin,) = folder.glob("refused_*.py")
    smallest = json.loads(plugin.with_suffix(".json").read_text())
    assert refuses(smallest)
    for body, rules in ((GOOD | change, {plugin.stem}), (smallest, {plugin.stem}), (GOOD, set())):
        findings = turngate.check(body, "chat", plugins=[plugin]).findings
        assert {one.rule for one in findings} & {plugin.stem} == rules
        # A rule that goes by a turn's kind alone may fit a request that works.
        severities = {one.severity for one in findings if one.rule == plugin.stem}
        assert severities <= {"warn" if fault in ("order", "late") else "reject"}
    assert "secret" not in "".join(path.read_text() for path in folder.iterdir())


def test_the_saved_test_passes_and_the_requests_text_stays_data(saved, cli, tmp_path):
    folder = saved(GOOD | {"model": CODE, CODE: True}, lambda body: CODE in body)
    saved(GOOD | FAULTS["character"][0], FAULTS["character"][1])
    trees = [ast.parse(path.read_text("ascii")) for path in folder.glob("refused_*.py")]
    found = [ast.literal_eval(node.value) for tree in trees for node in tree.body if isinstance(node, ast.AnnAssign)]
    assert sorted(one["model"] for one in found) == [CODE, "m"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=100)
    assert "4 passed" in done.stdout, done.stdout


def test_a_file_that_was_edited_since_is_kept(saved):
    change, refuses = FAULTS["option"]
    (plugin,) = saved(GOOD | change, refuses).glob("refused_*.py")
    plugin.write_text("# Mine.")
    saved(GOOD | change, refuses)
    assert plugin.read_text() == "# Mine."
