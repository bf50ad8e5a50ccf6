from common import API, BASE_URL, QUESTION, STREAM, get_weather
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

if API == "chat":
    model = ChatOpenAI(model="gpt-4o", base_url=BASE_URL)
elif API == "responses":
    model = ChatOpenAI(model="gpt-4o", base_url=BASE_URL, use_responses_api=True)
else:
    model = ChatAnthropic(model="claude-sonnet-4-6", base_url=BASE_URL.removesuffix("/v1"))

agent, question = create_agent(model, [get_weather]), {"messages": [("user", QUESTION)]}
if STREAM:
    chunks = agent.stream(question, stream_mode="messages")
    print("".join(chunk.text for chunk, place in chunks if place["langgraph_node"] == "model"))
else:
    print(agent.invoke(question)["messages"][-1].text)
