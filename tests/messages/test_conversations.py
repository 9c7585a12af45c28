import json

import pytest

from evh.importers.conversations import split_conversation
from evh.messages import Tool, read_conversation

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
FIND = {"name": "find", "description": "Finds.", "parameters": SCHEMA}
ARGUMENTS = {"id": 1}
ASKED = {"role": "user", "content": "Where?"}
CALL = json.dumps({"name": "find", "arguments": ARGUMENTS})

REQUESTS = {
    "OpenAI chat": {
        "model": "small",
        "tools": [{"type": "function", "function": FIND}],
        "messages": [
            {"role": "developer", "content": "Be brief."},
            ASKED,
            {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": '{"id":1}'}}]},
            {"role": "tool", "tool_call_id": "c", "content": "Paris"},
        ],
    },
    "OpenAI Responses": {
        "instructions": "Be brief.",
        "tools": [{"type": "function", **FIND}, {"type": "web_search"}],
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Where?"}]},
            {"type": "function_call", "id": "item", "call_id": "c", "name": "find", "arguments": '{"id":1}'},
            {"type": "function_call_output", "call_id": "c", "output": "Paris"},
        ],
    },
    "Anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "tools": [{"name": "find", "description": "Finds.", "input_schema": SCHEMA}],
        "messages": [
            ASKED,
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "find", "input": ARGUMENTS}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Paris"}]},
        ],
    },
    "Gemini": {
        "config": {"system_instruction": "Be brief.", "tools": [{"function_declarations": [FIND]}]},
        "contents": [
            {"parts": [{"text": "Where?"}]},
            {"role": "model", "parts": [{"functionCall": {"name": "find", "args": ARGUMENTS}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": "Paris"}}]},
        ],
    },
    "Bedrock": {
        "system": [{"text": "Be brief."}, {"cachePoint": {"type": "default"}}],
        "toolConfig": {
            "tools": [{"toolSpec": {"name": "find", "description": "Finds.", "inputSchema": {"json": SCHEMA}}}]
        },
        "messages": [
            {"role": "user", "content": [{"text": "Where?"}]},
            {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "find", "input": ARGUMENTS}}]},
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "Paris"}]}}]},
        ],
    },
    "Vercel AI": {
        "system": "Be brief.",
        "tools": [{"name": "find", "description": "Finds.", "inputSchema": SCHEMA}],
        "messages": [
            ASKED,
            {"role": "assistant", "content": [{"type": "tool-call", "toolName": "find", "input": ARGUMENTS}]},
            {"role": "tool", "content": [{"type": "tool-result", "output": {"type": "text", "value": "Paris"}}]},
        ],
    },
    "ShareGPT": {
        "system": "Be brief.",
        "tools": json.dumps([FIND]),
        "conversations": [
            {"from": "human", "value": "Where?"},
            {"from": "function_call", "value": CALL},
            {"from": "observation", "value": "Paris"},
        ],
    },
    "tags": {
        "tools": [FIND],
        "conversations": [
            {"from": "system", "value": "Be brief."},
            {"from": "human", "value": "Where?"},
            {"from": "gpt", "value": f"<tool_call>\n{CALL}\n</tool_call>"},
            {"from": "tool", "value": "<tool_response>\nParis\n</tool_response>"},
        ],
    },
}


def outline(turns):
    return [(turn.role, turn.text, [(call.name, call.arguments) for call in turn.calls]) for turn in turns]


@pytest.mark.parametrize("shape", REQUESTS)
def test_every_shape_of_request_gives_the_same_conversation_and_reads_back_when_stored(shape):
    conversation = read_conversation(REQUESTS[shape])
    assert outline(conversation.turns) == [
        ("system", "Be brief.", []),
        ("user", "Where?", []),
        ("assistant", "", [("find", ARGUMENTS)]),
        ("tool", "Paris", []),
    ]
    assert (conversation.tools, conversation.details) == ((Tool("find", "Finds.", SCHEMA),), {})
    stored = [turn.as_json() for turn in conversation.turns]
    assert [turn.as_json() for turn in read_conversation(stored).turns] == stored


URL, BYTES, DATA_URL = "https://a.example/b.jpg", "/9j/4A+A", "data:image/jpeg;base64,/9j/4A+A"


