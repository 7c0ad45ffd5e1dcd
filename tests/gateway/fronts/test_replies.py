import pytest

from skillway.contracts.errors import Code, Failure, Stage
from skillway.contracts.result import Result
from skillway.gateway.fronts.http.endpoint import result_reply


@pytest.mark.parametrize(("given", "sent"), [(7, "7"), ("1\r\nX: y", "1"), (-1, "1"), (None, "1")])
def test_only_a_number_of_a_skills_goes_into_retry_after(given, sent):
    busy = Failure(Code.OVERLOADED, Stage.EXECUTE, "Busy.", True, {"retry_after": given})
    assert result_reply(Result("a", "", error=busy)).headers["Retry-After"] == sent
