"""The package as users get it, outside the checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.support.data import ROOT
from tests.support.dev import start_dev
from tools.harness.processes import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def run(*command, **more):
    done = subprocess.run(command, capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("skillway", "gateway", "discovery", "protos", "skill_services"):
        ignored = shutil.ignore_patterns("__pycache__", "node_modules")
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=ignored)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    author = (
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    )
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        run("git", *command, cwd=folder)
    return folder


def install(folder, requirement):
    uv = (sys.executable, "-m", "uv")
    run(*uv, "venv", "--python", sys.executable, folder / "venv")
    pins = ("--constraint", ROOT / "requirements.txt")
    run(*uv, "pip", "install", "--python", folder / "venv", *pins, requirement)
    return folder / "venv" / "bin" / "skillway"


def test_the_plain_install_from_git_serves_a_skill_and_names_the_extra_that_it_lacks(
    mesh, repository
):
    skillway = install(mesh.folder, f"skillway @ git+file://{repository}")
    # A user's own modules of these names must not be in the way.
    for name in ("protos", "gateway", "discovery"):
        mesh.write(f"{name}.py", "raise RuntimeError")
    run(skillway, "new", "greet", cwd=mesh.folder)
    mesh.start([skillway, "serve", "greet.py"])
    gateway = mesh.gateway()
    gateway.wait_for("greet")
    assert gateway.invoke("greet", {"person": "Ada"}).data == {"text": "Hello, Ada!"}
    assert "greet" in run(skillway, "skills", "--url", gateway.url)
    assert (
        "skillway[gateway]"
        in subprocess.run([skillway, "dev"], capture_output=True, text=True).stderr
    )


def test_a_wheel_with_the_gateway_extra_runs_the_examples(mesh, repository):
    run(sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", mesh.folder, repository)
    [wheel] = mesh.folder.glob("*.whl")
    with start_dev(mesh, [install(mesh.folder, f"skillway[gateway] @ file://{wheel}")]) as gateway:
        assert "42" in str(
            eventually(lambda: gateway.invoke("calculator", {"expression": "6*7"}).data, 120)
        )
        eventually(
            lambda: (
                gateway.healthy("get_weather") == 2
                and gateway.weights("get_weather") == {"1.0.0": 100}
            )
        )
        assert [gateway.get(path).status for path in ("/", "/openapi.json")] == [200, 200]


def test_importing_the_package_loads_nothing_of_the_gateway():
    loaded = run(sys.executable, "-c", "import sys; from skillway import *; print(*sys.modules)")
    assert "skillway.client" in loaded
    assert "skillway.gateway" not in loaded
