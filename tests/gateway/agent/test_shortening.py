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
    assert len(shortened(json.dumps(data), tokens).encode()) <= 3 * tokens


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 300), st.integers(1000, 4000))
def test_list_keeps_well_over_half_of_what_would_fit(size, tokens):
    short = shortened(json.dumps([{"text": "a" * size}] * 2000), tokens)
    assert len(short) > 0.55 * 3 * tokens
