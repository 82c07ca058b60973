"""What a target may do differently from the reference without being wrong."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

# From the oracle, an instruction and its operands to the open elements of its result. The mask may have
# fewer axes than the result: one bool covers all of it, and a vector covers whole rows of the batch.
Mask = Callable[..., Any]


class OpenRule(NamedTuple):
    """One thing that the specs leave open. open_rules.py has the table."""

    name: str
    ops: tuple[str, ...]
    spec: str
    mask: Mask | None = None


@dataclass(frozen=True)
class Freedoms:
    contract: bool = False  # a product may skip its rounding, by fusing with an add
    regroup: bool = False  # sums and products may be regrouped, and x / y may be x * (1 / y)
    distribute: bool = False  # products may be multiplied out over sums
    unsigned_zeros: bool = False  # a zero may have either sign
    real_algebra: bool = False  # identities of real numbers may be used, whatever overflows
    assumes_finite: bool = False  # arithmetic on NaN or infinity is undefined
    flush: bool = False  # subnormals may become zero, in the types that have f32's range or more
    flush_halves: bool = False  # with `flush`, so may those of f16
    excess_precision: bool = False  # floats narrower than f32 may skip their rounding
    split_products: bool = False  # each device may round its part of a dot to the result's type
    narrow_products: bool = False  # a dot may round each product and each sum to the result's type
    poisons_division: bool = False  # an integer division may trap if an operand has been left open
    open_rules: tuple[OpenRule, ...] = ()  # what the target does not fix as the reference fixes it
    library_ulps: float = 8  # in f32 and f64, counting the reference's own error
    narrow_ulps: float = 1  # in narrower floats
    worse_ulps: tuple[tuple[str, float], ...] = ()  # by opcode
    absolute_error: tuple[str, ...] = ()  # opcodes whose formulas lose the low bits of a small argument
    textbook_complex: bool = False  # complex functions may use the usual formulas, whose terms may cancel
    debatable_algebra: bool = False  # a result that only `real_algebra` explains is `numeric`, not wrong

    @property
    def relaxed(self) -> bool:
        """Whether arithmetic on exact operands can have more than one result."""
        return self.contract or self.regroup or self.flush or self.excess_precision

    @cached_property
    def with_signed_zeros(self) -> "Freedoms":
        return replace(self, unsigned_zeros=False)

    def describe(self) -> list[str]:
        named = {
            "fused multiply-add": self.contract,
            "regrouped sums and products": self.regroup,
            "products multiplied out": self.distribute,
            "zeros of either sign": self.unsigned_zeros,
            "algebra that ignores overflow": self.real_algebra,
            "flushed subnormals": self.flush,
            "excess precision": self.excess_precision,
            "dots summed in the result's type": self.narrow_products,
            "any order of reduction": any(rule.name == "reduction_order" for rule in self.open_rules),
            f"library functions within {self.library_ulps:g} ULP": True,
            f"absolute error in {', '.join(self.absolute_error)}": bool(self.absolute_error),
        }
        return [name for name, granted in named.items() if granted]


STRICT = Freedoms()
