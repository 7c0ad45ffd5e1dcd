from benchmarks.scale import catalogue_cost


def test_a_larger_catalogue_takes_more_memory():
    rows = [
        {"name": f"skill_{n}", "description": f"Looks up topic {n}.", "input_schema": {}}
        for n in range(20)
    ]
    # The first build also pays for imports and caches.
    _, (small, _), (large, _) = (catalogue_cost(rows, copies) for copies in (1, 1, 10))
    assert large > 2 * small
