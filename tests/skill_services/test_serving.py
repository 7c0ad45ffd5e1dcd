import socket

import pytest

from tools.harness.ports import reserved_port
from tools.harness.processes import eventually

GOOD = '''from skillway import skill

@skill(version="1.0.0", effect="read")
def {name}() -> str:
    """Fine."""
    return "{name}"
'''
POOLED = '''
from contextlib import asynccontextmanager
from pathlib import Path
from skillway import Context, skill

@asynccontextmanager
async def lifespan():
    yield "a pool"
    Path("closed").touch()

def ready():
    return Path("database-is-up").exists()

@skill(version="1.0.0")
async def pooled(context: Context) -> str:
    """Uses the pool."""
    return context.state
'''


def test_a_folder_is_scanned_and_ready_and_lifespan_belong_to_their_module(mesh):
    (mesh.folder / "skills" / "deep").mkdir(parents=True)
    mesh.write("skills/pooled.py", POOLED)
    # Named like a standard module, saved on Windows, and importing a neighbour's skill.
    source = "\ufefffrom pooled import pooled\n" + GOOD.format(name="mail")
    mesh.write("skills/email.py", source.replace("\n", "\r\n"))
    mesh.write("skills/deep/more.py", GOOD.format(name="more"))
    for skipped in ("_private.py", "test_it.py"):
        mesh.write(f"skills/{skipped}", "raise RuntimeError")
    process = mesh.serve("skills")
    gateway = mesh.gateway()
    eventually(lambda: gateway.weights("pooled") and not gateway.healthy("pooled"))
    assert [gateway.invoke(name).code for name in ("mail", "more", "pooled")] == [
        "success",
        "success",
        "unavailable",
    ]
    mesh.write("database-is-up", "")
    assert eventually(lambda: gateway.invoke("pooled").data) == "a pool"
    assert process.stop() == 0
    assert (mesh.folder / "closed").exists()


def test_folders_may_share_a_files_name_but_not_that_of_an_import(mesh):
    for name in ("one", "two"):
        (mesh.folder / name).mkdir()
        mesh.write(f"{name}/main.py", GOOD.format(name=name))
        mesh.write(f"{name}/_config.py", "")
    mesh.serve("one", "two")
    mesh.write("two/main.py", GOOD.format(name="two") + "def later():\n    import _config")
    process = mesh.skillway("serve", "one", "two")
    assert process.popen.wait(90) == 1
    assert "imports _config, which could be" in process.log


@pytest.mark.parametrize(
    ("source", "arguments", "cause"),
    [
        ("import nowhere", ["serve", "it.py"], "No module named 'nowhere'"),
        ("def broken(:", ["serve", "it.py"], "line 1"),
        (
            GOOD + "import functools\nit = functools.wraps(it)(lambda: 1)",
            ["serve", "it.py"],
            "above",
        ),
        ("x = 1", ["serve", "it.py"], "No skill in it.py"),
        (GOOD.replace("1.0.0", "1"), ["serve", "it.py"], "not a semantic version"),
        (GOOD + "def lifespan(): 1 / 0", ["serve", "it.py"], "ZeroDivisionError"),
        (GOOD, ["serve", "absent.py"], "no file or folder absent.py"),
        (GOOD, ["serve", "it.py", "--only", "other"], "matches no skill. There are: it"),
        (GOOD, ["serve", "it.py", "--listen", "TAKEN"], "Address already in use"),
        (GOOD, ["serve", "it.py", "--listen", "8080"], "HOST:PORT"),
        (GOOD, ["serve", "it.py", "--mesh", "no-consul"], "Cannot reach Consul at 127.0.0.1"),
        (GOOD, ["gateway", "--http", "TAKEN"], "Address already in use"),
        (GOOD, ["gateway", "--http", "0.0.0.0:0"], "would let anyone call every skill"),
        (GOOD, ["skills", "--url", "FREE"], "Cannot reach a gateway"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
@pytest.mark.slow
def test_a_bad_start_gives_one_clear_message(mesh, source, arguments, cause):
    mesh.write("it.py", source.format(name="it"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        places = {
            "TAKEN": f"127.0.0.1:{taken.getsockname()[1]}",
            "FREE": f"127.0.0.1:{reserved_port()}",
        }
        env = {"CONSUL_HTTP_ADDR": places["FREE"]} if "no-consul" in arguments else {}
        process = mesh.skillway(*(places.get(part, part) for part in arguments), env=env)
        assert process.popen.wait(90) == 1
    assert cause in process.log
    assert "Traceback" not in process.log
    assert len(process.log.splitlines()) <= 6
