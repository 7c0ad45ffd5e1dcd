from skillway.gateway.dispatch.retry_budget import RetryBudget


def spent(budget, now):
    count = 0
    while budget.available(now) >= 1:
        budget.spend(now)
        count += 1
    return count


def test_once_the_reserve_is_spent_retries_are_a_fifth_of_calls_and_ten_a_second():
    budget = RetryBudget(0)
    assert spent(budget, 0) == 512
    for _ in range(101):
        budget.note_call()
    assert spent(budget, 0) == 20
    assert spent(budget, 3) == 30
