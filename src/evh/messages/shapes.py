"""The table of shapes: what each source calls a role, a part, a call and a request.

Sources borrow each other's words and files mix them, so the readers use all rows at once and never guess the source.
To support another, add its row here, and its envelope to `replies.ENVELOPES`.
"""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

Kind = Literal[
    "text", "refusal", "image", "attachment", "reasoning", "call", "hosted_call", "result", "call_and_result", "marker"
]


class Request(NamedTuple):
    """An object that holds a conversation."""

    turns: str  # the key of its turns
    settings: str = ""  # its other keys, with spaces between them
    text_beside: str | None = None  # With this key present, a text in place of the turns is the user's one turn.


class Shape(NamedTuple):
    """One source's words. Each text is a list of words, with spaces between them."""

    name: str
    roles: Mapping[str, str] = {}  # its word for a role, and ours
    typed_parts: Mapping[Kind, str] = {}  # the values of a part's `type`
    keyed_parts: Mapping[Kind, str] = {}  # for a part without a type, the key that holds it
    call_lists: str = ""  # a turn's keys that hold calls
    call_names: str = ""  # a call's keys for the tool's name,
    call_arguments: str = ""  # its arguments,
    call_ids: str = ""  # and its id
    reasoning: str = ""  # a turn's keys that hold reasoning
    notes: str = ""  # a turn's keys that the SDK adds, which are dropped
    instructions: str = ""  # a request's keys that hold the system prompt
    requests: tuple[Request, ...] = ()


SHAPES = (
    Shape(
        "OpenAI chat, and the servers that copy it",
        roles={"developer": "system", "function": "tool"},
        typed_parts={"text": "text", "refusal": "refusal", "image": "image_url", "attachment": "input_audio file"},
        call_lists="tool_calls function_call",
        call_names="name",
        call_arguments="arguments",
        call_ids="tool_call_id",
        reasoning="reasoning reasoning_content reasoning_details thinking thinking_blocks",
        notes="type id index status finish_reason extra_content thought_signature provider_specific_fields",
        requests=(
            Request(
                "messages",
                "functions response_format max_tokens max_completion_tokens stop seed n stream_options "
                "reasoning_effort frequency_penalty presence_penalty logprobs top_logprobs usage",
            ),
        ),
    ),
    Shape(
        "OpenAI Responses",
        typed_parts={
            "text": "input_text output_text",
            "image": "input_image",
            "attachment": "input_file mcp_list_tools",
            "reasoning": "reasoning",
            "call": "function_call custom_tool_call mcp_approval_request",
            "hosted_call": "mcp_call web_search_call file_search_call code_interpreter_call image_generation_call "
            "computer_call shell_call local_shell_call apply_patch_call tool_search_call",
            "result": "function_call_output custom_tool_call_output",
        },
        call_arguments="input",
        call_ids="call_id",
        notes="phase",
        instructions="instructions",
        requests=(
            Request(
                "input",
                "include reasoning text store truncation max_output_tokens previous_response_id",
                text_beside="instructions",
            ),
        ),
    ),
    Shape(
        "Anthropic",
        typed_parts={
            "image": "image",
            "attachment": "document search_result container_upload web_search_tool_result web_fetch_tool_result "
            "code_execution_tool_result bash_code_execution_tool_result text_editor_code_execution_tool_result "
            "tool_search_tool_result mcp_tool_result",
            "reasoning": "thinking redacted_thinking",
            "call": "tool_use",
            "hosted_call": "server_tool_use mcp_tool_use",
            "result": "tool_result",
        },
        call_ids="tool_use_id",
        notes="model usage stop_reason stop_sequence stop_details container cache_control",
        instructions="system",
        requests=(Request("messages", "thinking top_k stop_sequences output_config cache_control anthropic_version"),),
    ),
    Shape(
        "Gemini, Vertex and Google's ADK",
        roles={"model": "assistant"},
        keyed_parts={
            "image": "inlineData inline_data fileData file_data",
            "attachment": "executableCode executable_code codeExecutionResult code_execution_result",
            "call": "functionCall function_call",
            "result": "functionResponse function_response",
        },
        call_arguments="args",
        instructions="systemInstruction system_instruction",
        requests=(
            Request(
                "contents",
                "config generationConfig generation_config safetySettings safety_settings "
                "toolConfig tool_config labels",
                text_beside="model",
            ),
            Request("new_message", "user_id session_id invocation_id state_delta run_config"),
        ),
    ),
    Shape(
        "Bedrock and Strands",
        keyed_parts={
            "image": "image",
            "attachment": "document video",
            "reasoning": "reasoningContent",
            "call": "toolUse",
            "result": "toolResult",
            "marker": "cachePoint",
        },
        call_ids="toolUseId",
        requests=(Request("messages", "modelId toolConfig inferenceConfig additionalModelRequestFields"),),
    ),
    Shape(
        "OpenTelemetry GenAI",
        typed_parts={
            "image": "uri blob",
            "attachment": "server_tool_call_response",
            "call": "tool_call",
            "hosted_call": "server_tool_call",
            "result": "tool_call_response",
        },
        instructions="system_instructions",
    ),
    Shape(
        "LangChain, in Python and JS",
        roles={"human": "user", "ai": "assistant"},
        typed_parts={"attachment": "audio video server_tool_result", "call": "invalid_tool_call"},
        call_lists="invalid_tool_calls",
        call_names="tool",
        call_arguments="tool_input toolInput",
        notes="additional_kwargs response_metadata usage_metadata example tool_call_chunks chunk_position "
        "lc_serializable lc_kwargs lc_namespace",
    ),
    Shape(
        "Vercel AI",
        typed_parts={
            "attachment": "source source-url source-document",
            "call": "tool-call",
            "result": "tool-result",
            "call_and_result": "dynamic-tool tool-invocation",  # and `tool-NAME`
            "marker": "step-start",
        },
        call_lists="toolCalls toolInvocations",
        call_names="toolName",
        call_ids="toolCallId",
        notes="providerOptions providerMetadata",
        requests=(Request("prompt"),),
    ),
    Shape(
        "ShareGPT",
        roles={
            **dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "function_call", "function-call"), "assistant"),
            **dict.fromkeys(("observation", "function_response", "function-response"), "tool"),
        },
        requests=(Request("conversations"), Request("conversation")),
    ),
    Shape("Inspect AI", call_names="function", notes="internal"),
    Shape("Agno", requests=(Request("message", "run_response run_messages session_id", text_beside="run_response"),)),
    Shape(
        "Other evaluation tools",
        call_lists="tools_called",
        call_names="tool_name function_name",
        call_arguments="parameters kwargs input_parameters params tool_args",
    ),
)


