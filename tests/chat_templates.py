"""Chat templates in the formats of Qwen2.5 and Qwen3, and in one that no published template has."""

_TEMPLATE = r"""
{%- if tools %}{{ '<|im_start|>system\nCall these in <tool_call> tags: ' + tools | tojson + '<|im_end|>\n' }}{% endif %}
{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\n' }}
  THOUGHT
  {{- message.content or '' }}
  {%- for call in message.tool_calls or [] %}
    {{- '<tool_call>\n' + CALL | tojson + '\n</tool_call>' + ('' if loop.last else '\n') }}
  {%- endfor %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}SWITCH{% endif %}"""
_NAME, _ARGUMENTS = "'name': call.function.name", "'arguments': call.function.arguments"
_THOUGHT = r"{%- if message.role == 'assistant' %}{{ '<think>\n' + message.reasoning_content | default('') + '\n</think>\n\n' }}{% endif %}"
_SWITCH = r"{% if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}"


def _written(call, thought="", switch=""):
    return _TEMPLATE.replace("CALL", call).replace("THOUGHT", thought).replace("SWITCH", switch)


HERMES = _written(f"{{{_NAME}, {_ARGUMENTS}}}")
THINKING = _written(f"{{{_NAME}, {_ARGUMENTS}}}", _THOUGHT, _SWITCH)
NEW = _written(f"{{'type': 'function', {_NAME}, {_ARGUMENTS}}}")
