"""Runs one target under atheris. The arguments after its name are libFuzzer's."""

import sys

import atheris

_PARSERS = ["skillway.gateway.arguments", "skillway.gateway.agent.model", "skillway.contracts"]

if __name__ == "__main__":
    with atheris.instrument_imports(include=_PARSERS):
        from tools.fuzz.targets import TARGETS

    check = TARGETS[sys.argv.pop(1)].check
    atheris.Setup(sys.argv, lambda data: check(data.decode(errors="ignore")))
    atheris.Fuzz()
