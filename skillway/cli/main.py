"""The `skillway` command. A command's module imports what it needs only when it runs."""

import sys
from typing import Annotated

import typer

from skillway.cli import (
    approvals,
    audit,
    call,
    chat,
    check,
    dev,
    diff,
    eval,  # noqa: A004
    explain,
    feedback,
    gateway,
    history,
    jobs,
    login,
    new,
    protos,
    register,
    replay,
    rollout,
    rules,
    serve,
    skills,
    split,
    switches,
    trace,
    undo,
    usage,
)

app = typer.Typer(
    help="A service mesh for LLM skills. Start with `skillway dev`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("skillway"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


for command in (
    dev.dev,
    new.new,
    serve.serve,
    register.register,
    gateway.gateway,
    login.login,
    login.logout,
    skills.skills,
    call.call,
    jobs.jobs,
    chat.chat,
    explain.explain,
    approvals.approvals,
    check.check,
    diff.diff,
    replay.replay,
    feedback.feedback,
    split.split,
    undo.undo,
    history.history,
    switches.disable,
    switches.enable,
    switches.retire,
    audit.audit,
    trace.trace,
    usage.usage,
    protos.protos,
):
    app.command()(command)
app.command("eval")(eval.evaluate)
app.add_typer(rollout.app, name="rollout")
app.add_typer(rules.app, name="rules")


def main() -> None:
    try:
        app(prog_name="skillway")
    except Exception as error:
        from skillway.contracts.errors import Refusal, SkillwayError
        from skillway.terminal import printable

        if not isinstance(error, SkillwayError | Refusal):
            raise
        sys.exit(printable(str(error)))
