"""Decides whether every value that a narrow schema allows fits a wide one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from skillway.contracts.compatibility.bounds import bound_gaps, integers_in
from skillway.contracts.compatibility.budget import Budget
from skillway.contracts.compatibility.findings import listed, shown
from skillway.contracts.compatibility.gaps import VALUES, Gap, limited, refused, undecided
from skillway.contracts.compatibility.graph import Node, exactly
from skillway.contracts.compatibility.members import Members
from skillway.contracts.compatibility.overlap import Overlap, may_be_kind, must_be_kind
from skillway.contracts.compatibility.shapes import Nodes, Shape, shapes_of

_MOST_GAPS = 200
_OPAQUE = {
    "object": ("unevaluatedProperties",),
    "array": ("unevaluatedItems", "contains"),
}


class Inclusion:
    """One comparison. In an output, a field that only the wide schema declares is a gap."""

    def __init__(self, *, is_output: bool) -> None:
        self._is_output = is_output
        self._budget = Budget()
        self._overlap = Overlap(self._budget)
        self._members = Members(self.gaps, self._budget, is_output=is_output)
        self._known: dict[tuple[Nodes, Node], list[Gap]] = {}
        self._assumed: set[tuple[Nodes, Node]] = set()

    def gaps(self, narrow: Nodes, wide: Node) -> list[Gap]:
        narrow, wide = tuple(map(_referent, narrow)), _referent(wide)
        key = (narrow, wide)
        self._budget.spend()
        if key in self._known:
            self._assumed.add(key)
            return self._known[key]
        if not (wide.rules or wide.parts) or any(self._overlap.same(n, wide) for n in narrow):
            return []
        # A recursive schema meets this pair again further down, where it is assumed to have no
        # gaps.
        earlier = len(self._known)
        self._known[key] = []
        self._assumed.discard(key)
        with self._budget.deeper():
            shapes = shapes_of(narrow, self._budget)
            found = _first(gap for shape in shapes for gap in self._shape_gaps(shape, wide))
        if found and key in self._assumed:
            # The assumption was wrong, so forget the verdicts of "no gaps" that may rest on it.
            self._budget.spend(len(self._known) // 16)
            for later in list(self._known)[earlier:]:
                if not self._known[later]:
                    del self._known[later]
        self._known[key] = found
        return found

    def _shape_gaps(self, shape: Shape, wide: Node) -> list[Gap]:
        if any(self._overlap.same(node, wide) for node in shape.nodes):
            return []
        with self._budget.deeper():
            if shape.single and not wide.admits(shape.value):
                return [refused(shown(shape.value))]
            if not shape.single and not must_be_kind(shape, wide):
                fraction = "a fraction" if may_be_kind(shape, wide) else None
                return [refused(fraction or _with_article(shape.kind))]
            found = [] if shape.single else self._own_gaps(shape, wide)
            for part in wide.each("allOf"):
                found += self._shape_gaps(shape, part)
            found += self._union_gaps(shape, wide) + self._condition_gaps(shape, wide)
            self._budget.spend(len(found))
            return found

    def _own_gaps(self, shape: Shape, wide: Node) -> list[Gap]:
        found = [*self._enum_gaps(shape, wide), *bound_gaps(shape, wide, is_output=self._is_output)]
        if shape.kind == "object":
            found += self._members.field_gaps(shape, wide)
        elif shape.kind == "array":
            found += self._members.item_gaps(shape, wide)
        opaque = [keyword for keyword in _OPAQUE.get(shape.kind, ()) if keyword in wide.parts]
        return found + [undecided(keyword, f"it changed under {keyword}") for keyword in opaque]

    def _enum_gaps(self, shape: Shape, wide: Node) -> Iterator[Gap]:
        if (options := wide.rules.get("enum")) is None:
            return
        self._budget.spend(len(options))
        if (values := integers_in(shape)) is not None:
            self._budget.spend(len(values) * len(shape.nodes))
            yield from (refused(shown(value)) for value in values if not wide.admits(value))
        elif not options:
            yield refused(_with_article(shape.kind))
        elif not any(
            not self._shape_gaps(shape, exactly(option))
            for option in options
            if isinstance(option, dict | list)
        ):
            yield limited("enum", f"be one of {listed([shown(option) for option in options])}")

    def _union_gaps(self, shape: Shape, wide: Node) -> list[Gap]:
        branches = wide.each("anyOf") + wide.each("oneOf")
        misses = []
        for branch in branches:
            if found := self._shape_gaps(shape, branch):
                misses.append((branch, found))
            elif "anyOf" in wide.parts or self._fits_no_other(shape, branch, branches):
                return []
            else:
                return [undecided("oneOf", "a value may fit more than one form of its oneOf")]
        if not misses:
            return []
        if not shape.single and (values := integers_in(shape)) is not None:
            singles = (replace(shape, value=value) for value in values)
            return _first(gap for single in singles for gap in self._union_gaps(single, wide))
        # The closest branch explains best. For `X | None`, it tells what changed within X.
        return min(misses, key=lambda miss: self._distance(shape, *miss))[1]

    def _fits_no_other(self, shape: Shape, fitting: Node, branches: list[Node]) -> bool:
        others = list(branches)
        others.remove(fitting)
        return all(self._overlap.disjoint(shape, other) for other in others)

    def _distance(self, shape: Shape, branch: Node, gaps: list[Gap]) -> tuple[bool, bool, int]:
        other_kind = any(gap.keyword == VALUES and not gap.path for gap in gaps)
        other_tag = any(gap.keyword == VALUES for gap in gaps)
        return other_kind, other_tag and self._overlap.disjoint(shape, branch), len(gaps)

    def _condition_gaps(self, shape: Shape, wide: Node) -> list[Gap]:
        if (banned := wide.one("not")) and not self._overlap.disjoint(shape, banned):
            return [undecided("not", "it changed under not")]
        applying = [
            part
            for name, part in wide.named("dependentSchemas").items()
            if shape.kind == "object" and shape.may_have(name)
        ]
        if condition := wide.one("if"):
            applying += [] if self._overlap.disjoint(shape, condition) else wide.each("then")
            applying += wide.each("else") if self._shape_gaps(shape, condition) else []
        if any(self._shape_gaps(shape, part) for part in applying):
            return [undecided("if", "a conditional rule changed")]
        return []


def _referent(node: Node) -> Node:
    """What a bare `$ref` points at, so that all references to one definition share its result."""
    bare = not node.rules and len(node.parts) == 1 and len(node.named("allOf")) == 1
    return node.each("allOf")[0] if bare else node


def _first(gaps: Iterable[Gap]) -> list[Gap]:
    return list(dict.fromkeys(islice(gaps, _MOST_GAPS)))


def _with_article(kind: str) -> str:
    return f"an {kind}" if kind[0] in "aeiou" else f"a {kind}"
