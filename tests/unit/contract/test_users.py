from ansible_collections.gpulab.llm.plugins.module_utils._contract.users import user_changes


def users(**keys):
    return [{"name": name, "key_sha256": key} for name, key in keys.items()]


def test_the_plan_learns_who_is_added_changed_and_removed():
    changes = user_changes(users(stays="1", rekeyed="2", leaves="3"), users(stays="1", rekeyed="4", comes="5"))
    assert changes == {"added": ["comes"], "changed": {"rekeyed": ["key"]}, "removed": ["leaves"]}
