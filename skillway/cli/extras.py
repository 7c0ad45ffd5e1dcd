"""Says which extra to install, when a command needs one that is missing."""

from importlib.util import find_spec

from skillway.contracts.errors import SkillwayError

_MODULES = {
    "gateway": (
        "sqlalchemy",
        "alembic",
        "pybreaker",
        "prometheus_client",
        "watchfiles",
        "bm25s",
        "cel_expr_python",
    ),
    "adapters": ("mcp", "yaml"),
    "embeddings": ("fastembed",),
}


def require_extra(extra: str, what: str) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        raise SkillwayError(
            f"{what} needs the extra skillway[{extra}]. Install again from the same path or git "
            f'URL, as in: pip install ".[{extra}]"'
        )
