"""The kinds of attribute value, and how each is written in HLO text."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from compiler.hlo.shape import Dims


class Padding(NamedTuple):
    low: int = 0
    high: int = 0
    interior: int = 0

    def padded(self, size: int) -> int:
        return self.low + self.high + size + max(size - 1, 0) * self.interior


class Range(NamedTuple):
    start: int
    limit: int
    stride: int = 1


class Window(NamedTuple):
    """One dimension of a sliding window."""

    size: int = 1
    stride: int = 1
    low: int = 0
    high: int = 0
    base_dilation: int = 1
    dilation: int = 1
    reversed: bool = False

    @property
    def padding(self) -> Padding:
        return Padding(self.low, self.high, self.base_dilation - 1)

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def positions(self, size: int) -> int:
        return max((self.padding.padded(size) - self.span) // self.stride + 1, 0)


class DimLabels(NamedTuple):
    """A convolution's axes in the order (batch, feature, spatial...) or (out, in, spatial...)."""

    input: Dims
    kernel: Dims
    output: Dims


@dataclass(frozen=True)
class Codec:
    """`read` raises ValueError on text that is not `expected`."""

    expected: str
    read: Callable[[str], Any]
    write: Callable[[Any], str]


def _items(text: str) -> list[str]:
    if text[:1] != "{" or text[-1:] != "}":
        raise ValueError
    return [item.strip() for item in text[1:-1].split(",")] if text[1:-1].strip() else []


def _braced(items: Iterable[Any], separator: str = ",") -> str:
    return "{" + separator.join(map(str, items)) + "}"


def _int(text: str) -> int:
    value = int(text)
    if not -(2**63) <= value < 2**63:
        raise ValueError
    return value


def _ints(text: str, separator: str, least: int, most: int) -> list[int]:
    values = [_int(part) for part in text.split(separator)]
    if not least <= len(values) <= most:
        raise ValueError
    return values


def _read_lists(text: str) -> tuple[Dims, ...]:
    if not re.fullmatch(r"\{(?:[\s,]*+\{[^{}]*+\})*+\s*+\}", text):
        raise ValueError
    return tuple(tuple(map(_int, _items(item))) for item in re.findall(r"\{[^{}]*+\}", text[1:-1]))


def _read_ranges(text: str) -> tuple[Range, ...]:
    return tuple(Range(*_ints(item.strip("[]"), ":", 2, 3)) for item in _items(text))


def _write_ranges(ranges: tuple[Range, ...]) -> str:
    parts = (r if r.stride != 1 else r[:2] for r in ranges)
    return _braced((f"[{':'.join(map(str, part))}]" for part in parts), ", ")


def _write_padding(padding: tuple[Padding, ...]) -> str:
    kept = 3 if any(p.interior for p in padding) else 2
    return "x".join("_".join(map(str, p[:kept])) for p in padding)


_WINDOW_FIELDS = {
    "size": ("size",),
    "stride": ("stride",),
    "pad": ("low", "high"),
    "lhs_dilate": ("base_dilation",),
    "rhs_dilate": ("dilation",),
    "rhs_reversal": ("reversed",),
}


def _read_window(text: str) -> tuple[Window, ...]:
    columns: dict[str, list[Any]] = {}
    for part in " ".join(_items(text)).split():
        key, values = part.split("=")
        if key not in _WINDOW_FIELDS:
            raise ValueError
        fields = _WINDOW_FIELDS[key]
        rows = [_ints(value, "_", len(fields), len(fields)) for value in values.split("x")]
        columns.update({name: [row[k] for row in rows] for k, name in enumerate(fields)})
    rows_by_axis = zip(*columns.values(), strict=True)
    return tuple(Window(**dict(zip(columns, row, strict=True))) for row in rows_by_axis)


def _write_window(window: tuple[Window, ...]) -> str:
    parts = []
    for key, fields in _WINDOW_FIELDS.items():
        *cells, plain = ("_".join(str(int(getattr(w, f))) for f in fields) for w in (*window, Window()))
        if cells and (key == "size" or set(cells) != {plain}):
            parts.append(f"{key}={'x'.join(cells)}")
    return _braced(parts, " ")


_LABEL_LETTERS = ("bf", "oi", "bf")


def _read_labels(text: str) -> DimLabels:
    parts = zip(re.split("_|->", text), _LABEL_LETTERS, strict=True)
    return DimLabels(
        *(
            tuple(part.index(label) for label in (*letters, *map(str, range(len(part) - 2))))
            for part, letters in parts
        )
    )


def _write_labels(labels: DimLabels) -> str:
    parts = (
        "".join((letters + "0123456789")[axes.index(axis)] for axis in range(len(axes)))
        for axes, letters in zip(labels, _LABEL_LETTERS, strict=True)
    )
    return "{}_{}->{}".format(*parts)


class UnknownChoiceError(ValueError):
    """A word that may be a misspelling, or may be newer than we are."""


def choice(*options: str) -> Codec:
    """One of a few words, in either case."""
    by_lower_case = {option.lower(): option for option in options}

    def read(text: str) -> str:
        if text.lower() not in by_lower_case:
            raise UnknownChoiceError
        return by_lower_case[text.lower()]

    return Codec("one of " + ", ".join(options), read, str)


INT = Codec("an integer", _int, str)
FLOAT = Codec("a number", float, repr)
BOOL = Codec("true or false", lambda t: bool(("false", "true").index(t.lower())), lambda v: str(v).lower())
INTS = Codec("integers in braces", lambda t: tuple(map(_int, _items(t))), _braced)
INT_LISTS = Codec("lists such as {{0,1},{2,3}}", _read_lists, lambda lists: _braced(map(_braced, lists)))
RANGES = Codec("ranges such as {[0:4], [1:9:2]}", _read_ranges, _write_ranges)
PADDING = Codec(
    "low_high or low_high_interior for each dimension, joined by x",
    lambda t: tuple(Padding(*_ints(part, "_", 2, 3)) for part in t.split("x")),
    _write_padding,
)
WINDOW = Codec("a window such as {size=3x3 stride=2x2 pad=1_1x1_1}", _read_window, _write_window)
DIM_LABELS = Codec("labels such as b01f_01io->b01f", _read_labels, _write_labels)
# These two carry names. The parser and the printer turn names into computations and back.
COMPUTATION = Codec("a computation", str, str)
COMPUTATIONS = Codec("computations in braces", str, lambda names: _braced(names, ", "))
# A parameter's number and a constant's literal stand between the parentheses.
INLINE = Codec("in parentheses", str, str)
# What the parser notes about an instruction. It is not written as an attribute.
UNWRITTEN = Codec("not written", str, str)
