"""Follows the advice that `turngate.guard` gives for a LangChain model, and prints what a broken history then meets."""

import asyncio

from common import API, BASE_URL
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI

import turngate

if API == "messages":
    model = ChatAnthropic(model="claude-sonnet-4-6", base_url=BASE_URL.removesuffix("/v1"))
else:
    model = ChatOpenAI(model="gpt-4o", base_url=BASE_URL, use_responses_api=API == "responses")
try:
    turngate.guard(model)
except TypeError as error:
    for line in str(error).splitlines()[1:]:
        exec(line.strip())

broken = [("user", "Is it raining?"), ToolMessage("Yes.", tool_call_id="call_1")]
for send in (model.invoke, lambda sent: list(model.stream(sent)), lambda sent: asyncio.run(model.ainvoke(sent))):
    try:
        send(broken)
    except turngate.RequestRejected as error:
        print(error.report.findings[0].rule)
print(model.invoke("Hello").text)
