"""A real kube-apiserver on loopback. It has no nodes, so it runs no pod."""

import json
import secrets
import subprocess
from contextlib import ExitStack

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from skillway.dev.programs import installed_program
from tools.harness.ports import reserved_port
from tools.harness.processes import Process, clean_environment


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.kubectl_path = installed_program("kubectl", "kubernetes-client")
        # With a config of its own, kubectl can reach none of the user's clusters.
        self.environment = clean_environment() | {
            "KUBECONFIG": str(folder / "kubeconfig"),
            "KUBECACHEDIR": str(folder / "cache"),
        }
        self._stack = ExitStack()

    def __enter__(self):
        with ExitStack() as self._stack:
            server = self._start_apiserver(self._start_etcd())
            server.wait_until(lambda: self.run("get", "--raw", "/readyz").returncode == 0, 180)
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def run(self, *arguments, stdin=None):
        command = [self.kubectl_path, *arguments]
        return subprocess.run(
            command, input=stdin, env=self.environment, capture_output=True, text=True
        )

    def kubectl(self, *arguments, stdin=None):
        done = self.run(*arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _start(self, name, package, *arguments):
        command = [installed_program(name, package), *arguments]
        process = Process(command, self.folder / f"{name}.log", self.environment, self.folder)
        self._stack.callback(process.kill)
        return process

    def _start_etcd(self):
        client, peer = (f"http://127.0.0.1:{reserved_port()}" for _ in range(2))
        self._start(
            "etcd",
            "etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        return client

    def _start_apiserver(self, etcd):
        port, token = reserved_port(), secrets.token_hex(16)
        key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        (self.folder / "accounts.key").write_bytes(key)
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        return self._start(
            "kube-apiserver",
            "kubernetes-server",
            f"--etcd-servers={etcd}",
            f"--secure-port={port}",
            f"--cert-dir={self.folder}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        )
