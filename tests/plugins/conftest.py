import itertools
import textwrap
from pathlib import Path

import pytest

from tests.support.bodies import request, tool

EXAMPLES = Path(__file__).parents[2] / "docs/examples/my_rules.py"
REFUSAL = "This server takes at most 3 system messages."


def risky(api="chat"):
    return request(api, tools=[tool(api, "delete_account"), tool(api, "web_fetch")])


def instructed(times=4, spec="u"):
    body = request("chat", spec)
    body["messages"][:0] = ({"role": "system", "content": f"Rule {number}."} for number in range(times))
    return body


@pytest.fixture
def plugin(tmp_path):
    """Write a plugin, whose first line imports turngate, and return its path."""
    numbers = itertools.count()

    def write(source):
        path = tmp_path / f"plugin_{next(numbers)}.py"
        path.write_text("import turngate\n" + textwrap.dedent(source).lstrip("\n"))
        return path

    return write
