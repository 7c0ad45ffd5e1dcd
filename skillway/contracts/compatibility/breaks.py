"""What would break a caller of the old contract, if the new one served its calls."""

from skillway.contracts.compatibility.findings import Break, shown
from skillway.contracts.compatibility.gaps import Gap, as_breaks, undecided
from skillway.contracts.compatibility.graph import Node, UndecidableError, graph_of
from skillway.contracts.compatibility.inclusion import Inclusion
from skillway.contracts.contract import Contract, riskier
from skillway.contracts.json_text import canonical
from skillway.contracts.schemas import Schema, closed


def breaking_changes(old: Contract, new: Contract) -> list[Break]:
    """Empty if `new` accepts every input that `old` did, and keeps all of `old`'s promises."""
    accepted = _gaps(closed(old.input_schema), closed(new.input_schema), is_output=False)
    found = as_breaks(accepted, "input")
    if old.output_schema and new.output_schema is None:
        found.append(Break("output", "is no longer described, so nothing is promised", "schema"))
    elif old.output_schema:
        promised = _gaps(new.output_schema or {}, old.output_schema, is_output=True)
        found += as_breaks(promised, "output")
    if riskier(new.effect, old.effect):
        found.append(Break("effect", f"is now {new.effect}, which is riskier than {old.effect}"))
    for name in sorted(set(new.requires) - set(old.requires)):
        found.append(Break("requires", f"the session must now hold {shown(name)}"))
    for name in sorted(set(old.provides) - set(new.provides)):
        found.append(Break("provides", f"the session no longer gets {shown(name)}"))
    return found


def _gaps(narrow: Schema, wide: Schema, *, is_output: bool) -> list[Gap]:
    if canonical(narrow) == canonical(wide):
        return []
    # Arguments are an object, whether or not their schema says so.
    given = () if is_output else (Node({"type": ["object"]}),)
    try:
        return Inclusion(is_output=is_output).gaps((*given, graph_of(narrow)), graph_of(wide))
    except UndecidableError as error:
        return [undecided("", str(error))]
