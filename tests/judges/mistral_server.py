"""mistral-common in serving mode, behind HTTP: `python mistral_server.py TOKENIZER PORT`.

The library knows few of the hosted API's options, so it judges only the messages, the tools and the tool choice.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import ValidationMode
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

tokenizer = MistralTokenizer.from_file(MistralTokenizer._data_path() / sys.argv[1], mode=ValidationMode.serving)
REPLY = {"choices": [{"index": 0, "message": {"role": "assistant", "content": "Fine"}, "finish_reason": "stop"}]}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {})

    def do_POST(self):
        try:
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            judged = {key: body[key] for key in ("model", "messages", "tools", "tool_choice") if body.get(key)}
            tokenizer.encode_chat_completion(ChatCompletionRequest.from_openai(**{"messages": [], **judged}))
        except Exception as error:  # noqa: BLE001 - The library refuses with exceptions of many kinds.
            self.answer(400, {"object": "error", "message": str(error), "type": type(error).__name__})
        else:
            self.answer(200, REPLY)

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(content := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(content)


HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
