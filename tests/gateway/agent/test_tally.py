from skillway import Contract
from skillway.clock import SYSTEM_CLOCK
from skillway.gateway.access.identity import NOBODY
from skillway.gateway.agent.tally import Tally
from skillway.gateway.agent.window import TokenCount
from skillway.gateway.calls.call import Requester


def test_long_chat_has_bounded_lists_and_complete_totals():
    tally = Tally(Requester(NOBODY), "model", "0" * 32, SYSTEM_CLOCK)
    for step in range(300):
        tally.model_asked([Contract(f"skill_{step}", "1.0.0", "A skill.", {})])
        tally.model_answered(TokenCount(7, 1, estimated=False))
    record = tally.record()
    assert (len(record.offered), len(record.model_requests)) == (128, 50)
    assert (record.input_tokens, record.output_tokens) == (2100, 300)
