"""Skills appear, answer a model's tool calls, and share traffic by weight."""

import json
from collections import Counter

from tools.demo.terminal import heading, run
from tools.harness.gateway import Gateway
from tools.harness.mesh import Mesh

EXAMPLES = "skillway.skill_services.examples"
CALLS = 1000
TOOL_CALLS = (
    ("calculator", '{"expression": "(17 + 25) * 3"}'),
    ("get_weather", '{"city": "Shanghai", "day": "明天",}'),
    ("schedule_query", ""),
    ("get_wether", '{"city": "Beijing"}'),
)


def tell(mesh: Mesh, gateway: Gateway) -> None:
    heading("Each example starts as its own process, and the gateway finds it")
    for module in ("calculator", "weather_v1", "meetings", "mail"):
        mesh.serve(f"{EXAMPLES}.{module}", wait=False)
    for name in ("calculator", "get_weather", "schedule_query", "mail_send"):
        gateway.wait_for(name)
    mesh.serve(f"{EXAMPLES}.weather_v2")
    gateway.wait_for("get_weather", "2.0.0")
    run(gateway, "skills")

    heading("A model's tool calls, slips and all, sent to /v1/tool_calls")
    calls = [
        {"id": str(place), "type": "function", "function": {"name": name, "arguments": arguments}}
        for place, (name, arguments) in enumerate(TOOL_CALLS)
    ]
    results = gateway.request("POST", "/v1/tool_calls", {"tool_calls": calls}).json["results"]
    for (name, arguments), result in zip(TOOL_CALLS, results, strict=True):
        answer = result["error"]["message"] if result["error"] else json.dumps(result["data"])
        print(f"{name} {arguments}\n  -> {answer}")

    heading("One command moves traffic")
    _measure(gateway)
    run(gateway, "split", "get_weather", "1.0.0=80", "2.0.0=20")
    _measure(gateway)


def _measure(gateway: Gateway) -> None:
    results = [gateway.invoke("get_weather", {"city": "Beijing"}).json for _ in range(CALLS)]
    served = Counter(result["version"] for result in results if not result["error"])
    shares = ", ".join(f"{v} got {served[v] / CALLS:.1%}" for v in ("1.0.0", "2.0.0"))
    print(f"Of {CALLS:,} calls, {shares}, and {CALLS - served.total()} failed.", flush=True)
