"""Options that several commands share. Each option can also be set as SKILLWAY_<OPTION>."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from skillway.terminal import LogFormat

DEFAULT_HTTP = "127.0.0.1:8080"
DEFAULT_GRPC = "127.0.0.1:50051"
DEFAULT_URL = f"http://{DEFAULT_HTTP}"
DEFAULT_MESH = "skillway"


def option(name: str, meaning: str, metavar: str | None = None, **more: Any) -> Any:
    variable = "SKILLWAY_" + name.upper().replace("-", "_")
    return typer.Option(
        f"--{name}", help=meaning, metavar=metavar, envvar=variable, show_envvar=False, **more
    )


def _checked_build(build: str | None) -> str | None:
    from skillway.contracts.builds import check_build_id
    from skillway.contracts.errors import SkillwayError

    if build == "":
        raise SkillwayError("--build is empty. Give an ID such as a commit hash, or leave it out.")
    if build is not None:
        check_build_id(build)
    elif os.getenv("SKILLWAY_BUILD") == "":
        # An image that was built without its build argument has this, and must still start.
        typer.echo("SKILLWAY_BUILD is empty, so the versions name no build.", err=True)
    return build


Name = Annotated[str, typer.Argument(metavar="NAME", help="The skill's name.")]
AsJson = Annotated[bool, option("json", "Print JSON.")]
Url = Annotated[
    str, option("url", "The gateway's HTTP address; use SKILLWAY_API_KEY or `login`.", "URL")
]
User = Annotated[str | None, option("user", "The end user to act for.", "ID")]
AllowBreaking = Annotated[bool, option("allow-breaking", "Give weight to a breaking version.")]
Build = Annotated[
    str | None, option("build", "Make version 1.0.0 into 1.0.0+ID.", "ID", callback=_checked_build)
]
MeshName = Annotated[str, option("mesh", "Keeps meshes on one Consul apart.", "NAME")]
Logs = Annotated[LogFormat, option("log-format", "How to write the log.")]
Http = Annotated[str, option("http", "Where to serve HTTP.", "HOST:PORT")]
Grpc = Annotated[str, option("grpc", "Where to serve gRPC.", "HOST:PORT")]
Listen = Annotated[str, option("listen", "Where to listen; port 0 is any free one.", "HOST:PORT")]
Advertise = Annotated[str | None, option("advertise", "The host at which others reach it.", "HOST")]
TlsCert = Annotated[Path | None, option("tls-cert", "Serve TLS with this certificate.", "FILE")]
TlsKey = Annotated[Path | None, option("tls-key", "That certificate's key.", "FILE")]
TlsCa = Annotated[Path | None, option("tls-ca", "Require a gateway's certificate from it.", "FILE")]
GatewayName = Annotated[str, option("gateway-name", "The name in that certificate.", "NAME")]
ModelUrl = Annotated[
    str | None, option("model-url", "An OpenAI-compatible server, for chat.", "URL")
]
Model = Annotated[str | None, option("model", "The model that chat uses.", "NAME")]
ModelApi = Annotated[
    str | None, option("model-api", "chat, or responses: the default for OpenAI.", "API")
]
ModelParams = Annotated[
    str | None, option("model-params", "Default parameters for the model.", "JSON")
]
Embeddings = Annotated[str | None, option("embeddings", "Search by meaning too.", "MODEL")]
