"""`skillway trace`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skillway.cli import options

if TYPE_CHECKING:
    from rich.tree import Tree

Record = dict[str, Any]


@dataclass(slots=True)
class _Node:
    """One line of the tree. Lines under the same parent are sorted by `at`, a Unix time."""

    at: float
    text: str
    children: list["_Node"] = field(default_factory=list)


def trace(
    trace_id: Annotated[
        str, typer.Argument(metavar="ID", help="The trace_id of a result, or the id of a chat.")
    ],
    url: options.Url = options.DEFAULT_URL,
    as_json: options.AsJson = False,
) -> None:
    """Show a chat's or a request's calls as a tree."""
    from rich.tree import Tree

    from skillway.cli import output
    from skillway.cli.api import Api
    from skillway.contracts.errors import SkillwayError

    wanted = trace_id.strip().lower().removeprefix("chatcmpl-")
    records = Api(url).pages("/v1/audit", "records", trace_id=wanted, limit=1000)
    found = list(records)[::-1] if wanted else []
    if not found:
        raise SkillwayError(f"The audit log has no trace {trace_id!r} among the skills you run.")
    if as_json:
        output.print_json({"records": found})
        return
    root = Tree(f"Trace {wanted}, {output.local_time(found[0]['at'])}")
    _draw(root, _nested(found))
    output.console().print(root)
    if hidden := Api(url).get("/v1/audit", trace_id=wanted, limit=1)["hidden"]:
        in_chat = any(record.get("origin") == "chat" for record in found)
        why = ", or the chat, which only an admin of every skill sees" if in_chat else ""
        output.say(f"Not shown: {hidden} more, of skills that you are not an admin of{why}.")


def _nested(records: list[Record]) -> list[_Node]:
    """Takes the oldest record first.

    A call's record does not name its chat, and a client may send several chats in one trace. So a
    call that a chat made goes under the latest chat of the same caller and user before it.
    """
    start, top = _time(records[0]), list[_Node]()
    by_id: dict[str | None, _Node] = {}
    chats: dict[tuple[str, str | None], _Node] = {}
    for record in records:
        who, parent = (record["caller"], record["user"]), by_id.get(record.get("parent"))
        node = by_id[record["id"]] = _Node(_time(record), _line(record, start))
        if record["kind"] == "chat":
            node.children += _chat_details(record, start)
            chats[who] = node
        elif len(attempts := record.get("attempts", ())) > 1:
            node.children += (
                _Node(0, f"attempt on {attempt['instance']}: {attempt['code'] or 'success'}")
                for attempt in attempts
            )
        if parent is None and record.get("origin") == "chat":
            parent = chats.get(who)
        (parent.children if parent else top).append(node)
    return top


def _draw(tree: "Tree", nodes: list[_Node]) -> None:
    from skillway.terminal import printable

    for node in sorted(nodes, key=lambda node: node.at):
        _draw(tree.add(printable(node.text)), node.children)


def _chat_details(chat: Record, start: float) -> Iterator[_Node]:
    if chat["model_requests"]:
        offered = ", ".join(f"{each['skill']} {each['version']}" for each in chat["offered"])
        yield _Node(0, f"offered {offered or 'no skill'}")
    for request in chat["model_requests"]:
        at, outcome = float(request["started_at"]), request["code"] or "success"
        times = _times(at - start, request["seconds"])
        yield _Node(at, f"model request  {times}{_tokens(request)}  {outcome}")


def _line(record: Record, start: float) -> str:
    times = _times(_time(record) - start, record.get("seconds"))
    line = f"{_name(record)}  {times}{_tokens(record)}  {record['outcome']}"
    if "stage" in record:
        line += f" at {record['stage']}"
    # The record of a replay or a judge has a stage, but no message.
    return f"{line}: {record['message']}" if "stage" in record and "message" in record else line


def _name(record: Record) -> str:
    marks = ["compensation"] if record.get("purpose") == "compensation" else []
    if record.get("resumed"):
        marks.append("resumed from its record" if record.get("replayed") else "resumed")
    if record["kind"] == "chat":
        name = f"chat with {record['model']}" if record["model"] else "chat"
        marks += [f"session {record['session']}"] if record["session"] else []
        marks += ["repeat of an earlier request"] if record.get("replayed") else []
    else:
        skill = " ".join(filter(None, (record["skill"], record["version"])))
        name = skill or record.get("request", "")
    return f"{name} ({', '.join(marks)})" if marks else name


def _times(offset: float, seconds: float | None) -> str:
    took = "" if seconds is None else f", took {seconds * 1000:.1f} ms"
    return f"+{offset * 1000:.0f} ms{took}"


def _tokens(spent: Record) -> str:
    if not (spent.get("input_tokens") or spent.get("output_tokens")):
        return ""
    about = "about " if spent.get("tokens_estimated") else ""
    return f", {about}{spent['input_tokens']:,} tokens in and {spent['output_tokens']:,} out"


def _time(record: Record) -> float:
    return datetime.fromisoformat(record["at"]).timestamp()
