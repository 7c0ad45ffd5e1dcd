"""`python -m tools.fuzz [TARGET ...]`: runs each fuzzer for a while, and fails on a finding."""

import argparse
import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.fuzz.targets import TARGETS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)}; default: all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    options = parser.parse_args()
    if unknown := sorted(set(options.targets) - set(TARGETS)):
        parser.error(f"There is no target {unknown[0]}. Choose from {', '.join(TARGETS)}.")
    if importlib.util.find_spec("atheris") is None:
        parser.error("atheris is not installed. Run `make fuzz`, which installs it.")
    passed = [_fuzz(name, options.seconds) for name in options.targets or TARGETS]
    return 0 if all(passed) else 1


def _fuzz(name: str, seconds: int) -> bool:
    """Runs the target in a process of its own, since libFuzzer exits when it is done."""
    target = TARGETS[name]
    with tempfile.TemporaryDirectory() as folder:
        corpus, words = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        for index, seed in enumerate(target.seeds):
            (corpus / str(index)).write_bytes(seed.encode())
        escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in target.words)
        words.write_text("".join(f'"{word}"\n' for word in escaped))
        flags = [f"-max_total_time={seconds}", "-timeout=10", "-max_len=2048", f"-dict={words}"]
        command = [sys.executable, "-m", "tools.fuzz.worker", name, str(corpus), *flags]
        command.append(f"-artifact_prefix={folder}/finding-")
        run = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", check=False
        )
        if run.returncode == 0:
            print(f"{name}: no finding. {run.stdout.splitlines()[-1]}", flush=True)
            return True
        print(f"{name}: FAILED\n{run.stdout[-3000:]}", flush=True)
        for finding in Path(folder).glob("finding-*"):
            print(f"The input: {finding.read_bytes().decode(errors='ignore')!r}", flush=True)
        return False


if __name__ == "__main__":
    sys.exit(main())
