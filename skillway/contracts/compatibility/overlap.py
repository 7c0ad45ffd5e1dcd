"""Proofs that two schemas are the same, or share no value. False means only "not proven"."""

from skillway.contracts.compatibility.bounds import is_whole
from skillway.contracts.compatibility.budget import Budget
from skillway.contracts.compatibility.graph import Node
from skillway.contracts.compatibility.shapes import Shape, allows_kind, field_of, shapes_of

_FIELD_DEPTH = 2


class Overlap:
    """Makes these proofs for one comparison, within its budget, and caches their results."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._same: dict[tuple[Node, Node], bool] = {}

    def same(self, one: Node, other: Node) -> bool:
        came_from: dict[tuple[Node, Node], tuple[Node, Node] | None] = {(one, other): None}
        waiting = [(one, other)]
        for pair in waiting:
            self._budget.spend()
            left, right = pair
            if self._same.get(pair):
                continue
            if pair in self._same or left.fingerprint != right.fingerprint:
                # Every pair that leads to this one differs too. Cache that for later searches.
                step: tuple[Node, Node] | None = pair
                while step:
                    self._same[step] = False
                    step = came_from[step]
                return False
            for keyword, parts in left.parts.items():
                self._budget.spend(len(parts) // 4)
                for key, part in parts.items():
                    if (child := (part, right.parts[keyword][key])) not in came_from:
                        came_from[child] = pair
                        waiting.append(child)
        self._same |= dict.fromkeys(waiting, True)
        return True

    def disjoint(self, shape: Shape, node: Node, depth: int = _FIELD_DEPTH) -> bool:
        """Whether no value of the shape fits the node."""
        with self._budget.deeper():
            if self._own_rules_exclude(shape, node, depth):
                return True
            if branches := node.each("anyOf") + node.each("oneOf"):
                return all(self.disjoint(shape, branch, depth) for branch in branches)
            return any(self.disjoint(shape, part, depth) for part in node.each("allOf"))

    def _own_rules_exclude(self, shape: Shape, node: Node, depth: int) -> bool:
        if shape.single:
            return not node.admits(shape.value)
        if node.impossible or not may_be_kind(shape, node):
            return True
        if shape.kind != "object" or depth == 0:
            return False
        required = node.rules.get("required", ())
        self._budget.spend(len(required) + len(shape.required))
        if not all(map(shape.may_have, required)):
            return True
        return any(
            all(
                self.disjoint(value, part, depth - 1)
                for value in shapes_of(shape.field(name), self._budget)
            )
            for name in sorted(shape.required.union(required))
            for part in field_of(node, name)
        )


def may_be_kind(shape: Shape, node: Node) -> bool:
    return allows_kind(node, "integer" if shape.kind == "number" else shape.kind)


def must_be_kind(shape: Shape, node: Node) -> bool:
    whole = shape.kind == "number" and is_whole(shape)
    return allows_kind(node, "integer" if whole else shape.kind)
