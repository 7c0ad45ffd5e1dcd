"""A real small model, served by Ollama on a free loopback port.

The first use downloads SmolLM2-1.7B-Instruct (3.2 GB) and imports it into the user's cache.
"""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import psutil
from huggingface_hub import snapshot_download
from platformdirs import user_cache_path

from tests.support.programs import program

_FILES = ["config.json", "tokenizer*.json", "special_tokens_map.json", "model.safetensors"]
_MODELFILE = Path(__file__).with_suffix(".Modelfile")


@dataclass(frozen=True)
class SmallModel:
    url: str
    name: str
    server: psutil.Process

    def cpu_seconds(self) -> float:
        return sum(sum(p.cpu_times()[:2]) for p in [self.server, *self.server.children()])


@contextmanager
def small_model(size: str = "1.7B") -> Iterator[SmallModel]:
    """The other sizes are 360M and 135M."""
    ollama = str(program("ollama"))
    home = user_cache_path("skillway", ensure_exists=True) / "ollama-home"
    home.mkdir(exist_ok=True)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {name: value for name, value in os.environ.items() if "OLLAMA" not in name}
    environment |= {"HOME": str(home), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    environment["OLLAMA_KEEP_ALIVE"] = "-1"

    def succeeds(*arguments: str) -> bool:
        done = subprocess.run([ollama, *arguments], env=environment, capture_output=True)
        return done.returncode == 0

    log_path = home / "server.log"
    with log_path.open("w") as log:
        server = subprocess.Popen([ollama, "serve"], env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while not succeeds("list"):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Ollama did not start. See {log_path}.")
            time.sleep(0.2)
        name = f"smollm2:{size}-{sha256(_MODELFILE.read_bytes()).hexdigest()[:8]}"
        if not succeeds("show", name):
            with tempfile.TemporaryDirectory(dir=home) as folder:
                # Ollama does not follow the links of Hugging Face's cache.
                repository = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
                weights = snapshot_download(repository, allow_patterns=_FILES)
                shutil.copytree(weights, Path(folder, "weights"))
                shutil.copy(_MODELFILE, Path(folder, "Modelfile"))
                create = [ollama, "create", name, "--quantize", "q8_0"]
                subprocess.run(create, cwd=folder, env=environment, check=True)
        yield SmallModel(f"http://{host}/v1", name, psutil.Process(server.pid))
    finally:
        server.terminate()
        server.wait()
