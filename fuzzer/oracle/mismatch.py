"""A wrong result, set out for a reader."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from compiler.hlo.literal import display, scalar_texts
from compiler.hlo.shape import Shape
from compiler.hlo.types import Array, type_of
from fuzzer.oracle.allowed import errors, value_of, wide
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.judge import Expectation, outside

_WHOLE = 512  # larger literals are not printed, only their wrong elements
_LISTED = 8


@dataclass(frozen=True)
class Mismatch:
    """One result array, on one input."""

    output: int
    wanted: Array
    actual: Array
    freedoms: Freedoms
    by_algebra: bool = False  # a rewrite that holds only for real numbers explains it

    @staticmethod
    def first(expectation: Expectation, actual: Sequence[Array], row: int) -> "Mismatch":
        pairs = enumerate(zip(expectation.results, actual, strict=True))
        found = (Mismatch(k, w[row, ...], a[row, ...], expectation.freedoms) for k, (w, a) in pairs)
        return next(mismatch for mismatch in found if mismatch.wrong.any())

    @property
    def wrong(self) -> Array:
        return outside(self.wanted, self.actual, self.freedoms)

    def allowed_text(self, place: tuple[Any, ...]) -> str:
        element = self.wanted[(*place, ...)]
        (text,), error = scalar_texts(value_of(element)), float(errors(element))
        if error == 0:
            return f"exactly {text}"
        if error == np.inf:
            return "anything"
        if type_of(self.actual).is_complex:
            return f"within {error:.3g} of {text}"
        centre = float(wide(element))
        digits = 17 if self.actual.itemsize == 8 else 9
        return f"{centre - error:.{digits}g} to {centre + error:.{digits}g}"

    def reason(self) -> str:
        if self.by_algebra:
            return (
                "This differs from IEEE arithmetic, but an identity of real numbers explains it, such as "
                "x * 0 = 0 or log(exp(x)) = x, so it is not counted as a miscompile."
            )
        granted = ", ".join(self.freedoms.describe())
        if not errors(self.wanted)[self.wrong].any():
            return f"No permitted freedom ({granted}) can change these elements on this input."
        return f"The ranges already cover every permitted freedom: {granted}."

    def describe(self) -> str:
        wrong, lines = self.wrong, []
        if wrong.size <= _WHOLE:
            wanted, got = scalar_texts(value_of(self.wanted)), scalar_texts(self.actual)
            unknown = errors(self.wanted) == np.inf
            wanted = ["?" if is_unknown else t for t, is_unknown in zip(wanted, unknown.flat, strict=True)]
            got = [f"**{t}**" if is_wrong else t for t, is_wrong in zip(got, wrong.flat, strict=True)]
            lines += ["Expected literal:", display(self.actual, wanted), ""]
            lines += ["Actual literal:", display(self.actual, got), ""]
        shape = Shape(type_of(self.actual), self.actual.shape)
        verb = "differ" if self.by_algebra else "are wrong"
        lines.append(f"{wrong.sum()} of {wrong.size} elements of out{self.output} ({shape}) {verb}:")
        for place in map(tuple, np.argwhere(wrong)[:_LISTED].tolist()):
            (got_text,) = scalar_texts(self.actual[(*place, ...)])
            label = "IEEE gives" if self.by_algebra else "allowed:"
            lines.append(f"  {list(place)} is {got_text}; {label} {self.allowed_text(place)}")
        return "\n".join([*lines, *(["  ..."] if wrong.sum() > _LISTED else []), self.reason()])
