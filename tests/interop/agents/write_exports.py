"""`python write_exports.py URL FOLDER TRACER` runs valid and broken tool loops, and saves what the tracer recorded.

Every client calls the provider at URL, and every span stays in memory until it is written to FOLDER.
"""

import contextlib
import json
import sys
from pathlib import Path

import anthropic
import openai
from google import genai
from google.protobuf.json_format import MessageToJson
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.load import dumps
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from openai.types.responses import ResponseFunctionToolCall
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

URL, FOLDER, TRACER = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
CLAUDE, IDS, ASK = "claude-sonnet-4-6", ["call_1", "call_2"], {"role": "user", "content": "Is it raining?"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOL, ARGUMENTS = {"name": "get_weather", "description": "Tell the weather.", "parameters": SCHEMA}, {"city": "Oslo"}
CALL = {"name": "get_weather", "arguments": json.dumps(ARGUMENTS)}
REFUSED = (openai.BadRequestError, anthropic.BadRequestError, genai.errors.ClientError)
spans, provider, callbacks = InMemorySpanExporter(), TracerProvider(), []


def get_weather(city: str) -> str:
    """Tell the weather."""
    return "Rain."


# Each loop makes two parallel calls, and sends the results of those in `answered`.
def chat(answered, **more):
    calls = [{"id": one, "type": "function", "function": CALL} for one in IDS]
    results = [{"role": "tool", "tool_call_id": one, "content": "Rain."} for one in answered]
    history = [ASK, {"role": "assistant", "content": None, "tool_calls": calls}, *results]
    openai.OpenAI(base_url=f"{URL}/v1").chat.completions.create(model="gpt-4o", messages=history, **more)


def chat_with_tools(answered):
    chat(answered, tools=[{"type": "function", "function": TOOL}])


def outputs(answered):
    return [{"type": "function_call_output", "call_id": one, "output": "Rain."} for one in answered]


def responses(answered, **more):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAAx"}
    calls = [ResponseFunctionToolCall(type="function_call", id=f"fc_{one}", call_id=one, **CALL) for one in IDS]
    history = [ASK, thought, *calls, *outputs(answered)]
    openai.OpenAI(base_url=f"{URL}/v1").responses.create(model="gpt-5", input=history, **more)


def responses_with_tools(answered):
    responses(answered, instructions="Be brief.", tools=[{"type": "function", **TOOL}])


def responses_continued(answered):
    """The broken one has a result without an id, since nothing shows which calls the provider holds."""
    results = outputs(IDS if answered == IDS else [""])
    openai.OpenAI(base_url=f"{URL}/v1").responses.create(
        model="gpt-5", instructions="Be brief.", input=results, previous_response_id="resp_1"
    )


def messages(answered):
    calls = [anthropic.types.ToolUseBlock(type="tool_use", id=one, name="get_weather", input=ARGUMENTS) for one in IDS]
    results = [{"type": "tool_result", "tool_use_id": one, "content": "Rain."} for one in answered]
    history = [ASK, {"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    anthropic.Anthropic(base_url=URL).messages.create(
        model=CLAUDE,
        max_tokens=99,
        system="Be brief.",
        messages=history,
        tools=[{"name": "get_weather", "input_schema": SCHEMA}],
    )


def gemini(answered):
    part, content = genai.types.Part, genai.types.Content
    calls = [part.from_function_call(name="get_weather", args=ARGUMENTS) for _ in IDS]
    calls[0].thought_signature = b"signed"
    results = [part.from_function_response(name="get_weather", response={"sky": "Rain."}) for _ in answered]
    question = content(role="user", parts=[part(text=ASK["content"])])
    history = [question, content(role="model", parts=calls), content(role="user", parts=results)]
    with genai.Client(api_key="test", http_options={"base_url": URL}) as client:
        client.models.generate_content(
            model="gemini-3-flash-preview", contents=history, config={"system_instruction": "Be brief."}
        )


def langchain_history(answered, content=""):
    calls = [{"id": one, "name": "get_weather", "args": ARGUMENTS} for one in IDS]
    results = [ToolMessage("Rain.", tool_call_id=one, name="get_weather") for one in answered]
    return [SystemMessage("Be brief."), HumanMessage(ASK["content"]), AIMessage(content, tool_calls=calls), *results]


def invoke(model, history):
    model.bind_tools([get_weather]).invoke(history, {"callbacks": callbacks})


def langchain_chat(answered):
    invoke(ChatOpenAI(model="gpt-4o", base_url=f"{URL}/v1"), langchain_history(answered))


def langchain_responses(answered):
    blocks = [{"type": "function_call", "call_id": one, **CALL} for one in IDS]
    invoke(ChatOpenAI(model="gpt-5", base_url=f"{URL}/v1", use_responses_api=True), langchain_history(answered, blocks))


def langchain_messages(answered):
    blocks = [{"type": "tool_use", "id": one, "name": "get_weather", "input": ARGUMENTS} for one in IDS]
    invoke(ChatAnthropic(model=CLAUDE, base_url=URL), langchain_history(answered, blocks))


def langchain_continued(answered):
    model = ChatOpenAI(model="gpt-5", base_url=f"{URL}/v1").bind_tools([get_weather], previous_response_id="resp_1")
    model.invoke(langchain_history(IDS if answered == IDS else [""])[3:], {"callbacks": callbacks})


def agent(answered, **options):
    """A whole run, which also records chains and tools. Returns the graph and its thread."""
    graph = create_agent(
        ChatOpenAI(model="gpt-4o", base_url=f"{URL}/v1"), [get_weather], checkpointer=InMemorySaver(), **options
    )
    thread = {"configurable": {"thread_id": "1"}, "callbacks": callbacks}
    start = [ASK] if answered == IDS else [*langchain_history(answered), HumanMessage("Well?")]
    with contextlib.suppress(*REFUSED):
        graph.invoke({"messages": start}, thread)
    return graph, thread


def observation(span):
    """A span with the fields that Langfuse's API gives it."""
    own = {name.removeprefix("langfuse.observation."): value for name, value in span.attributes.items()}
    ids = {"id": f"{span.context.span_id:x}", "traceId": f"{span.context.trace_id:x}"}
    return {**ids, "type": own["type"].upper(), "model": own.get("model.name"), "input": own.get("input")}


def record(*loops):
    for loop in loops:
        for verdict, answered in (("valid", IDS), ("broken", IDS[:1])):
            with contextlib.suppress(*REFUSED):
                loop(answered)
            provider.force_flush()
            made, name = spans.get_finished_spans(), f"{verdict}-{TRACER}-{loop.__name__}"
            spans.clear()
            (FOLDER / f"{name}-console.json").write_text("\n".join(span.to_json() for span in made))
            (FOLDER / f"{name}-otlp.json").write_text(MessageToJson(encode_spans(made)))
            if TRACER == "langfuse":
                page = {"data": list(map(observation, made)), "meta": {}}
                (FOLDER / f"{name}-page.json").write_text(json.dumps(page))


def save_snapshots():
    for name, answered, options in (
        ("valid-langgraph", IDS, {}),
        ("valid-langgraph-paused", IDS, {"interrupt_before": ["tools"]}),
        ("broken-langgraph", IDS[:1], {}),
    ):
        graph, thread = agent(answered, **options)
        state, history = graph.get_state(thread), list(graph.get_state_history(thread))
        checkpoint = graph.checkpointer.get_tuple({"configurable": thread["configurable"]})
        for kind, value in (("state", state), ("history", history), ("checkpoint", checkpoint)):
            (FOLDER / f"{name}-{kind}.json").write_text(dumps(value))
            (FOLDER / f"{name}-{kind}.txt").write_text(repr(value))


OPENAI = chat, chat_with_tools, responses, responses_with_tools, responses_continued
LANGCHAIN = langchain_chat, langchain_responses, langchain_messages, langchain_continued, agent
if TRACER == "langgraph":
    save_snapshots()
elif TRACER == "langfuse":
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler

    Langfuse(public_key="test", secret_key="test", base_url=URL, tracer_provider=provider, span_exporter=spans)
    callbacks.append(CallbackHandler())
    record(*LANGCHAIN)
    import langfuse.openai  # noqa: F401  The import instruments OpenAI's SDK.

    record(*OPENAI)
else:
    from openinference.instrumentation.anthropic import AnthropicInstrumentor
    from openinference.instrumentation.google_genai import GoogleGenAIInstrumentor
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    provider.add_span_processor(SimpleSpanProcessor(spans))
    for instrumentor, loops in (
        (OpenAIInstrumentor(), OPENAI),
        (AnthropicInstrumentor(), [messages]),
        (GoogleGenAIInstrumentor(), [gemini]),
        (LangChainInstrumentor(), LANGCHAIN),
    ):
        instrumentor.instrument(tracer_provider=provider)
        record(*loops)
        instrumentor.uninstrument()
