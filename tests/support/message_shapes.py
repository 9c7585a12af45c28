"""A reply with some text and some calls, written in each shape that evh reads. All of it is synthetic.

Each writer takes the text, and a list of names with their arguments.
"""

import json


def _numbered(calls):
    return [(f"call_{number}", name, arguments) for number, (name, arguments) in enumerate(calls)]


def chat_message(text, calls):
    listed = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for id, name, arguments in _numbered(calls)
    ]
    return {"role": "assistant", "content": text or None, "refusal": None, "tool_calls": listed or None}


def chat_completion(text, calls, finish_reason="stop"):
    choice = {"index": 0, "finish_reason": finish_reason, "message": chat_message(text, calls)}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": "small", "choices": [choice]}


def response(text, calls):
    said = {"type": "output_text", "text": text, "annotations": []}
    items = [
        {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [said]},
    ]
    items += [
        {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
        for id, name, arguments in _numbered(calls)
    ]
    settings = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "status": "completed"}
    return {"id": "r", "object": "response", "created_at": 1, "model": "small", "output": items} | settings


def anthropic_message(text, calls):
    content = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "text", "text": text}]
    content += [{"type": "tool_use", "id": id, "name": name, "input": given} for id, name, given in _numbered(calls)]
    notes = {"id": "m", "type": "message", "model": "small", "usage": {"input_tokens": 1, "output_tokens": 1}}
    return {"role": "assistant", "content": content, "stop_reason": "end_turn"} | notes


def gemini_response(text, calls):
    parts = [{"text": "Hm.", "thought": True}, {"text": text}]
    parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls]
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


def bedrock_response(text, calls):
    content = [{"reasoningContent": {"reasoningText": {"text": "Hm."}}}, {"text": text}]
    content += [{"toolUse": {"toolUseId": id, "name": name, "input": given}} for id, name, given in _numbered(calls)]
    return {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": "end_turn"}


def genai_messages(text, calls):
    parts = [{"type": "text", "content": text}]
    parts += [{"type": "tool_call", "id": id, "name": name, "arguments": given} for id, name, given in _numbered(calls)]
    return [{"role": "assistant", "parts": parts, "finish_reason": "stop"}]


def openinference_message(text, calls):
    message = {"message.role": "assistant", "message.content": text}
    for number, (name, arguments) in enumerate(calls):
        prefix = f"message.tool_calls.{number}.tool_call.function"
        message |= {f"{prefix}.name": name, f"{prefix}.arguments": json.dumps(arguments)}
    return message


def langchain_js_message(text, calls):
    listed = [{"name": name, "args": given, "id": id, "type": "tool_call"} for id, name, given in _numbered(calls)]
    fields = {"content": text, "tool_calls": listed, "invalid_tool_calls": [], "additional_kwargs": {}}
    return {"lc": 1, "type": "constructor", "id": ["langchain_core", "messages", "AIMessage"], "kwargs": fields}


def _vercel_calls(calls):
    return [
        {"type": "tool-call", "toolCallId": id, "toolName": name, "input": given}
        for id, name, given in _numbered(calls)
    ]


def vercel_message(text, calls):
    return {"role": "assistant", "content": [{"type": "text", "text": text}, *_vercel_calls(calls)]}


def vercel_result(text, calls):
    steps = [{"text": "", "toolCalls": _vercel_calls(calls)}, {"text": text, "toolCalls": []}]
    return {"text": text, "toolCalls": [], "finishReason": "stop", "steps": steps}


def vercel_ui_message(text, calls):
    used = [
        {"type": f"tool-{name}", "toolCallId": id, "state": "output-available", "input": given, "output": "ok"}
        for id, name, given in _numbered(calls)
    ]
    return {"id": "m", "role": "assistant", "parts": [{"type": "step-start"}, *used, {"type": "text", "text": text}]}


def sharegpt_turns(text, calls):
    turns = [{"from": "human", "value": "Hi?"}]
    for name, arguments in calls:
        turns.append({"from": "function_call", "value": json.dumps({"name": name, "arguments": arguments})})
        turns.append({"from": "observation", "value": "ok"})
    return [*turns, {"from": "gpt", "value": text}]


def inspect_output(text, calls):
    listed = [
        {"id": id, "function": name, "arguments": given, "type": "function"} for id, name, given in _numbered(calls)
    ]
    content = [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": text}]
    message = {"role": "assistant", "content": content, "source": "generate", "tool_calls": listed}
    return {"model": "small", "choices": [{"message": message, "stop_reason": "stop"}]}


def tagged_text(text, calls):
    tags = [f"<tool_call>\n{json.dumps({'name': name, 'arguments': given})}\n</tool_call>" for name, given in calls]
    return "\n".join([text, *tags])


def openai_batch_line(text, calls):
    result = {"status_code": 200, "request_id": "r", "body": chat_completion(text, calls)}
    return {"id": "batch_req_1", "custom_id": "a", "response": result, "error": None}


def anthropic_batch_line(text, calls):
    return {"custom_id": "a", "result": {"type": "succeeded", "message": anthropic_message(text, calls)}}


REPLIES = {
    "OpenAI message": chat_message,
    "OpenAI completion": chat_completion,
    "OpenAI response": response,
    "OpenAI response's items": lambda text, calls: response(text, calls)["output"],
    "OpenAI batch": openai_batch_line,
    "Anthropic message": anthropic_message,
    "Anthropic content": lambda text, calls: anthropic_message(text, calls)["content"],
    "Anthropic batch": anthropic_batch_line,
    "Gemini": gemini_response,
    "Gemini batch": lambda text, calls: {"key": "a", "response": gemini_response(text, calls)},
    "Bedrock": bedrock_response,
    "Bedrock batch": lambda text, calls: {"recordId": "a", "modelOutput": anthropic_message(text, calls)},
    "GenAI": genai_messages,
    "OpenInference": openinference_message,
    "LangChain JS": langchain_js_message,
    "LangGraph state": lambda text, calls: {"messages": [langchain_js_message(text, calls)]},
    "Vercel message": vercel_message,
    "Vercel result": vercel_result,
    "Vercel UI message": vercel_ui_message,
    "ShareGPT": sharegpt_turns,
    "Inspect AI": inspect_output,
    "Ollama": lambda text, calls: {"model": "small", "message": chat_message(text, calls), "done": True},
    "tags in a message": lambda text, calls: {"role": "assistant", "content": tagged_text(text, calls)},
}

# These hold calls and no reply.
CALL_LISTS = {
    "name and arguments": lambda _, calls: [{"name": name, "arguments": given} for name, given in calls],
    "name as the key": lambda _, calls: [{name: given} for name, given in calls],
    "name as the key of a text": lambda _, calls: [{name: json.dumps(given)} for name, given in calls],
    "kwargs": lambda _, calls: [{"name": name, "kwargs": given} for name, given in calls],
    "input_parameters": lambda _, calls: [{"name": name, "input_parameters": given} for name, given in calls],
    "LangChain's actions": lambda _, calls: [{"tool": name, "tool_input": given, "log": ""} for name, given in calls],
    "under a key": lambda text, calls: {"tool_calls": chat_message(text, calls)["tool_calls"]},
    "printed by Python": lambda _, calls: repr([{"name": name, "args": given} for name, given in calls]),
    "in a code block": lambda _, calls: f"```json\n{json.dumps([{'name': n, 'parameters': a} for n, a in calls])}\n```",
    "tags in a text": tagged_text,
}
