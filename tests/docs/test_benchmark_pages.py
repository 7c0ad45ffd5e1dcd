"""Runs the manual's benchmark commands, or their argument checks where a run takes minutes."""

import shlex
import subprocess
import sys

import pytest

from tests.docs.reader import swap
from tests.support.data import ROOT
from tools.harness.processes import clean_environment

pytestmark = pytest.mark.slow

# Runs a command line through the real parser, with sections that only print their options.
WITHOUT_MEASURING = """
import runpy, shutil
from benchmarks import jobs, rules, speed

shutil.which = lambda program: program
for section in (jobs, rules, speed):
    section.run = lambda folder, *options: print("Would run", *options)
runpy.run_module("benchmarks", run_name="__main__")
"""


def python(*arguments):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=clean_environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def arguments_of(command):
    """What `make bench` passes on."""
    assert "python -m benchmarks $(ARGS)" in (ROOT / "Makefile").read_text()
    make, target, variable = shlex.split(command)
    assert (make, target) == ("make", "bench")
    return shlex.split(swap(variable, {"ARGS=": ""}))


@pytest.mark.manual("performance.md", "Performance", "Rules (`rules`)", "Jobs (`jobs`)")
def test_each_long_benchmark_accepts_its_arguments(manual):
    for command in manual.take("sh"):
        arguments = arguments_of(command)
        printed = python("-c", WITHOUT_MEASURING, *arguments)
        assert f"== {arguments[0]}:" in printed and printed.count("Would run") == 1


@pytest.mark.manual("performance.md", "Every kind of request (`wide`)")
def test_the_wide_benchmark_measures_a_row_of_the_small_catalogue(manual):
    arguments = arguments_of(swap(*manual.take("sh"), {"1088": 10}))
    shortest = "--rows", "read, HTTP", "--in-flight", "1", "--rounds", "1", "--seconds", "0.1"
    assert "read, HTTP" in python("-m", "benchmarks", *arguments, *shortest)


@pytest.mark.manual("judging.md", "How well it judges")
def test_the_rollout_simulation_prints_its_table(manual):
    _, *arguments = shlex.split(swap(*manual.take("sh"), {"150": 1}))
    assert "| fails every read | 10 reads a second | 1 | 100.0% |" in python(*arguments)
