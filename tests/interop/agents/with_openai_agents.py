import asyncio

from agents import Agent, Runner, function_tool, set_default_openai_api, set_default_openai_client, set_tracing_disabled
from common import API, BASE_URL, QUESTION, STREAM, get_weather
from openai import AsyncOpenAI

set_tracing_disabled(True)
set_default_openai_api("chat_completions" if API == "chat" else "responses")
set_default_openai_client(AsyncOpenAI(base_url=BASE_URL), use_for_tracing=False)


async def main():
    agent = Agent(name="forecaster", model="gpt-4o", tools=[function_tool(get_weather)])
    if STREAM:
        run = Runner.run_streamed(agent, QUESTION)
        async for _ in run.stream_events():
            pass
    else:
        run = await Runner.run(agent, QUESTION)
    print(run.final_output)


asyncio.run(main())
