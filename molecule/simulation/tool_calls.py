"""The stand-in's part in a coding agent's task: it calls the agent's shell once, and then repeats what that printed."""

import json

TASK = "Read the note, and write the proof."
COMMAND = "cat note.txt | tee proof.txt"
_ARGUMENTS = {"bash": {"command": COMMAND, "description": "Copy the note"}, "exec_command": {"cmd": COMMAND}}


def events_of(path: str, asked: dict) -> list:
    tools = [tool.get("function", tool).get("name") for tool in asked.get("tools", [])]
    tool = next((name for name in _ARGUMENTS if name in tools), None)
    events = _of_a_response(asked, tool) if path.endswith("/responses") else _of_a_chat(asked, tool)
    return [f"data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode() for event in events]


def _of_a_chat(asked: dict, tool) -> list:
    results = [message["content"] for message in asked["messages"] if message["role"] == "tool"]
    if tool and not results:
        function = {"name": tool, "arguments": json.dumps(_ARGUMENTS[tool])}
        delta = {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}
    else:
        delta = {"content": f"The tool said {results}"}
    ending = {"delta": {}, "finish_reason": "tool_calls" if "tool_calls" in delta else "stop"}
    usage = {"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
    return [{"choices": [{"index": 0, "delta": delta}]}, {"choices": [{"index": 0, **ending}]}, usage, "[DONE]"]


def _of_a_response(asked: dict, tool) -> list:
    results = [item["output"] for item in asked["input"] if item.get("type") == "function_call_output"]
    if tool and not results:
        item = {"type": "function_call", "call_id": "call_1", "name": tool, "arguments": json.dumps(_ARGUMENTS[tool])}
    else:
        content = [{"type": "output_text", "text": f"The tool said {results}"}]
        item = {"type": "message", "role": "assistant", "content": content}
    response = {"id": "resp_1", "usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}}
    return [
        {"type": "response.created", "response": {"id": "resp_1"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]
