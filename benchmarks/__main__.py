import argparse
import math
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import delays, jobs, overload, rules, scale, sessions, speed, usage
from benchmarks.options import Options
from benchmarks.wide import section as wide
from benchmarks.wide.catalogue import LARGE, SMALL

SECTIONS = {
    module.__name__.split(".")[1]: module
    for module in (speed, rules, wide, scale, overload, delays, sessions, jobs, usage)
}
# The options that each section reads, and the programs that it runs.
_TURNS = ("in_flight", "rounds", "seconds")
OPTIONS = {"speed": _TURNS, "wide": (*_TURNS, "against", "rows", "skills")}
_LOAD = ("h2load", "nghttp", "curl")
PROGRAMS = {
    "speed": (*_LOAD, "nginx"),
    "rules": _LOAD,
    "scale": _LOAD,
    "jobs": _LOAD,
    "sessions": ("wrk",),
}


def duration(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a number above 0")
    return float(text)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


parser = argparse.ArgumentParser("make bench")
parser.add_argument("sections", nargs="*", help=f"Of {', '.join(SECTIONS)}. All, unless given.")
both = parser.add_argument_group("speed and wide").add_argument
both("--in-flight", type=positive, action="append", metavar="N", help="1 and 64, unless given.")
both("--rounds", type=positive, metavar="N", help="How many turns each contender takes.")
both("--seconds", type=duration, help="How long a turn lasts.")
only = parser.add_argument_group("wide").add_argument
only("--against", metavar="REF", help="Run this commit too, and compare.")
only("--rows", action="append", metavar="PATTERN", help="Such as 'read*' or '*, MCP'. Repeatable.")
only("--skills", type=int, action="append", choices=(SMALL, LARGE), help="Both, unless given.")
asked = parser.parse_args()
chosen = asked.sections or list(SECTIONS)
if unknown := set(chosen) - SECTIONS.keys():
    sys.exit(f"There is no section {unknown.pop()}. There are {', '.join(SECTIONS)}.")
for option in OPTIONS["wide"]:
    readers = [name for name, read in OPTIONS.items() if option in read]
    ignoring = [name for name in chosen if name not in readers]
    if ignoring and getattr(asked, option) is not None:
        sys.exit(
            f"--{option.replace('_', '-')} does not apply to {', '.join(ignoring)}. "
            f"Leave it out, or run only {' or '.join(readers)}."
        )
options = Options(
    against=asked.against,
    rows=asked.rows or ["*"],
    skills=asked.skills or [SMALL, LARGE],
    in_flight=asked.in_flight or [1, 64],
    rounds=asked.rounds,
    seconds=asked.seconds,
)

os.environ["PATH"] += f"{os.pathsep}/usr/sbin"
needed = {program for name in chosen for program in PROGRAMS.get(name, ())}
if missing := sorted(program for program in needed if not shutil.which(program)):
    sys.exit(
        f"{', '.join(missing)} not found. On Debian: apt-get install nghttp2-client wrk nginx curl"
    )
for name in chosen:
    print(f"\n== {name}: {SECTIONS[name].__doc__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        SECTIONS[name].run(Path(folder), *([options] if name in OPTIONS else []))
