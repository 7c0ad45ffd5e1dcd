import json

from hypothesis import given, settings
from hypothesis import strategies as st

from skillway.gateway.agent.shortening import shortened

WORDS = st.builds(str.__mul__, st.sampled_from(["a", "晴", '"']), st.integers(0, 600))
DATA = st.recursive(
    st.integers(0, 999) | WORDS,
    lambda inner: (
        st.builds(lambda items, times: items * times, st.lists(inner), st.integers(1, 9))
        | st.builds(
            lambda value, n: dict.fromkeys(map(str, range(n)), value), inner, st.integers(0, 50)
        )
    ),
    max_leaves=4,
)


def test_large_result_stays_json_with_exact_numbers_and_says_what_is_missing():
    row = '{"id":9007199254740993,"price":0.10000000000000000001}'
    short = shortened(f'{{"rows":[{",".join([row] * 5000)}],"total":5000}}', 200)
    assert row in short
    assert len(short) <= 600
    data = json.loads(short)
    assert data["total"] == 5000
    assert data["rows"][-1] == f"[{5001 - len(data['rows'])} more items left out]"


@settings(derandomize=True, deadline=None)
@given(DATA, st.integers(100, 2000))
def test_any_result_fits(data, tokens):
    short = shortened(json.dumps(data), tokens)
    assert len(short.encode()) <= 3 * tokens
    # Only what cannot fit even at its narrowest may be cut as plain text.
    if most_bytes_at_narrowest(data) <= 3 * tokens:
        assert_same_shape(json.loads(short), data)


def most_bytes_at_narrowest(value):
    """With one item of each list, 32 fields of each map and 200 bytes of each string."""
    note = 40
    if isinstance(value, list):
        return note + sum(map(most_bytes_at_narrowest, value[:1]))
    if isinstance(value, dict):
        return note + sum(6 + most_bytes_at_narrowest(v) for v in list(value.values())[:32])
    if isinstance(value, str):
        return note + len(json.dumps(value[:200], ensure_ascii=False).encode())
    return len(str(value))


def assert_same_shape(short, whole):
    assert type(short) is type(whole)
    if isinstance(whole, list):
        cut = bool(short) and str(short[-1]).endswith(" more items left out]")
        kept = short[:-1] if cut else short
        assert cut == (len(kept) < len(whole))
        for pair in zip(kept, whole, strict=False):
            assert_same_shape(*pair)
    elif isinstance(whole, dict):
        assert ("..." in short) == bool(whole.keys() - short.keys())
        for key in short.keys() - {"..."}:
            assert_same_shape(short[key], whole[key])


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 300), st.integers(1000, 4000))
def test_list_keeps_well_over_half_of_what_would_fit(size, tokens):
    short = shortened(json.dumps([{"text": "a" * size}] * 2000), tokens)
    assert len(short) > 0.55 * 3 * tokens
