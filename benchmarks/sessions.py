"""Whether memory stays flat when every call brings a new session."""

import json
import re
import subprocess
from pathlib import Path

from benchmarks import contenders
from benchmarks.load import ARGUMENTS, memory_mib
from tools.harness.mesh import Mesh

CALLS = 500_000
_SCRIPT = """
local made = 0
function init(arguments) batch = arguments[1] end
function request()
  made = made + 1
  local headers = {{Authorization = "Bearer {key}", ["X-Session-Id"] = batch .. "-" .. made}}
  return wrk.format("POST", nil, headers, '{body}')
end
function response(status, headers, body)
  if not body:find('"total":24242', 1, true) then print("WRONG " .. body) end
end
"""


def run(folder: Path) -> None:
    with Mesh(folder) as mesh:
        gateway, _ = contenders.start_skillway(mesh)
        body = json.dumps({"arguments": ARGUMENTS})
        script = mesh.write("sessions.lua", _SCRIPT.format(key=contenders.KEY, body=body))
        command = [
            "wrk",
            "-t1",
            "-c64",
            "-d5s",
            "-s",
            script,
            f"{gateway.url}/v1/skills/plus/invoke",
        ]
        done, memory = 0, {}
        while done < CALLS:
            report = subprocess.run(
                [*command, "--", str(done)], capture_output=True, text=True, check=True
            )
            assert "WRONG" not in report.stdout, report.stdout[:1000]
            done += int(re.search(r"(\d+) requests in", report.stdout)[1])
            memory.setdefault(min(done // 50_000, 10), (done, memory_mib(gateway.process.pid)))
    for calls, mib in memory.values():
        print(f"After {calls:>7,} calls: {mib:.0f} MiB")
    print(f"From 50,000 calls to the end: {memory[10][1] / memory[1][1]:.2f} times the memory")
