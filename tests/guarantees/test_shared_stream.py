"""What the shared stream must not change, on a real skill process."""

import asyncio
import contextlib
import json
import signal
import sqlite3
import time
from collections import Counter

import grpc
import pytest

from skillway.contracts.contract import Contract
from skillway.gateway.upstream import call_stream
from skillway.gateway.upstream.channel import ChannelState
from skillway.gateway.upstream.grpc_channel import GrpcChannel
from skillway.protos.skill_pb2 import SkillServiceInvokeRequest
from skillway.transport import tokens
from tools.harness.processes import eventually

SKILLS = """
import asyncio, time
from pathlib import Path
from skillway import skill

def note(text):
    with Path("ledger").open("a") as ledger:
        ledger.write(text + "\\n")

async def wait_for(name):
    while name and not Path(name).exists():
        await asyncio.sleep(0.01)

@skill(version="1.0.0", effect="read")
async def look(mark: str, until: str = "", padding: str = "") -> str:
    "Answer once a file exists."
    note(f"{mark} started")
    try:
        await wait_for(until)
    except asyncio.CancelledError:
        note(f"{mark} cancelled")
        raise
    return mark

@skill(version="1.0.0", effect="write")
async def save(mark: str, until: str = "", padding: str = "") -> str:
    "Finish once a file exists."
    note(f"{mark} started")
    await wait_for(until)
    note(f"{mark} finished")
    return mark

@skill(version="1.0.0", effect="read")
async def block(mark: str, until: str) -> str:
    "Hold the event loop until a file exists."
    note(f"{mark} started")
    while not Path(until).exists():
        time.sleep(0.01)
    return mark

@skill(version="1.0.0", effect="write")
async def grind(mark: str, until: str = "", seconds: float = 0) -> str:
    "Hold the event loop, as a write."
    note(f"{mark} started")
    time.sleep(seconds)
    while until and not Path(until).exists():
        time.sleep(0.01)
    return mark
"""


class Direct:
    """The gateway's channel to the process, without the rest of a gateway."""

    def __init__(self, mesh, gateway, process):
        self.mesh, self.process = mesh, process
        self.alone = []
        self._targets = {}
        for name in ("look", "save", "block", "grind"):
            gateway.wait_for(name)
            [listed] = gateway.versions(name)["1.0.0"]["instances"]
            contract = Contract.from_dict(gateway.get(f"/v1/skills/{name}/versions/1.0.0").json)
            self._targets[name] = {"instance": listed["id"], "digest": contract.digest}
        key = listed["address"], listed["id"].rpartition("-")[2]
        self.channel = GrpcChannel(None, key, lambda _: None)
        real = self.channel._invoke_alone
        self.channel._invoke_alone = lambda *given: self.alone.append(given[0]) or real(*given)
        with contextlib.closing(sqlite3.connect(mesh.folder / "store.db")) as store:
            [(private,)] = store.execute("SELECT signing_key FROM identity")
        self._signer = tokens.Signer(private, mesh.name)

    def call(self, name, mark, timeout=60, token=None, **arguments):
        request = SkillServiceInvokeRequest(
            skill=name,
            version="1.0.0",
            arguments_json=json.dumps({"mark": mark, **arguments}),
            context={"timeout": 60},
            **self._targets[name],
        )
        token = token or self._signer.sign(name)
        return asyncio.ensure_future(self.channel.invoke(request, timeout, token, ""))

    @property
    def ledger(self):
        return (self.mesh.folder / "ledger").read_text().splitlines()

    async def noted(self, line):
        await asyncio.to_thread(eventually, lambda: line in self.ledger)


@pytest.fixture
async def direct(mesh):
    mesh.write("ledger", "")
    direct = Direct(mesh, mesh.gateway(), mesh.serve(mesh.write("skills.py", SKILLS)))
    released = asyncio.Event()
    running = asyncio.create_task(direct.channel.run(released))
    await asyncio.to_thread(eventually, lambda: direct.channel.state is ChannelState.SERVING)
    yield direct
    released.set()
    await running


async def status_of(call):
    with pytest.raises(grpc.aio.AioRpcError) as failed:
        await call
    return failed.value.code()


async def test_each_of_many_calls_gets_its_own_answer_past_a_slow_one(direct):
    slow = direct.call("look", "slow", until="go")
    answers = await asyncio.gather(*(direct.call("look", str(n)) for n in range(700)))
    assert [answer.data_json for answer in answers] == [f'"{n}"' for n in range(700)]
    assert not slow.done()
    direct.mesh.write("go", "")
    assert (await slow).data_json == '"slow"'
    assert direct.alone == []


async def test_a_large_call_has_an_rpc_of_its_own(direct):
    assert (await direct.call("look", "a", padding="x" * 100_000)).data_json == '"a"'
    assert len(direct.alone) == 1


