"""Chat templates in the formats of Qwen2.5, Qwen3 and Qwen3.6, and in one that no published template has."""

_TEMPLATE = r"""
{%- if tools %}{{ '<|im_start|>system\nCall these in <tool_call> tags: ' + tools | tojson + '<|im_end|>\n' }}{% endif %}
{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\n' }}
  THOUGHT
  {{- message.content or '' }}
  {%- for call in message.tool_calls or [] %}
    {{- '<tool_call>\n' }}CALL{{ '\n</tool_call>' + ('' if loop.last else '\n') }}
  {%- endfor %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}SWITCH{% endif %}"""
_JSON = "{{ {'name': call.function.name, 'arguments': call.function.arguments} | tojson }}"
_XML = r"""{{ '<function=' + call.function.name + '>\n' }}
{%- for name, value in call.function.arguments.items() %}
  {{- '<parameter=' + name + '>\n' + (value if value is string else value | tojson) + '\n</parameter>\n' }}
{%- endfor %}</function>"""
_THOUGHT = r"""{%- if message.role == 'assistant' %}
{{- '<think>\n' + message.reasoning_content | default('') + '\n</think>\n\n' }}{% endif %}"""
_SWITCH = r"{% if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}"


def _written(call, thought="", switch=""):
    return _TEMPLATE.replace("CALL", call).replace("THOUGHT", thought).replace("SWITCH", switch)


HERMES = _written(_JSON)
THINKING = _written(_JSON, _THOUGHT, _SWITCH)
XML = _written(_XML, _THOUGHT, _SWITCH.replace("{% endif %}", r"{% else %}{{ '<think>\n' }}{% endif %}"))
NEW = _written(_JSON.replace("{'name'", "{'type': 'function', 'name'"))
