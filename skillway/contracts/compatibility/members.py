"""Compares the fields of objects and the items of arrays.

An object that declares its fields is taken to hold only those, so declaring one more is no gap.
"""

from collections.abc import Callable, Iterator

from skillway.contracts.compatibility.budget import Budget
from skillway.contracts.compatibility.findings import shown
from skillway.contracts.compatibility.gaps import Gap, limited
from skillway.contracts.compatibility.graph import Node
from skillway.contracts.compatibility.shapes import Nodes, Shape, field_of, item_of

_REQUIRED = Gap("required", "is now required", "may now be missing")
_UNDECLARED = Gap("properties", "is no longer accepted", "is new, where no other field was allowed")
_DROPPED = Gap("properties", "", "is no longer returned")
_CLOSED = Gap(
    "additionalProperties", "no longer accepts undeclared fields", "may now have undeclared fields"
)


class Members:
    """Finds the gaps in an object's fields or an array's items. `gaps` compares their values."""

    def __init__(
        self, gaps: Callable[[Nodes, Node], list[Gap]], budget: Budget, *, is_output: bool
    ) -> None:
        self._gaps = gaps
        self._budget = budget
        self._is_output = is_output

    def field_gaps(self, shape: Shape, wide: Node) -> Iterator[Gap]:
        names = shape.declared | dict.fromkeys(wide.named("properties"))
        patterns = len(shape.parts("patternProperties")) + len(wide.named("patternProperties"))
        self._budget.spend((1 + len(names)) * (len(shape.nodes) + patterns))
        dropped = {
            name: None
            for name, part in wide.named("properties").items()
            if self._is_output and name not in shape.declared and not part.impossible
        }
        yield from (_DROPPED.under(f".{name}") for name in dropped)
        for name in wide.rules.get("required", ()):
            if name not in shape.required and name not in dropped:
                yield _REQUIRED.under(f".{name}")
        for name in names:
            if name not in dropped and shape.may_have(name):
                for part in field_of(wide, name):
                    found = (
                        [_UNDECLARED] if part.impossible else self._gaps(shape.field(name), part)
                    )
                    yield from (gap.under(f".{name}") for gap in found)
        if shape.open_ended:
            yield from self._undeclared_gaps(shape, wide)
        yield from self._name_gaps(shape, wide)

    def item_gaps(self, shape: Shape, wide: Node) -> Iterator[Gap]:
        leading = max(len(node.named("prefixItems")) for node in (*shape.nodes, wide))
        self._budget.spend((1 + leading) * len(shape.nodes))
        for index in range(int(min(leading + 1, shape.most_items))):
            step = f"[{index}]" if index < leading else "[]"
            for part in item_of(wide, index):
                yield from (gap.under(step) for gap in self._gaps(shape.item(index), part))

    def _undeclared_gaps(self, shape: Shape, wide: Node) -> Iterator[Gap]:
        patterns = wide.named("patternProperties")
        # A field falls under one of the narrow patterns, or under none of them.
        sources: list[tuple[str | None, Nodes]] = [(None, shape.parts("additionalProperties"))]
        for node in shape.nodes:
            sources += [(key, (part,)) for key, part in node.named("patternProperties").items()]
        known = {pattern for pattern, _ in sources}
        for pattern, narrow in sources:
            if any(node.impossible for node in narrow):
                continue
            self._budget.spend(len(patterns))
            parts = [part for key, part in patterns.items() if key == pattern or key not in known]
            if pattern not in patterns:
                parts += wide.each("additionalProperties")
            for part in parts:
                if part.impossible:
                    yield _CLOSED
                else:
                    yield from (gap.under(".*") for gap in self._gaps(narrow, part))

    def _name_gaps(self, shape: Shape, wide: Node) -> Iterator[Gap]:
        if rule := wide.one("propertyNames"):
            names = {"type": ["string"]} if shape.open_ended else {"enum": list(shape.declared)}
            found = self._gaps((Node(names), *shape.parts("propertyNames")), rule)
            yield from (gap.under(".<name>") for gap in found)
        for name, needed in wide.rules.get("dependentRequired", {}).items():
            held = {n for rule in shape.rules("dependentRequired") for n in rule.get(name, ())}
            for other in needed if shape.may_have(name) else ():
                if other not in held and other not in shape.required and other != name:
                    limit = f"come with {shown(other)}"
                    yield limited("dependentRequired", limit).under(f".{name}")
