"""Reads any kind of callable as a plain function: its name, docstring, parameters and hints."""

import builtins
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from inspect import Parameter
from types import SimpleNamespace
from typing import Any, get_type_hints

from skillway.contracts.errors import ContractError


class Function:
    """A uniform view of a function, method, class, partial or callable object.

    `namespace` holds the local names that the callable's type hints may refer to.
    """

    def __init__(self, given: Callable[..., Any], namespace: Mapping[str, Any]) -> None:
        if isinstance(given, classmethod):
            raise _unbound(given.__name__)
        if not callable(given):
            raise ContractError(f"@skill takes a function, not a {type(given).__name__}.")
        layers = [given]
        while isinstance(layers[-1], partial):
            layers.append(layers[-1].func)
        inner: Any = layers[-1]
        partials = [layer for layer in layers if isinstance(layer, partial)]
        named = (layer.__name__ for layer in layers if hasattr(layer, "__name__"))
        self.name: str = next(named, type(inner).__name__)
        is_object = not (
            inspect.isroutine(inner) or inspect.isclass(inner) or hasattr(inner, "__wrapped__")
        )
        self._source = inner.__call__ if is_object else inner
        own = (vars(layer).get("__doc__") for layer in partials)
        self.docstring = inspect.cleandoc(next(filter(None, own), "")) or (
            (self._source.__doc__ and is_object and inspect.getdoc(self._source))
            or inspect.getdoc(inner)
            or ""
        )
        # A local variable named `list` or `id` must not shadow the builtin in a type hint.
        self._namespace = {
            key: held for key, held in namespace.items() if key not in vars(builtins)
        }
        self.parameters = self._open_parameters(inner, partials)
        self._check()

    def hint(self, name: str, default: Any) -> Any:
        """Resolves one hint alone, since the hint of a bound parameter may not be resolvable."""
        if inspect.isclass(self._source):
            return get_type_hints(self._source, include_extras=True).get(name, default)
        written = getattr(self._source, "__annotations__", {})
        if name not in written:
            return default
        defined = inspect.unwrap(self._source)
        module = sys.modules.get(getattr(defined, "__module__", ""))
        names = getattr(defined, "__globals__", vars(module) if module else {})
        generics = {each.__name__: each for each in getattr(defined, "__type_params__", ())}
        one = SimpleNamespace(__annotations__={name: written[name]})
        local = {**self._namespace, **names, **generics}
        return get_type_hints(one, names, local, include_extras=True)[name]

    def _open_parameters(self, inner: Any, partials: list[partial[Any]]) -> list[Parameter]:
        """The parameters that no partial binds. A bound value, such as a key, stays private."""
        bound = {
            name: value for each in reversed(partials) for name, value in each.keywords.items()
        }
        leading = [value for each in reversed(partials) for value in each.args]
        try:
            signature = inspect.signature(partial(inner, *leading, **bound) if partials else inner)
        except (ValueError, TypeError, NameError):
            raise ContractError(
                f"{self.name}: its parameters cannot be read, so wrap it in a plain function."
            ) from None
        return [each for each in signature.parameters.values() if each.name not in bound]

    def _check(self) -> None:
        if inspect.isasyncgenfunction(self._source):
            raise ContractError(f"{self.name}: an async skill cannot yield, so return a list.")
        owner = getattr(self._source, "__qualname__", "").rpartition(".")[0]
        in_class = owner and not owner.endswith("<locals>") and not inspect.ismethod(self._source)
        if in_class and self.parameters and self.parameters[0].name in ("self", "cls"):
            raise _unbound(self.name)
        for each in self.parameters:
            if each.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
                stars = "*" if each.kind is Parameter.VAR_POSITIONAL else "**"
                raise ContractError(
                    f"{self.name}: '{stars}{each.name}' must be a named parameter, such as a list "
                    "or a dict (a decorator keeps the names with functools.wraps)."
                )


def _unbound(name: str) -> ContractError:
    return ContractError(
        f"{name}: a method needs its object, so in place of @skill write "
        f'`{name} = skill(version="1.0.0")(instance.{name})` after the class.'
    )