@pytest.mark.parametrize(
    ("part", "address"),
    [
        ({"type": "image_url", "image_url": {"url": URL}}, URL),
        ({"type": "input_image", "image_url": DATA_URL}, DATA_URL),
        ({"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": BYTES}}, DATA_URL),
        ({"type": "image", "source": {"type": "url", "url": URL}}, URL),
        ({"inline_data": {"mime_type": "image/jpeg", "data": "_9j_4A-A"}}, DATA_URL),
        ({"fileData": {"mimeType": "image/jpeg", "fileUri": URL}}, URL),
        ({"image": {"format": "jpeg", "source": {"bytes": BYTES}}}, DATA_URL),
        ({"type": "blob", "modality": "image", "mime_type": "image/jpeg", "content": BYTES}, DATA_URL),
        ({"type": "image", "image": {"image": {"url": URL}}}, URL),
        ({"type": "image", "base64": BYTES, "mime_type": "image/jpeg"}, DATA_URL),
        ({"type": "image", "image": BYTES}, DATA_URL),
        ({"type": "file", "mediaType": "image/jpeg", "url": URL}, URL),
        ({"inlineData": {"mimeType": "application/pdf", "data": BYTES}}, None),
        ({"type": "uri", "modality": "audio", "uri": URL}, None),
        ({"type": "input_image", "file_id": "file-1"}, None),
    ],
)
def test_an_image_in_any_shape_has_an_address_and_no_part_is_lost(part, address):
    written = {"role": "user", "content": [{"type": "text", "text": "See"}, part]}
    (turn,) = read_conversation([written]).turns
    assert (turn.text, turn.images, turn.as_json()) == ("See", [address] if address else [], written)


def test_an_image_that_a_tool_returned_is_kept():
    image = {"type": "image", "source": {"type": "url", "url": URL}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [image]}
    (turn,) = read_conversation([{"role": "user", "content": [result]}]).turns
    assert (turn.role, turn.call_id, turn.images) == ("tool", "c", [URL])


def test_a_hosted_tools_work_is_a_call_and_no_part_of_the_text():
    content = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "x"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
        {"type": "text", "text": "Found."},
    ]
    turns = read_conversation([{"role": "assistant", "content": content}]).turns
    assert outline(turns) == [("assistant", "Found.", [("web_search", {"query": "x"})])]
    assert read_conversation([turns[0].as_json()]).turns == turns


def test_calls_that_share_an_id_are_all_kept():
    calls = [{"id": "0", "function": {"name": "find", "arguments": json.dumps({"id": id})}} for id in (1, 2)]
    assert len(read_conversation([{"role": "assistant", "tool_calls": calls}]).turns[0].calls) == 2


def test_keys_that_no_request_has_are_the_applications_own():
    assert read_conversation({"messages": [ASKED], "model": "small", "plan": "gold"}).details == {"plan": "gold"}
    assert read_conversation({"input": "Where?", "instructions": "Be brief.", "plan": "gold"}) is None
    assert read_conversation({"input": "Where?"}) is None


@pytest.mark.parametrize("write", [list, json.dumps, repr, lambda turns: json.dumps(json.dumps(turns))])
def test_a_sharegpt_cell_is_split_however_it_was_saved(write):
    turns = [{"from": "human", "value": "2+2?"}, {"from": "gpt", "value": "4"}]
    assert split_conversation(write(turns)) == (turns[:1], {"output": "4"})


def test_a_list_of_texts_is_the_users_turns():
    assert split_conversation(["Where?", "Why?"]) == ([ASKED, {"role": "user", "content": "Why?"}], {})


def test_real_conversations_keep_every_call_and_every_results_link(public_data):
    rows = [json.loads(line) for line in (public_data / "tau-bench/airline-even.jsonl").open()]
    assert len(rows) == 100
    for row in rows:
        turns = read_conversation(row["traj"]).turns
        written = [call["function"] for message in row["traj"] for call in message.get("tool_calls") or ()]
        read = [(call.name, call.arguments) for turn in turns for call in turn.calls]
        assert read == [(each["name"], json.loads(each["arguments"])) for each in written]
        assert [turn.call_id for turn in turns] == [message.get("tool_call_id", "") for message in row["traj"]]
