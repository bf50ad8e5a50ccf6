"""A stand-in for an agent, for `turngate run`. It sends a request from this folder, and prints the answer."""

import json
import os
import sys
from pathlib import Path

import httpx

body = json.loads(Path(__file__).with_name(f"{sys.argv[1]}.json").read_bytes())
if body["model"].startswith("claude"):
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
else:
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"

response = httpx.post(url, json=body, trust_env=False)
match response.json():
    case {"error": {"message": answer}} | {"content": [{"text": answer}]}:
        print(response.status_code, answer)
    case reply:
        print(response.status_code, reply)
