"""The vendored libraries are the files that their VERSION notes name."""

import hashlib
from pathlib import Path

import pytest

import turngate.admin

VENDOR = Path(turngate.admin.__file__).with_name("static") / "vendor"


@pytest.mark.parametrize("library", ["htm", "preact"])
def test_a_library_is_unchanged_and_has_its_licence(library):
    folder = VENDOR / library
    noted = (folder / "VERSION").read_text().splitlines()[2:]
    assert noted == [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}" for path in sorted(folder.glob("*.js"))
    ]
    assert "License" in (folder / "LICENSE").read_text()
