import signal
import sys
import tempfile
from pathlib import Path

from skillway.contracts.errors import SkillwayError
from tools.demo import replay_story, rollout_story, split_story
from tools.harness.mesh import Mesh


def main() -> None:
    # So that the processes are stopped on SIGTERM too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    print("Starting Consul and a gateway, on free loopback ports ...", flush=True)
    with tempfile.TemporaryDirectory() as folder, Mesh(Path(folder)) as mesh:
        gateway = mesh.gateway()
        split_story.tell(mesh, gateway)
        rollout_story.tell(mesh, gateway)
        replay_story.tell(mesh, gateway)
    print("\nAll stopped and removed. To try it by hand: .venv/bin/skillway dev")


try:
    main()
except SkillwayError as error:
    sys.exit(str(error))
except KeyboardInterrupt:
    sys.exit(130)
