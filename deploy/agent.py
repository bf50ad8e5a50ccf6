"""An example agent. It reaches turngate through OPENAI_BASE_URL, and needs no other set-up."""

import openai

client = openai.OpenAI(default_headers={"x-turngate-client": "example-agent"})
ask = {"model": "gpt-4o-mini", "tools": [{"type": "function", "function": {"name": "get_weather"}}]}
messages = [{"role": "user", "content": "Is it raining?"}]

reply = client.chat.completions.create(messages=messages, tool_choice="required", **ask).choices[0].message
messages.append(reply)
try:
    client.chat.completions.create(messages=messages, **ask)  # The bug: the calls have no results yet.
except openai.BadRequestError as error:
    print(error.body["message"])

messages += [{"role": "tool", "tool_call_id": call.id, "content": "rain"} for call in reply.tool_calls]
print(client.chat.completions.create(messages=messages, **ask).choices[0].message.content)
