"""With the API "harness", this is the run that sends its turn twice on agent-framework-core 1.13.0."""

import asyncio

from agent_framework import Agent, create_harness_agent
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient
from common import API, BASE_URL, QUESTION, STREAM, get_weather

if API == "responses":
    client = OpenAIChatClient(model="gpt-4o", base_url=BASE_URL)
else:
    client = OpenAIChatCompletionClient(model="gpt-4o", base_url=BASE_URL)


async def main():
    if API == "harness":
        agent = create_harness_agent(client, tools=[get_weather], disable_web_search=True)
    else:
        agent = Agent(client, tools=[get_weather])
    session = agent.create_session()
    if STREAM:
        stream = agent.run(QUESTION, session=session, stream=True)
        async for _ in stream:
            pass
        print((await stream.get_final_response()).text)
    else:
        print((await agent.run(QUESTION, session=session)).text)


asyncio.run(main())
