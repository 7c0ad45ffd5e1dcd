"""`skillway rollout`."""

import typer

app = typer.Typer()
