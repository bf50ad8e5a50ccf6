import json

import litellm
from common import BASE_URL, QUESTION, STREAM, get_weather

schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
options = {"tools": [{"type": "function", "function": {"name": "get_weather", "parameters": schema}}], "stream": STREAM}
messages = [{"role": "user", "content": QUESTION}]
for _ in range(2):
    reply = litellm.completion("openai/gpt-4o", messages, api_base=BASE_URL, **options)
    message = (litellm.stream_chunk_builder(list(reply)) if STREAM else reply).choices[0].message
    messages.append(message)
    for call in message.tool_calls or ():
        result = get_weather(**json.loads(call.function.arguments))
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
print(message.content)
