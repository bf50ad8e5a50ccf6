"""Finding and running plugins, and what is said when that fails."""

import pickle

import pytest

import turngate
from tests.plugins.conftest import EXAMPLES, risky
from turngate.engine.check import Checker
from turngate.plugins.loading import load
from turngate.rules import shipped
from turngate.settings import SettingsError, loading


def added(catalogue):
    return catalogue.rules.keys() - shipped().rules.keys()


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("def (:", "line 2: SyntaxError"),
        ("\n\nx = 1\nimport no_such_module", "line 3: ModuleNotFoundError"),
        ("raise SystemExit(3)", "line 2: SystemExit"),
        ("x = 1", "has no rule"),
        ("@turngate.rule\ndef a(request): pass", "line 2: TypeError: write @turngate.rule() with its brackets"),
        ("@turngate.rule(severity='error')\ndef a(request): pass", "line 2: ValueError: unknown severity"),
        ("@turngate.rule(errors='words')\ndef a(request): pass", "line 2: ValueError: the errors of a must be a list"),
        ("@turngate.rule(errors=[''])\ndef a(request): pass", "line 2: ValueError: an error of a"),
        ("@turngate.rule()\ndef a(): pass", "line 2: TypeError: a must take one argument"),
        ("@turngate.rule()\nasync def a(request): pass", "line 2: TypeError: a rule and its fix must be plain"),
        ("@turngate.rule(fix={})\ndef a(request): pass", "line 2: TypeError: a rule and its fix must be plain"),
        ("@turngate.rule()\ndef Mine(request): pass", "line 2: ValueError: a rule's name is its id"),
        ("@turngate.rule()\ndef a(request): pass\n" * 2, "line 4: ValueError: a is also the id of the rule in"),
        ("@turngate.rule()\ndef invalid_json(request): pass", "line 2: invalid_json is the id of a built-in rule"),
        ("@turngate.rule()\ndef risky_tool_pair(request): pass", "line 2: risky_tool_pair is also the id"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_is_named_with_its_line(plugin, source, says):
    path = plugin(source)
    with pytest.raises(ValueError) as raised:
        turngate.check(risky(), plugins=[EXAMPLES, path])
    assert str(raised.value).startswith(str(path))
    assert says in str(raised.value)


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"plugins": ["absent.py"]}, "cannot read absent.py: No such file"),
        ({"plugins": ["absent"]}, "absent is no module"),
        ({"plugins": ["absent.rules"]}, "absent.rules was not found"),
        ({"providers": "absent"}, "cannot read absent: No such file"),
        ({"providers": EXAMPLES.parent}, "holds no .toml file"),
    ],
)
def test_what_is_not_there(options, says):
    with pytest.raises(ValueError, match=says):
        load(**options)


def test_a_module_may_import_its_rules_from_its_package(tmp_path, monkeypatch):
    (package := tmp_path / "acme_rules").mkdir()
    (package / "__init__.py").touch()
    (package / "tools.py").write_bytes(EXAMPLES.read_bytes())
    (package / "chosen.py").write_text("from .tools import risky_tool_pair")
    monkeypatch.syspath_prepend(tmp_path)
    assert added(load(["acme_rules.chosen"])) == {"risky_tool_pair"}
    assert added(load(["acme_rules.chosen", "acme_rules.tools", package / "tools.py"])) == added(load([EXAMPLES]))


def test_a_plugin_may_define_a_dataclass_and_call_its_own_rule(plugin):
    path = plugin("""
        import dataclasses

        @dataclasses.dataclass
        class Limit:
            most: "int" = 1

        @turngate.rule()
        def mine(request):
            return []

        assert mine(None) == []
    """)
    assert added(load(path)) == {"mine"}


def test_another_process_gets_the_text_that_was_read_and_a_new_load_gets_the_new_text(plugin):
    path = plugin("@turngate.rule()\ndef old(request): pass")
    checker = Checker(catalogue=load([path]))
    path.write_text(path.read_text().replace("old", "new"))
    assert added(load([path])) == {"new"}
    assert pickle.loads(pickle.dumps(checker)).catalogue is checker.catalogue


def test_settings_may_name_what_plugins_and_providers_add(tmp_path):
    (tmp_path / "acme.toml").touch()
    named = {"profile": "acme", "rules": {"risky_tool_pair": "warn"}}
    flags = {**named, "upstreams": {"a": {"url": "mock", **named}}, "clients": {"*": {"rules": named["rules"]}}}
    settings, _ = loading.load(flags, {"TURNGATE_PLUGINS": str(EXAMPLES), "TURNGATE_PROVIDERS": str(tmp_path)}, None)
    assert pickle.loads(pickle.dumps(settings)).catalogue is settings.catalogue
    with pytest.raises(SettingsError, match='unknown rule "risky_tool_pair"'):
        loading.load(flags, {"TURNGATE_PROVIDERS": str(tmp_path)}, None)


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("openai", 'hosts = ["llm.acme.example"]', "extends: openai is a built-in profile"),
        ("acme", '[families]\nsmall = ["acme-*", "Acme-Mini*"]', 'families.small: no model fits "Acme-Mini'),
        ("acme", '[families]\nsmall = ["acme/mini"]', "families.small: no model fits"),
        ("acme", '[families]\nsmall = ["mini:8b"]', "families.small: no model fits"),
    ],
)
def test_a_provider_file_that_would_silently_turn_rules_off(tmp_path, name, text, says):
    (tmp_path / f"{name}.toml").write_text(text)
    with pytest.raises(ValueError, match=says):
        load(providers=tmp_path)
