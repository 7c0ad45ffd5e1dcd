import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import anyio
import pytest

from skillway import Context, skill
from skillway.contracts.errors import SkillwayError
from skillway.protos.skill_pb2 import SkillServiceInvokeRequest
from skillway.skill_services.loading import load_services
from skillway.skill_services.python_runner import python_runners
from skillway.testing import Service

LIFESPAN = """
from pathlib import Path

async def lifespan():
    with Path("events").open("a") as events:
        events.write("opened ")
        yield "pool"
        events.write("closed")
"""
SKILL = """
from skillway import Context, skill

@skill(version="1.0.0", description="Its state.")
async def {name}(context: Context[str]) -> str | None:
    return context.state
"""
SKILLS = {f"{name}.py": SKILL.format(name=name) for name in ("one", "two", "three")}
GATHERING = "from one import one\nfrom two import two\nfrom three import three\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(vars(module).get("__file__")):
            del sys.modules[name]


async def states(folder, files, target):
    class Span:
        trace_id = ""

    for name, source in files.items():
        (folder / name).write_text(source)
    request = SkillServiceInvokeRequest(arguments_json="{}")
    async with python_runners(load_services([target]), None) as runners:
        return [await runner.run(request, 30, Span(), None) for runner in runners]


@pytest.mark.parametrize(
    ("head", "more", "target"),
    [
        ("from pool import lifespan", {"pool.py": LIFESPAN}, "."),
        ("", {"app.py": GATHERING + LIFESPAN}, "."),
        ("", {"app.py": GATHERING + LIFESPAN}, "app.py"),
        ("from pool import lifespan", {"pool.py": LIFESPAN, "app.py": GATHERING}, "app.py"),
    ],
)
async def test_three_files_share_a_lifespan_that_opens_once(folder, head, more, target):
    files = {name: head + source for name, source in SKILLS.items()} | more
    assert await states(folder, files, target) == ['"pool"'] * 3
    assert (folder / "events").read_text() == "opened closed"


async def test_a_neighbour_that_does_not_import_the_lifespan_gets_no_state(folder):
    files = {"one.py": LIFESPAN + SKILLS["one.py"], "two.py": SKILLS["two.py"]}
    assert await states(folder, files, ".") == ['"pool"', "null"]


async def test_a_static_method_is_found(folder):
    source = "from skillway import skill\nclass Tools:\n    @staticmethod\n"
    source += '    @skill(version="1.0.0", description="One.")\n    async def one(): return 1'
    assert await states(folder, {"one.py": source}, ".") == ["1"]


@skill(version="1.0.0", description="Count.")
async def count(context: Context[list]) -> int:
    context.state.append(asyncio.get_running_loop())
    return len(context.state)


def test_a_plain_test_runs_a_lifespan_and_its_calls_on_one_loop():
    async def lifespan():
        seen = [asyncio.get_running_loop()]
        async with anyio.create_task_group():
            yield seen
        seen.append("closed")

    with Service(lifespan) as service:
        assert [service.invoke(count, {}).data for _ in range(2)] == [2, 3]
        assert len(set(service.state)) == 1
    assert service.state[-1] == "closed"


def plain():
    state = []
    yield state
    state.append("closed")


async def waiting():
    state = []
    yield state
    state.append("closed")


@pytest.mark.parametrize(
    "lifespan", [plain, contextmanager(plain), waiting, asynccontextmanager(waiting)]
)
async def test_each_form_of_lifespan_closes_even_if_the_test_fails(lifespan):
    with pytest.raises(KeyError):
        async with Service(lifespan) as service:
            raise KeyError((await service.ainvoke(count, {})).unwrap())
    assert service.state[1:] == ["closed"]


def test_a_lifespan_that_returns_is_told_to_yield():
    async def lifespan():
        return {}

    with pytest.raises(SkillwayError, match="must yield"), Service(lifespan):
        pytest.fail("It opened.")


@pytest.mark.slow
def test_a_type_checker_knows_the_state(tmp_path):
    (tmp_path / "typed.py").write_text(
        "from typing import Any, assert_type\nfrom skillway import Context\n"
        "def use(typed: Context[int], bare: Context) -> None:\n"
        "    assert_type(typed.state, int)\n    assert_type(bare.state, Any)\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "typed.py"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
