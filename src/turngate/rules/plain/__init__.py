"""Defines the plain steps, which `rescue` tries when a provider refuses a request and no rule says why.

Each is made of parts. Some are the fixes of ordinary rules, borrowed by id. An API adds its own in its `plain.py`.
The steps stand in the order of what they lose, the least first.
"""

from turngate.apis.chat.examples import chat, round_trip, tool
from turngate.model.examples import ASK, say, text
from turngate.model.rule import Borrowed, Example, Rule, Topic, Way
from turngate.rules.plain import history, media, options, schemas, spelling

_EVIDENCE = "Real servers, which `scripts/judges` runs."
_PICTURE = {"type": "image_url", "image_url": {"url": "https://example.com/sky.png"}}


def _step(name: str, explanation: str, remedy: str, bad: Example, good: Example, *ways: Way) -> Rule:
    return Rule(
        id=name,
        topic=Topic.PLAIN,
        explanation=explanation,
        remedy=remedy,
        bad=bad,
        good=good,
        evidence=_EVIDENCE,
        ways=ways,
    )


plain_spelling = _step(
    "plain_spelling",
    "Writes the same content in its plainest spelling: strings for text, explicit types, short call ids, valid "
    "Unicode, no empty or foreign fields in the history, no options that ask for nothing, and all tools in `tools`. "
    "It loses nothing.",
    "Send this provider the plain spelling. The findings of the record say which parts were rewritten.",
    chat(say("user", [text("Is it raining?")])),
    chat(say("user", "Is it raining?")),
    Way("spelling", (*spelling.REWRITES, options.idle_option)),
    Way("old limit name", [options.new_limit_name], rare=True),
    Way("new limit name", rare=True),
    Way("full spelling", rare=True),
    Way("reasoning field", rare=True),
    Way("JSON results", rare=True),
)

plain_order = _step(
    "plain_order",
    "Puts the turns in the order that strict chat templates want: system text only at the start, a user first, "
    "neighbours of one role merged, and one call in each turn. A short bridging turn is added only where merging "
    "cannot do. It loses nothing.",
    "Send this provider one system message, and then turns that alternate.",
    chat(ASK, ASK),
    chat(ASK),
    Way(
        "order",
        [
            Borrowed("assistant_speaks_first", {"with_text": True}),
            Borrowed("user_turn_missing"),
            Borrowed("roles_not_alternating"),
            Borrowed("user_after_result"),
            Borrowed("parallel_calls_unsupported"),
        ],
    ),
    Way("user last", [Borrowed("trailing_assistant", {"refuses": "text"})], lossy=True, rare=True),
    Way("text apart", [Borrowed("text_beside_calls")], rare=True),
)

plain_options = _step(
    "plain_options",
    "Leaves out the options that only tune the reply (sampling, effort, `include` and cache hints), and lowers a very "
    "high output limit. As a last resort, it leaves out those that say who is calling, such as `user`. It never "
    "touches an option that restricts, or one that turngate does not know.",
    "Leave these options out for this model.",
    chat(reasoning_effort="high"),
    chat(),
    Way("options", options.REWRITES, lossy=True, for_model=True),
    Way("small limit", [options.small_limit], lossy=True, rare=True, for_model=True),
    Way("labels", [options.label], lossy=True, rare=True, for_model=True),
)

plain_history = _step(
    "plain_history",
    "Leaves earlier reasoning out, tells steps that a provider ran in words, and writes other kinds of past call as "
    "function calls.",
    "When a conversation moves to another model, leave out what only the earlier one can read.",
    chat(ASK, say("assistant", "Yes.", reasoning_content="Clouds."), ASK),
    chat(ASK, say("assistant", "Yes."), ASK),
    Way("history", history.REWRITES, lossy=True),
    Way("past tools", [Borrowed("tool_history_without_tools")], lossy=True, rare=True),
    Way("signatures", lossy=True, rare=True),
)

plain_schemas = _step(
    "plain_schemas",
    "Writes each tool's schema in the subset of JSON Schema that all servers read, and tells the model the constraints "
    "that this drops in the description. The provider then no longer enforces them.",
    "Give this provider simpler schemas, and validate the arguments yourself.",
    chat(
        *round_trip(), tools=[tool(parameters={"type": "object", "properties": {"city": {"type": ["string", "null"]}}})]
    ),
    chat(*round_trip(), tools=[tool()]),
    Way("schemas", [schemas.rich_schema], lossy=True),
)

plain_media = _step(
    "plain_media",
    "Moves images and files out of tool results into a user message, which loses nothing. If that does not help, puts "
    "a note in their place: first for those that are new since the last accepted request, then for the older half, "
    "and then for all.",
    "Send this model media only where it takes them, or not at all.",
    chat(say("user", [text("Is it raining?"), _PICTURE])),
    chat(),
    Way("media moved", [media.media_in_result, media.left_as_parts]),
    Way("media", [media.any_media], lossy=True, by_halves=True),
)