def _words(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(word for text in texts for word in text.split()))


def _kinds(tables: Iterable[Mapping[Kind, str]]) -> dict[str, Kind]:
    return {word: kind for table in tables for kind, text in table.items() for word in text.split()}


def _request_keys(turns_key: str) -> frozenset[str]:
    settings = _words(request.settings for request in REQUESTS if request.turns == turns_key)
    return frozenset((turns_key, *settings, *_SHARED_SETTINGS, *INSTRUCTION_KEYS))


_SHARED_SETTINGS = ("model", "tools", "tool_choice", "parallel_tool_calls", "stream", "temperature", "top_p")

STANDARD_ROLES = ("system", "user", "assistant", "tool")
ROLES = {role: role for role in STANDARD_ROLES} | {word: role for shape in SHAPES for word, role in shape.roles.items()}
TYPED_PARTS = _kinds(shape.typed_parts for shape in SHAPES)
KEYED_PARTS = _kinds(shape.keyed_parts for shape in SHAPES)
CALL_LIST_KEYS = _words(shape.call_lists for shape in SHAPES)
NAME_KEYS = _words(shape.call_names for shape in SHAPES)
ARGUMENT_KEYS = _words(shape.call_arguments for shape in SHAPES)
ID_KEYS = (*_words(shape.call_ids for shape in SHAPES), "id")  # last, since an item may have both
REASONING_KEYS = _words(shape.reasoning for shape in SHAPES)
NOTE_KEYS = _words(shape.notes for shape in SHAPES)
INSTRUCTION_KEYS = tuple(sorted(_words(shape.instructions for shape in SHAPES), key=len))
REQUESTS = tuple(request for shape in SHAPES for request in shape.requests)
REQUEST_KEYS = {request.turns: _request_keys(request.turns) for request in REQUESTS}