async def test_each_call_needs_its_own_skills_token(direct):
    wrong = direct.call("save", "wrong", token=direct._signer.sign("look"))
    right = direct.call("save", "right")
    assert await status_of(wrong) is grpc.StatusCode.UNAUTHENTICATED
    await right
    assert direct.ledger == ["right started", "right finished"]


@pytest.mark.parametrize("how", ["cancelled", "broken"])
async def test_a_read_stops_and_a_write_runs_on_when_nobody_waits(direct, how):
    calls = [direct.call(name, name, until="go") for name in ("save", "look")]
    await direct.noted("look started")
    for call in calls:
        if how == "cancelled":
            call.cancel()
        else:
            direct.channel._stream._rpc.cancel()
            assert await status_of(call) is grpc.StatusCode.UNAVAILABLE
    await direct.noted("look cancelled")
    direct.mesh.write("go", "")
    await direct.noted("save finished")
    assert (await direct.call("look", "next")).data_json == '"next"'
    assert direct.ledger.count("save started") == 1
    assert direct.alone == []


async def test_a_write_that_timed_out_behind_a_blocked_loop_never_starts(direct):
    blocking = direct.call("block", "block", until="go")
    await direct.noted("block started")
    late = direct.call("save", "late", timeout=0.2)
    patient = direct.call("save", "patient")
    assert await status_of(late) is grpc.StatusCode.DEADLINE_EXCEEDED
    await asyncio.to_thread(time.sleep, 0.5)
    direct.mesh.write("go", "")
    await asyncio.gather(blocking, patient)
    assert direct.ledger == ["block started", "patient started", "patient finished"]


async def test_calls_that_never_left_a_dead_processs_stream_are_known_not_to_have_started(
    direct, monkeypatch
):
    monkeypatch.setattr(call_stream, "_LIFETIME_BYTES", 2**30)
    await direct.call("look", "first")
    direct.process.signal(signal.SIGSTOP)
    calls = [direct.call("save", str(n), padding="x" * 16_000) for n in range(1500)]
    await asyncio.to_thread(eventually, lambda: 0 < len(direct.channel._stream._unsent) < 1500)
    direct.process.kill()
    endings = await asyncio.gather(*calls, return_exceptions=True)
    assert isinstance(endings[0], grpc.aio.AioRpcError)
    assert isinstance(endings[-1], call_stream.NotSent)


async def test_a_call_outlasts_its_streams_lifetime(direct, monkeypatch):
    monkeypatch.setattr(call_stream, "LIFETIME_SECONDS", 0.1)
    slow = direct.call("save", "slow", until="go")
    await direct.noted("slow started")
    first = direct.channel._stream
    await asyncio.to_thread(eventually, lambda: not first.takes_calls)
    await direct.call("look", "next")
    assert direct.channel._stream is not first
    direct.mesh.write("go", "")
    assert (await slow).data_json == '"slow"'
    await asyncio.to_thread(eventually, first._rpc.done)


async def test_a_drain_finishes_the_streams_calls_and_then_ends_it(direct):
    slow = direct.call("save", "slow", until="go")
    await direct.noted("slow started")
    stream = direct.channel._stream
    direct.process.signal(signal.SIGTERM)
    await asyncio.to_thread(eventually, lambda: direct.channel.state is ChannelState.DRAINED)
    direct.mesh.write("go", "")
    assert (await slow).data_json == '"slow"'
    assert stream._rpc.cancelled()
    assert await asyncio.to_thread(direct.process.popen.wait, 60) == 0


async def test_an_answer_goes_out_while_a_later_call_of_its_message_holds_the_loop(direct):
    await direct.call("look", "greeted")
    first = direct.call("grind", "first", seconds=0.02)
    second = direct.call("grind", "second", until="go")
    late = direct.call("grind", "late", timeout=0.5)
    assert (await first).data_json == '"first"'
    assert await status_of(late) is grpc.StatusCode.DEADLINE_EXCEEDED
    await asyncio.to_thread(time.sleep, 0.5)
    direct.mesh.write("go", "")
    await second
    await direct.call("look", "last")
    assert "late started" not in direct.ledger


async def test_an_answer_that_came_in_time_counts_although_the_gateway_was_held_up(direct):
    call = direct.call("save", "a", timeout=3, until="go")
    await direct.noted("a started")
    direct.mesh.write("go", "")
    time.sleep(3.5)
    assert (await call).data_json == '"a"'


async def test_no_stream_carries_as_much_as_a_proxy_allows_one_request(direct, monkeypatch):
    sizes, real = Counter(), call_stream.CallStream._next_message

    def counted(stream):
        sizes[stream] += (message := real(stream)).ByteSize()
        return message

    monkeypatch.setattr(call_stream.CallStream, "_next_message", counted)
    await asyncio.gather(*(direct.call("save", str(n), padding="x" * 10_000) for n in range(400)))
    assert max(sizes.values()) < 2**20 < sizes.total()
    assert direct.alone == []
