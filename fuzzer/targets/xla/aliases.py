"""Which results share a buffer with which arguments, as a module's `input_output_alias` says."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from compiler.errors import InvalidHloError
from compiler.hlo.ir import Annotations, Module
from compiler.hlo.shape import Shape, tuple_shape

_ENTRY = re.compile(r"\{([\d,]*)\}:\((\d+),\{([\d,]*)\}(?:,((?:may|must)-alias))?\)")
_DONOR = re.compile(r"\((\d+),\{([\d,]*)\}\)")


class Alias(NamedTuple):
    """Results and arguments are numbered as arrays, with tuples flattened."""

    result: int
    argument: int
    kind: str = "may-alias"


def _paths(shape: Shape, path: tuple[int, ...] = ()) -> Iterator[str]:
    if not shape.is_tuple:
        yield ",".join(map(str, path))
    for k, element in enumerate(shape.elements):
        yield from _paths(element, (*path, k))


@lru_cache(maxsize=1)
def _argument_numbers(module: Module) -> dict[str, int]:
    parameters = tuple_shape(parameter.shape for parameter in module.entry.parameters)
    return {path: k for k, path in enumerate(_paths(parameters))}


def _argument(module: Module, parameter: str, within: str) -> int | None:
    return _argument_numbers(module).get(f"{parameter},{within}" if within else parameter)


def _written(module: Module, name: str) -> str:
    return "".join(dict(module.annotations).get(name, "").split())


def donors(module: Module) -> tuple[int, ...]:
    """The arguments in `buffer_donor`, which XLA itself pairs with results. JAX uses it when sharding."""
    written = _written(module, "buffer_donor")
    found = [_argument(module, *place) for place in _DONOR.findall(written)]
    if None in found or _DONOR.sub("", written).strip("{,}"):
        raise InvalidHloError("buffer_donor must list arrays among the arguments, as in (1, {})")
    return tuple(argument for argument in found if argument is not None)


def declared(module: Module) -> list[Alias]:
    written = _written(module, "input_output_alias")
    if not written:
        return []
    results = {path: k for k, path in enumerate(_paths(module.entry.root.shape))}
    found = []
    for output, number, within, kind in _ENTRY.findall(written):
        result, argument = results.get(output), _argument(module, number, within)
        if result is None or argument is None:
            raise InvalidHloError(f"input_output_alias: {{{output}}} or ({number}, {{{within}}}) is no array")
        if module.result_shapes[result].bytes != module.argument_shapes[argument].bytes:
            raise InvalidHloError(
                f"input_output_alias: result {{{output}}} differs in size from its argument"
            )
        found.append(Alias(result, argument, kind or "may-alias"))
    is_one_to_one = len(found) == len({a.result for a in found}) == len({a.argument for a in found})
    if not is_one_to_one or _ENTRY.sub("", written).strip("{,}"):
        raise InvalidHloError("input_output_alias must pair results with arguments, as in {0}: (1, {})")
    return found


def donated(module: Module) -> list[Alias]:
    """As JAX pairs them: each result with the first free argument of its shape."""
    free, found = dict(enumerate(module.argument_shapes)), []
    for place, result in enumerate(module.result_shapes):
        if fitting := [k for k, shape in free.items() if shape == result and not result.dynamic]:
            del free[fitting[0]]
            found.append(Alias(place, fitting[0]))
    return found


def header(aliases: Sequence[Alias], module: Module) -> Annotations:
    """The annotation that says so of this module."""
    results = list(_paths(module.entry.root.shape))
    arguments = [
        f"{number}, {{{path}}}"
        for number, parameter in enumerate(module.entry.parameters)
        for path in _paths(parameter.shape)
    ]
    pairs = (f"{{{results[a.result]}}}: ({arguments[a.argument]}, {a.kind})" for a in aliases)
    return (("input_output_alias", f"{{ {', '.join(pairs)} }}"),) if aliases else ()
