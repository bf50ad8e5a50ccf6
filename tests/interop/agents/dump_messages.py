"""Writes one history with an unanswered call, and one without, in each way that LangChain and pydantic-ai have."""

import json
import sys
from pathlib import Path

from langchain_core.load import dumps
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, messages_to_dict
from pydantic_ai import messages as m

folder = Path(sys.argv[1])
sys.path.append(sys.argv[2])
import turngate  # noqa: E402

for name, answered in (("good", 1), ("bad", 0)):
    call = AIMessage("", tool_calls=[{"name": "w", "args": {"at": 1}, "id": "a"}])
    chain = [SystemMessage("Hi"), HumanMessage("Rain?"), call, *[ToolMessage("Yes", tool_call_id="a")] * answered]
    chain.append(HumanMessage("So?"))
    asking = m.ModelRequest([m.UserPromptPart("Rain?")])
    results = [m.ModelRequest([m.ToolReturnPart("w", {"rain": True}, "a")])] * answered
    history = [asking, m.ModelResponse([m.ThinkingPart("Hm"), m.ToolCallPart("w", {"at": 1}, "a")]), *results, asking]
    texts = (
        *(dumps(chain), json.dumps(messages_to_dict(chain)), json.dumps([one.model_dump() for one in chain])),
        *(repr({"messages": chain}), m.ModelMessagesTypeAdapter.dump_json(history).decode(), repr(history)),
    )
    for number, text in enumerate(texts):
        (folder / f"{name}-{number}.txt").write_text(text)
    for objects in (chain, history):
        print(name, *(finding.rule for finding in turngate.check(objects).findings))
