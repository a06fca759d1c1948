"""JSON objects as text, with members that come twice, are spelt with escapes, or only look like `model`."""

import json

from hypothesis import strategies as st

_TEXTS = st.text('"\\{}[],: m\u00e9', max_size=6) | st.sampled_from(["model", '","model":"b', "a", "b"])
values = st.recursive(
    _TEXTS | st.none() | st.integers(-(2**63), 2**63 - 1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXTS, inner, max_size=3),
    max_leaves=6,
)
_NAMES = st.sampled_from(['"model"', '"mod\\u0065l"', '"\\u006dodel"', '"Model"', '"model "', '"x"', '"model\\u0000"'])
_SPACES = st.sampled_from(["", " ", "\r\n\t"])
_MEMBERS = st.tuples(_SPACES, _NAMES, _SPACES, st.just(":"), _SPACES, (_TEXTS | values).map(json.dumps)).map("".join)
bodies = st.tuples(
    st.sampled_from(["", " ", "\ufeff"]),
    st.lists(_MEMBERS, max_size=5).map(lambda all: f"{{{','.join(all)}}}"),
    _SPACES,
).map(lambda parts: "".join(parts).encode())
