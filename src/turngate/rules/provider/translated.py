"""The rules that a refusal's words confirm on every API, also on one for which no provider lists them.

A gateway that translates passes one API's faults on to a provider of another, and an older model refuses what its
successors take. These rules read and edit a request only through its API's interface, so they fit any.
"""

from turngate.rules.provider import calls, content, images, order, schemas, tools

ON_ANY_API = frozenset(
    (
        tools.tool_name_too_long,
        tools.too_many_tools,
        tools.duplicate_tool_name,
        calls.tool_call_id_too_long,
        calls.tool_call_id_pattern,
        calls.tool_call_id_nine_alnum,
        order.assistant_speaks_first,
        order.user_turn_missing,
        order.roles_not_alternating,
        order.user_after_result,
        order.trailing_assistant,
        order.role_unsupported,
        content.empty_text_block,
        content.empty_message_content,
        content.lone_surrogate,
        images.image_type_mismatch,
        images.image_too_large,
        schemas.schema_array_missing_items,
        schemas.schema_root_missing_properties,
        schemas.schema_root_not_object,
        schemas.schema_root_combinator,
        schemas.schema_invalid,
        schemas.schema_type_beside_anyof,
        schemas.schema_dialect,
    )
)
