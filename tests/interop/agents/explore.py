"""Explores one framework's agent: `python explore.py BASE_URL API stream|plain FRAMEWORK`. It prints what it finds.

Each agent keeps its history in the way that its framework offers, and the user goes on after a turn that failed.
"""

import asyncio
import contextlib
import json
import logging
import sys
import urllib.request
import warnings

from common import API, BASE_URL, STREAM

ROOT = BASE_URL.removesuffix("/v1")
CLAUDE, GPT = "claude-sonnet-4-6", "gpt-5"


def get_weather(city: str) -> str:
    """Tell the weather in a city."""
    return f"It is raining in {city}."


async def drain(events):
    async for _ in events:
        pass


def langchain():
    from langchain.agents import create_agent
    from langgraph.checkpoint.memory import InMemorySaver

    if API == "messages":
        from langchain_anthropic import ChatAnthropic

        model = ChatAnthropic(model=CLAUDE, base_url=ROOT, thinking={"type": "adaptive"})
    else:
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model=GPT, base_url=BASE_URL, use_responses_api=API == "responses")

    def conversation():
        agent = create_agent(model, [get_weather], checkpointer=InMemorySaver())

        async def turn(text):
            asked = ({"messages": [("user", text)]}, {"configurable": {"thread_id": "1"}})
            await (drain(agent.astream(*asked, stream_mode="messages")) if STREAM else agent.ainvoke(*asked))

        return turn

    return conversation


def pydantic_ai():
    from pydantic_ai import Agent

    if API == "messages":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        settings = {"max_tokens": 1024, "anthropic_thinking": {"type": "adaptive"}}
        model = AnthropicModel(CLAUDE, provider=AnthropicProvider(base_url=ROOT), settings=settings)
    else:
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        kind = OpenAIChatModel if API == "chat" else OpenAIResponsesModel
        model = kind(GPT, provider=OpenAIProvider(base_url=BASE_URL))
    agent = Agent(model, tools=[get_weather])

    def conversation():
        history = []

        async def turn(text):
            handler = (lambda _, events: drain(events)) if STREAM else None
            history[:] = (await agent.run(text, message_history=history, event_stream_handler=handler)).all_messages()

        return turn

    return conversation


def openai_agents():
    import agents
    from openai import AsyncOpenAI

    agents.set_tracing_disabled(True)
    agents.set_default_openai_api("chat_completions" if API == "chat" else "responses")
    agents.set_default_openai_client(AsyncOpenAI(base_url=BASE_URL), use_for_tracing=False)
    agent = agents.Agent(name="forecaster", model=GPT, tools=[agents.function_tool(get_weather)])

    def conversation():
        session = agents.SQLiteSession("1")

        async def turn(text):
            if STREAM:
                await drain(agents.Runner.run_streamed(agent, text, session=session).stream_events())
            else:
                await agents.Runner.run(agent, text, session=session)

        return turn

    return conversation


def agent_framework():
    from agent_framework import Agent
    from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient

    client = (OpenAIChatClient if API == "responses" else OpenAIChatCompletionClient)(model=GPT, base_url=BASE_URL)
    # Without this, Responses would keep the history, and the mock would see none of it.
    agent = Agent(client, tools=[get_weather], default_options={"store": False})

    def conversation():
        session = agent.create_session()

        async def turn(text):
            await (drain(agent.run(text, session=session, stream=True)) if STREAM else agent.run(text, session=session))

        return turn

    return conversation


def litellm():
    import litellm

    litellm.suppress_debug_info = True
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "get_weather", "parameters": schema}}]

    def conversation():
        messages = []

        async def turn(text):
            messages.append({"role": "user", "content": text})
            while messages[-1]["role"] != "assistant":
                reply = litellm.completion(f"openai/{GPT}", messages, api_base=BASE_URL, tools=tools, stream=STREAM)
                message = (litellm.stream_chunk_builder(list(reply)) if STREAM else reply).choices[0].message
                calls = message.tool_calls or ()
                messages.extend([message, *({"role": "tool", "tool_call_id": c.id, "content": "rain"} for c in calls)])

        return turn

    return conversation


def control(route, body):
    with urllib.request.urlopen(f"{BASE_URL}/mock/{route}", json.dumps(body).encode()) as reply:
        return json.load(reply)


async def main(conversation):
    turn = conversation()
    await turn("Rain?")  # With ordinary replies, nothing may raise.
    await turn("And now?")
    state = control("explore", {"runs": 25})
    while state["again"]:
        turn = conversation()
        for text in ("Rain?", "And now?", "And tomorrow?"):
            with contextlib.suppress(Exception):
                await turn(text)
        state = control("next", {})
    print(state["failure"] or "nothing")


logging.disable()
warnings.simplefilter("ignore")
asyncio.run(main(globals()[sys.argv[4]]()))
