import json

import pytest

from tests.support.diagnose import BARE


@pytest.fixture
def provider(upstream, monkeypatch):
    """This upstream gives a bare 400 if `refuses` says so of a body. At first that is any body with U+001B."""
    for name in ("GEMINI_API_KEY", "GOOGLE_API_KEY", "BEDROCK_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)

    def behave(call):
        is_refused = upstream.refuses(json.loads(call.body))
        call.reply(*((BARE.encode(), 400) if is_refused else ()))

    upstream.behave, upstream.refuses = behave, lambda body: "\\u001b" in json.dumps(body)
    return upstream
