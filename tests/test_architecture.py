"""These tests check what `lint-imports` does not: who may know an API's or a profile's name, and import cycles."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import turngate
from turngate.apis import APIS
from turngate.rules import shipped

SOURCE = Path(turngate.__file__).parent
_HOLDS_A_NAME = ("api", "profile", "provider", "dialect", "maker", "source")


def _mentions_a_name(node):
    words = (
        getattr(part, "id", None) or getattr(part, "attr", None) or getattr(part, "value", None)
        for part in ast.walk(node)
    )
    return any(isinstance(word, str) and word.rpartition("_")[2] in _HOLDS_A_NAME for word in words)


def _strings(node):
    parts = node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node]
    return {part.value for part in parts if isinstance(part, ast.Constant)}


def branches(source, names):
    """The lines that compare something with one of `names`, match on one, or keep a table by them."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            found = any(_strings(side) & names for side in sides) and any(map(_mentions_a_name, sides))
        elif isinstance(node, ast.Dict):
            keys = {key.value for key in node.keys if isinstance(key, ast.Constant)}
            found = len(keys & names) > 1
        else:
            found = isinstance(node, ast.MatchValue) and bool(_strings(node.value) & names)
        if found:
            yield node.lineno


@pytest.mark.parametrize(("home", "names"), [("apis", set(APIS)), ("providers", set(shipped().providers))])
def test_only_its_home_branches_on_a_name(home, names):
    elsewhere = (path for path in SOURCE.rglob("*.py") if path.relative_to(SOURCE).parts[0] != home)
    assert [f"{path}:{line}" for path in elsewhere for line in branches(path.read_text("utf-8"), names)] == []


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ('if view.api.name == "chat": pass', [1]),
        ('x = record["api"] in ("chat", "other")', [1]),
        ('ENDS = {"chat": 1, "messages": 2}', [1]),
        ('match api:\n    case "chat": pass', [2]),
        ('x = "messages" in body', []),
    ],
)
def test_the_search_finds_a_branch(source, lines):
    assert list(branches(source, {"chat", "messages"})) == lines


def _model_imports():
    """Returns each pair of modules in `model` of which the first imports the second, even only for annotations."""
    modules = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts): path for path in SOURCE.glob("model/**/*.py")
    }
    pairs = set()
    for module, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                named = {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
            else:
                named = {alias.name for alias in node.names} if isinstance(node, ast.Import) else set()
            pairs.update((module, imported) for imported in named & modules.keys())
    return pairs


def _cycle(pairs):
    sorter = TopologicalSorter()
    for importer, imported in pairs:
        sorter.add(importer, imported)
    try:
        sorter.prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_only_a_view_and_a_route_point_back_at_their_api():
    """Each holds its API, whose methods take or return it. So each names `WireApi` in one annotation."""
    back = {(f"turngate.model.request.{name}", "turngate.model.api.wire_api") for name in ("view", "route")}
    imports = _model_imports()
    assert _cycle(imports - back) is None
    assert all(_cycle(imports - (back - {needed})) for needed in back)
