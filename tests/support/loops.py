"""A tool loop as an agent would run it with each real SDK. Each returns the number of rounds and the last text."""

import anthropic
import openai

from tests.support.bodies import tool

ASK = {"role": "user", "content": "Is it raining?"}


def client_for(api, url, *, sync=True, **options):
    options = {"api_key": "test", "max_retries": 0, **options}
    if api == "messages":
        return (anthropic.Anthropic if sync else anthropic.AsyncAnthropic)(base_url=url, **options)
    return (openai.OpenAI if sync else openai.AsyncOpenAI)(base_url=f"{url}/v1", **options)


def resource(client, api):
    return client.chat.completions if api == "chat" else getattr(client, api)


def _arguments(api, history):
    transcript = {"input": history} if api == "responses" else {"messages": history}
    return {"model": "m", "tools": [tool(api)], **transcript, **({"max_tokens": 64} if api == "messages" else {})}


_FINAL = {"chat": "get_final_completion", "responses": "get_final_response", "messages": "get_final_message"}


def _continue(api, history, reply):
    """Append the reply and the results of its calls. Returns the text if there was no call."""
    if api == "chat":
        message = reply.choices[0].message
        history.append(message.model_dump(exclude_none=True))
        history += [{"role": "tool", "tool_call_id": call.id, "content": "rain"} for call in message.tool_calls or ()]
        return None if message.tool_calls else message.content
    if api == "responses":
        calls = [item for item in reply.output if item.type == "function_call"]
        history += [item.model_dump(exclude_none=True, warnings=False) for item in reply.output]
        history += [{"type": "function_call_output", "call_id": call.call_id, "output": "rain"} for call in calls]
        return None if calls else reply.output_text
    history.append({"role": "assistant", "content": reply.content})
    results = [
        {"type": "tool_result", "tool_use_id": b.id, "content": "rain"} for b in reply.content if b.type == "tool_use"
    ]
    history += [{"role": "user", "content": results}] * bool(results)
    return None if results else reply.content[0].text


def tool_loop(client, api, stream, questions=2):
    history, requests = [], 0
    for _ in range(questions):
        history.append(ASK)
        text = None
        while text is None:
            if stream:
                with resource(client, api).stream(**_arguments(api, history)) as events:
                    reply = getattr(events, _FINAL[api])()
            else:
                reply = resource(client, api).create(**_arguments(api, history))
            text, requests = _continue(api, history, reply), requests + 1
    return requests, text


async def async_tool_loop(client, api, stream, questions=2):
    history, requests = [], 0
    for _ in range(questions):
        history.append(ASK)
        text = None
        while text is None:
            if stream:
                async with resource(client, api).stream(**_arguments(api, history)) as events:
                    reply = await getattr(events, _FINAL[api])()
            else:
                reply = await resource(client, api).create(**_arguments(api, history))
            text, requests = _continue(api, history, reply), requests + 1
    return requests, text


FINISHED = (4, "The tool results arrived in good order.")
