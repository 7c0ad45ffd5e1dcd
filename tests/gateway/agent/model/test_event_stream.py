import pytest

from skillway.gateway.agent.model.event_stream import EventStream

BODY = ": ping\n\nevent: a\ndata: 晴\n\nid: 1\ndata:one\ndata:  two\n\n\n\ndata: cut off\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_events_are_the_same_wherever_the_body_is_split(ending):
    body = BODY.replace("\n", ending).encode()
    for size in range(1, len(body) + 1):
        stream, pieces = EventStream(), [body[at : at + size] for at in range(0, len(body), size)]
        events = [data.decode() for piece in pieces for data in stream.add(piece)]
        assert events == ["晴", "one\n two"]
