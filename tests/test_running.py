import subprocess
import sys

PROGRAM = """
import resource
from skillway.running import run_until_stopped
from skillway.terminal import LogFormat

async def work(stop):
    print(*resource.getrlimit(resource.RLIMIT_NOFILE))

resource.setrlimit(resource.RLIMIT_NOFILE, (64, 200))
run_until_stopped(work, LogFormat.TEXT)
"""


def test_the_soft_limit_of_open_files_is_raised_to_the_hard_one():
    assert subprocess.check_output([sys.executable, "-P", "-c", PROGRAM], text=True) == "200 200\n"
