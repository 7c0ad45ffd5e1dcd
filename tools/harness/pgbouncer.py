"""A private PgBouncer in transaction mode, on loopback."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from tools.harness.ports import reserved_port
from tools.harness.processes import Process, clean_environment

# Few server connections, taken in turn, so that a client's transactions do meet different ones.
_CONFIG = """
[databases]
* = host={server.hostname} port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
"""


@contextmanager
def pgbouncer(program: str, postgres_url: str) -> Iterator[str]:
    """Gives the URL by which that database is reached through it."""
    server, port = urlsplit(postgres_url), reserved_port()
    url = f"postgresql://{server.username}@127.0.0.1:{port}{server.path}"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="skillway-bouncer-")))
        (folder / "users.txt").write_text(f'"{server.username}" ""\n')
        (folder / "pgbouncer.ini").write_text(_CONFIG.format(server=server, port=port))
        command = [program, "pgbouncer.ini"]
        # It refuses to run as root.
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            command += ["--user", "nobody"]
        process = Process(command, folder / "log", clean_environment(), folder)
        stack.callback(process.kill)
        process.wait_until(lambda: _answers(url))
        yield url


def _answers(url: str) -> bool:
    try:
        psycopg.connect(url, connect_timeout=5).close()
    except psycopg.OperationalError:
        return False
    return True
