"""Finds where a value breaks its schema, in bounded time.

The search asks jsonschema-rs which fields and items are invalid, and descends only into those. It
visits each pair of a subschema and a path once, so the branches of a recursive union share their
results. After `_BROAD_STEPS` it follows only one invalid child of each value. After `_MOST_STEPS`
it stops, and names the deepest value that it knows to be invalid.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import compress, count, filterfalse, islice
from operator import not_
from typing import Any

import jsonschema_rs

from skillway.contracts.json_text import has_more_values
from skillway.contracts.keywords import PATTERN, UNIQUE_ITEMS, BoundedSchema
from skillway.contracts.patterns import too_slow
from skillway.contracts.subschemas import Schema, applying, resolve
from skillway.contracts.work import Work

Path = tuple[str | int, ...]

# These three stand in for a keyword in a `Fault`.
# The value is invalid, and the search did not learn why.
UNEXPLAINED = "unexplained"
# The value was too much work to check.
LIMIT = "limit"
# The value fits no branch of an `anyOf` or a `oneOf`.
UNION = "union"

_BROAD_STEPS = 800
_MOST_STEPS = 1600
# A step over a large value is slow, so those steps are bounded by time too.
_MOST_SECONDS = 0.04
# These bound the recursion of the code that reads the faults.
_LONGEST_PATH = 100
_MOST_NESTED_UNIONS = 150
_SMALL_VALUE = 200
_MOST_TAGS = 32
_LONGEST_TAG = 256

# Keywords that are checked without descending into the value. Each group is checked together.
_GROUPS = (
    ("type",), ("const",), ("enum",), ("format",), ("pattern",), (PATTERN,), ("minLength",),
    ("maxLength",), ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"),
    ("multipleOf",), ("minItems",), ("maxItems",), (UNIQUE_ITEMS,), ("minProperties",),
    ("maxProperties",), ("dependentRequired",),
)  # fmt: skip
# Keywords that the search does not descend into. They are blamed when nothing else is wrong.
_OPAQUE = (
    "unevaluatedProperties", "unevaluatedItems", "propertyNames", "contains", "not",
    "dependencies", "$dynamicRef", "$recursiveRef",
)  # fmt: skip


@dataclass(frozen=True, slots=True, eq=False)
class Fault:
    """One keyword that one part of a value breaks."""

    path: Path
    value: Any = field(repr=False)
    keyword: str
    # What the schema has under the keyword, or the names of the missing or surplus fields.
    expected: Any = None
    # A validator for this keyword alone, which supplies the error message.
    check: jsonschema_rs.Validator | None = None
    # For a union, what is wrong with the value as each branch.
    branches: tuple[list["Fault"], ...] = field(default=(), repr=False)
    # Whether the value is `null` in a field that `properties` names, or blank in an optional one.
    empty_field: bool = False


# A visit asks for other visits by yielding them, so a deep value needs no deep call stack.
_Visit = Generator[tuple[Any, Any, Path], list[Fault], list[Fault]]
_Check = tuple[str, jsonschema_rs.Validator]


class FaultFinder:
    """Finds faults against one schema, and caches a validator for each subschema."""

    def __init__(self, schema: BoundedSchema) -> None:
        self.root = schema.document
        self.ignores_beside_ref = "/draft-0" in str(self.root.get("$schema"))
        self._schema = schema
        self._parts = schema.compile_parts()
        self._pointers = dict(_pointers(self.root))
        self._checks: dict[int, list[_Check]] = {}
        self._matchers: dict[str, jsonschema_rs.Validator] = {}
        self._tags: dict[int, list[tuple[str, set[str]]]] = {}

    def faults(self, value: Any, most: int, work: Work) -> list[Fault]:
        """The faults of a value that is known to be invalid. There is always at least one."""
        faults = [] if work.names_undecided else _Search(self, most, work).run(value)
        if work.exceeded and not any(fault.keyword in (LIMIT, UNION) for fault in faults):
            faults = [fault for fault in faults if fault.keyword != UNEXPLAINED]
            return [Fault((), value, LIMIT, work.exceeded), *faults]
        return faults or [Fault((), value, UNEXPLAINED)]

    def test(self, part: Any) -> Callable[[Any], bool]:
        """A predicate for whether a value is valid against one subschema."""
        compiled = self._parts.get(self._pointers[id(part)]) if isinstance(part, dict) else None
        return compiled.is_valid if compiled else lambda _: part is not False

    def checks(self, part: Schema) -> list[_Check]:
        if id(part) not in self._checks:
            groups = ({name: part[name] for name in group if name in part} for group in _GROUPS)
            self._checks[id(part)] = [
                (next(iter(group)), self._schema.compile_alone(group)) for group in groups if group
            ]
        return self._checks[id(part)]

    def matcher(self, pattern: str) -> Callable[[str], bool]:
        if pattern not in self._matchers:
            self._matchers[pattern] = self._schema.compile_alone({"pattern": pattern})
        return self._matchers[pattern].is_valid

    def selected(self, branches: list[Any], value: Any) -> list[Any]:
        """The branches of a union, without those that a field such as `kind` rules out."""
        if not isinstance(value, dict):
            return branches
        # Ignore case, since argument cleaning can correct it.
        agreements = [
            [
                value[name].strip().casefold() in allowed
                for name, allowed in self._tags_of(branch)
                if isinstance(value.get(name), str) and len(value[name]) < _LONGEST_TAG
            ]
            for branch in branches
        ]
        if not any(agreed and all(agreed) for agreed in agreements):
            return branches
        return list(compress(branches, map(all, agreements)))

    def _tags_of(self, branch: Any) -> list[tuple[str, set[str]]]:
        if isinstance(branch, dict) and "$ref" in branch:
            branch = resolve(branch["$ref"], self.root)
        if not isinstance(branch, dict) or not branch:
            return []
        if id(branch) not in self._tags:
            allowed = {
                name: [schema["const"]] if "const" in schema else schema.get("enum", ())
                for name, schema in branch.get("properties", {}).items()
                if isinstance(schema, dict)
            }
            self._tags[id(branch)] = [
                (name, {str(option).strip().casefold() for option in options})
                for name, options in allowed.items()
                if 0 < len(options) <= _MOST_TAGS
            ]
        return self._tags[id(branch)]


class _Search:
    def __init__(self, finder: FaultFinder, most: int, work: Work) -> None:
        self._finder = finder
        self._most = most
        self._work = work
        self._steps = 0
        self._unions = 0
        self._deadline = time.thread_time() + _MOST_SECONDS
        self._stopped = False

    def run(self, value: Any) -> list[Fault]:
        known: dict[tuple[int, Path], list[Fault]] = {}
        stack = [((id(self._finder.root), Path()), self._visit(self._finder.root, value, ()))]
        answer: Any = None
        while stack:
            key, visit = stack[-1]
            try:
                part, child, path = visit.send(answer)
            except StopIteration as end:
                answer = known[key] = end.value
                stack.pop()
                continue
            key = id(part), path
            if (answer := known.get(key)) is None:
                # This placeholder ends the recursion of a schema that refers directly to itself.
                known[key] = []
                stack.append((key, self._visit(part, child, path)))
        return list(answer)

    def _visit(self, part: Any, value: Any, path: Path) -> _Visit:
        if part is False:
            return [Fault(path, value, "false")]
        if not isinstance(part, dict) or not part or not self._may_step(value, path):
            return []
        faults: list[Fault] = []
        if "$ref" in part and (target := resolve(part["$ref"], self._finder.root)):
            faults += yield target, value, path
            if len(part) == 1 or self._finder.ignores_beside_ref:
                return faults
        faults += self._own_faults(part, value, path)
        if isinstance(value, dict):
            faults += yield from self._fields(part, value, path)
        elif isinstance(value, list):
            faults += yield from self._items(part, value, path)
        for other in self._also_applying(part, value):
            faults += yield other, value, path
        for keyword in ("anyOf", "oneOf"):
            if keyword in part:
                faults += yield from self._union(keyword, part[keyword], value, path)
        return list(dict.fromkeys(faults)) or self._opaque_faults(part, value, path)

    def _may_step(self, value: Any, path: Path) -> bool:
        self._steps += 1
        self._stopped |= (
            self._steps > _MOST_STEPS
            or len(path) > _LONGEST_PATH
            or self._unions > _MOST_NESTED_UNIONS
            or (time.thread_time() > self._deadline and has_more_values(value, _SMALL_VALUE))
        )
        return not self._stopped

    def _own_faults(self, part: Schema, value: Any, path: Path) -> Iterator[Fault]:
        for keyword, check in self._finder.checks(part):
            if check.is_valid(value):
                continue
            if keyword == PATTERN and (part[keyword], value) in self._work.undecided:
                yield Fault(path, value, LIMIT, too_slow(part[keyword]))
            else:
                yield Fault(path, value, keyword, part[keyword], check)
        if isinstance(value, dict):
            missing = (name for name in part.get("required", ()) if name not in value)
            yield from (Fault(path, value, "required", name) for name in islice(missing, 10))

    def _fields(self, part: Schema, value: dict[str, Any], path: Path) -> _Visit:
        declared, patterns = part.get("properties", {}), part.get("patternProperties", {})
        named = (
            (name, declared[name]) for name in min(value, declared, key=len)
            if name in value and name in declared
        )  # fmt: skip
        faults = yield from self._children(self._wrong(named, value), value, path)
        faults = [
            replace(fault, empty_field=True)
            if len(fault.path) == len(path) + 1 and _is_empty(fault, part)
            else fault
            for fault in faults
        ]
        others: Iterable[str] = (name for name in value if name not in declared)
        for pattern, schema in patterns.items():
            matches = self._finder.matcher(pattern)
            wrong = self._wrong_among(schema, list(filter(matches, value)), value)
            faults += yield from self._children(wrong, value, path)
            others = filterfalse(matches, others)
        additional = part.get("additionalProperties", True)
        if additional is False:
            if surplus := list(islice(others, 10)):
                faults.append(Fault(path, value, "additionalProperties", surplus))
        elif additional is not True:
            wrong = self._wrong_among(additional, list(others), value)
            faults += yield from self._children(wrong, value, path)
        return faults

    def _items(self, part: Schema, value: list[Any], path: Path) -> _Visit:
        leading, rest = part.get("prefixItems", ()), part.get("items", True)
        if isinstance(rest, list):
            leading, rest = rest, part.get("additionalItems", True)
        named = enumerate(leading[: len(value)])
        faults = yield from self._children(self._wrong(named, value), value, path)
        if rest is not True:
            valid = map(self._finder.test(rest), islice(value, len(leading), None))
            wrong = ((index, rest) for index in compress(count(len(leading)), map(not_, valid)))
            faults += yield from self._children(wrong, value, path)
        return faults

    def _wrong(self, children: Iterable[tuple[Any, Any]], value: Any) -> Iterator[tuple[Any, Any]]:
        return ((step, part) for step, part in children if not self._finder.test(part)(value[step]))

    def _wrong_among(self, part: Any, names: list[str], value: Any) -> Iterator[tuple[str, Any]]:
        valid = map(self._finder.test(part), map(value.get, names))
        return ((name, part) for name in compress(names, map(not_, valid)))

    def _children(self, wrong: Iterator[tuple[Any, Any]], value: Any, path: Path) -> _Visit:
        faults: list[Fault] = []
        while not self._stopped and (child := next(wrong, None)):
            step, part = child
            below = (*path, step)
            faults += (yield part, value[step], below) or [Fault(below, value[step], UNEXPLAINED)]
            if len(faults) >= self._most or self._steps > _BROAD_STEPS or self._work.exceeded:
                break
        return faults

    def _also_applying(self, part: Schema, value: Any) -> Iterator[Any]:
        yield from part.get("allOf", ())
        if "if" in part and not self._stopped:
            yield part.get("then" if self._finder.test(part["if"])(value) else "else", True)
        if isinstance(value, dict):
            dependent = part.get("dependentSchemas", {})
            yield from (schema for name, schema in dependent.items() if name in value)

    def _union(self, keyword: str, parts: list[Any], value: Any, path: Path) -> _Visit:
        branches: list[list[Fault]] = []
        self._unions += 1
        for part in self._finder.selected(parts, value):
            branches.append((yield part, value, path))
            if self._stopped or (keyword == "anyOf" and not branches[-1]):
                break
        self._unions -= 1
        wrong = tuple(branch for branch in branches if branch)
        if wrong and (len(wrong) == len(branches) or self._stopped):
            return [Fault(path, value, UNION, branches=wrong)]
        several_fit = len(branches) - len(wrong) > 1 and not self._stopped
        return [Fault(path, value, "oneOf")] if several_fit else []

    def _opaque_faults(self, part: Schema, value: Any, path: Path) -> list[Fault]:
        suspects = [keyword for keyword in _OPAQUE if keyword in part]
        if "$ref" in part and not resolve(part["$ref"], self._finder.root):
            suspects.append("$ref")
        if not suspects or self._stopped or self._finder.test(part)(value):
            return []
        if part.get("unevaluatedProperties") is False and isinstance(value, dict):
            branches = applying(part, self._finder.root)
            declared = {name for branch in branches for name in branch.get("properties", ())}
            if surplus := list(islice((name for name in value if name not in declared), 10)):
                return [Fault(path, value, "additionalProperties", surplus)]
        return [Fault(path, value, suspects[0], part.get(suspects[0]))]


def _is_empty(fault: Fault, holder: Schema) -> bool:
    blank = isinstance(fault.value, str) and (not fault.value or fault.value.isspace())
    return fault.value is None or (blank and fault.path[-1] not in holder.get("required", ()))


def _pointers(root: Schema) -> Iterator[tuple[int, str]]:
    """The JSON pointer of each object in the schema, by its identity."""
    waiting: list[tuple[Any, str]] = [(root, "#")]
    while waiting:
        node, pointer = waiting.pop()
        yield id(node), pointer
        for step, child in node.items() if isinstance(node, Mapping) else enumerate(node):
            if isinstance(child, dict | list):
                escaped = str(step).replace("~", "~0").replace("/", "~1")
                waiting.append((child, f"{pointer}/{escaped}"))
