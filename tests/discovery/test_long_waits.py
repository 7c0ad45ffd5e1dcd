"""Faults that take minutes to show. They share one wait."""

import signal
import time

import pytest

from tests.support.probes import ask_consul, serve_probes
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow


def test_over_two_minutes_the_dead_are_reaped_the_idle_stay_and_the_absent_return(mesh):
    dead, away, idle = (serve_probes(mesh, "--only", name) for name in ("pay", "send", "look"))
    gateway = mesh.gateway(env={"GRPC_VERBOSITY": "INFO"})
    idle_address = gateway.versions("look")["1.0.0"]["instances"][0]["address"]
    dead.kill()
    away.signal(signal.SIGSTOP)
    back_at = time.monotonic() + 120

    eventually(
        lambda: not ask_consul(mesh.consul, f"catalog/service/{mesh.name}-pay") or time.sleep(1),
        150,
    )
    eventually(lambda: gateway.versions("pay")["1.0.0"]["instances"] == [])
    time.sleep(max(back_at - time.monotonic(), 0))
    away.signal(signal.SIGCONT)
    eventually(lambda: gateway.invoke("send").code == "success")

    assert gateway.invoke("look").data["pid"] == idle.pid
    assert "too_many_pings" not in gateway.process.log
    assert idle_address not in gateway.process.log
