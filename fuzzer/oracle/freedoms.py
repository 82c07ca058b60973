"""What a target may do differently from the reference without being wrong."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Freedoms:
    contract: bool = False  # a product may skip its rounding, by fusing with an add
    regroup: bool = False  # sums and products may be regrouped, and x / y may be x * (1 / y)
    distribute: bool = False  # products may be multiplied out over sums
    unsigned_zeros: bool = False  # a zero may have either sign
    real_algebra: bool = False  # identities of real numbers may be used, whatever overflows
    assumes_finite: bool = False  # arithmetic on NaN or infinity is undefined
    flush: bool = False  # subnormals may become zero
    excess_precision: bool = False  # floats narrower than f32 may skip their rounding
    open_choices: bool = False  # what HLO leaves open is not fixed as the reference fixes it
    library_ulps: float = 8  # in f32 and f64, counting the reference's own error
    narrow_ulps: float = 1  # in narrower floats
    worse_ulps: tuple[tuple[str, float], ...] = ()  # by opcode
    # A result that only `real_algebra` explains is `numeric`, not wrong.
    debatable_algebra: bool = False

    @property
    def loose(self) -> bool:
        """Whether arithmetic on exact operands can have more than one result."""
        return self.contract or self.regroup or self.flush or self.excess_precision

    def describe(self) -> list[str]:
        named = {
            "fused multiply-add": self.contract,
            "regrouped sums and products": self.regroup,
            "products multiplied out": self.distribute,
            "zeros of either sign": self.unsigned_zeros,
            "algebra that ignores overflow": self.real_algebra or self.debatable_algebra,
            "flushed subnormals": self.flush,
            "excess precision": self.excess_precision,
            "any order of reduction": self.open_choices,
            f"library functions within {self.library_ulps:g} ULP": True,
        }
        return [name for name, granted in named.items() if granted]


STRICT = Freedoms()
_REASSOC = Freedoms(contract=True, regroup=True, distribute=True, unsigned_zeros=True, real_algebra=True)
# By the emitter's `fast_math` style.
FAST_MATH = {
    "off": STRICT,
    "contract": Freedoms(contract=True),
    "reassoc": _REASSOC,
    "fast": replace(_REASSOC, assumes_finite=True),
}
# The accuracies are about three times the worst errors seen in sampling jaxlib 0.10 and 0.12.
XLA = Freedoms(
    contract=True,
    regroup=True,
    unsigned_zeros=True,
    flush=True,
    excess_precision=True,
    open_choices=True,
    library_ulps=20,
    narrow_ulps=3,
    worse_ulps=(("log-plus-one", 400),),
    debatable_algebra=True,
)
