"""How the demo shows its headings and commands."""

import shlex

from tools.harness.gateway import Gateway


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def run(gateway: Gateway, *arguments: str) -> None:
    print(f"\n$ skillway {shlex.join(arguments)}", flush=True)
    done = gateway.cli(*arguments)
    if done.returncode:
        raise RuntimeError(done.stderr)
    print("\n".join(line.rstrip() for line in done.stdout.splitlines()), flush=True)
