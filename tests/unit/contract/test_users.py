import json

from ansible_collections.gpulab.llm.plugins.module_utils._contract.users import user_changes


def table(**keys):
    lines = [f"{key}\t{json.dumps({'name': name})}" for name, key in keys.items()]
    return "export default " + json.dumps({"users": "\n".join(lines)}) + ";\n"


def test_the_plan_learns_who_is_added_changed_and_removed():
    changes = user_changes(table(stays="1", rekeyed="2", leaves="3"), table(stays="1", rekeyed="4", comes="5"))
    assert changes == {"added": ["comes"], "changed": {"rekeyed": ["key"]}, "removed": ["leaves"]}
