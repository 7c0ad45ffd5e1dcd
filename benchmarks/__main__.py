import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import delays, listings, overload, rules, scale, sessions, speed

SECTIONS = {
    module.__name__.split(".")[1]: module
    for module in (speed, rules, listings, scale, overload, delays, sessions)
}

parser = argparse.ArgumentParser("make bench")
parser.add_argument("sections", nargs="*", help=f"Of {', '.join(SECTIONS)}. All, unless given.")
parser.add_argument("--against", metavar="REF", help="Run `listings` on this commit too.")
asked = parser.parse_args()

os.environ["PATH"] += f"{os.pathsep}/usr/sbin"
if missing := [
    name for name in ("h2load", "nghttp", "wrk", "nginx", "curl") if not shutil.which(name)
]:
    sys.exit(
        f"{', '.join(missing)} not found. On Debian: apt-get install nghttp2-client wrk nginx curl"
    )
if unknown := set(asked.sections) - SECTIONS.keys():
    sys.exit(f"There is no section {unknown.pop()}. There are {', '.join(SECTIONS)}.")
for name in asked.sections or SECTIONS:
    print(f"\n== {name}: {SECTIONS[name].__doc__}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        SECTIONS[name].run(Path(folder), *([asked.against] if name == "listings" else []))
