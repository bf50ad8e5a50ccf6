import asyncio

from common import API, BASE_URL, QUESTION, STREAM, get_weather
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

if API == "chat":
    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=BASE_URL))
elif API == "responses":
    model = OpenAIResponsesModel("gpt-4o", provider=OpenAIProvider(base_url=BASE_URL))
else:
    model = AnthropicModel("claude-sonnet-4-6", provider=AnthropicProvider(base_url=BASE_URL.removesuffix("/v1")))


async def main():
    agent = Agent(model, tools=[get_weather], model_settings={"max_tokens": 1024})
    if STREAM:
        async with agent.run_stream(QUESTION) as run:
            print(await run.get_output())
    else:
        print((await agent.run(QUESTION)).output)


asyncio.run(main())
