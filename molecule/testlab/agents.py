"""What a coding agent's client asks of a model."""

import json

import anthropic
import openai

# A small model is made to call it, and has only one value to choose from.
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": ["Oslo"]}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOL = {"name": "get_weather", "description": "The weather in a city."}
EXAMPLE = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
MESSAGES = [
    {"role": "user", "content": "Weather in Oslo?"},
    {"role": "assistant", "content": EXAMPLE},
    {"role": "user", "content": "Weather in Oslo?"},
]


def assert_both_clients_get_a_call(url: str, key: str, model: str) -> None:
    asked = {"model": model, "messages": MESSAGES, "max_tokens": 64, "extra_body": {"temperature": 0}}
    chat = openai.OpenAI(base_url=f"{url}/v1", api_key=key).chat.completions
    tools = [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}]
    assert chat.create(**{**asked, "max_tokens": 1}, tools=tools).choices
    message = chat.create(**asked, tools=tools, tool_choice="required").choices[0].message
    call = (message.tool_calls or [None])[0]
    assert call and (call.function.name, json.loads(call.function.arguments)) == ("get_weather", {"city": "Oslo"}), (
        message
    )

    messages = anthropic.Anthropic(base_url=url, auth_token=key).messages
    reply = messages.create(**asked, tools=[{**TOOL, "input_schema": SCHEMA}], tool_choice={"type": "any"})
    uses = [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
    assert uses[:1] == [("get_weather", {"city": "Oslo"})], reply
