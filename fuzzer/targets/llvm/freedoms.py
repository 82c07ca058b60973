"""What LLVM may do differently from the reference, by the emitter's `fast_math` style."""

from dataclasses import replace

from fuzzer.oracle.freedoms import STRICT, Freedoms

_REASSOC = Freedoms(contract=True, regroup=True, distribute=True, unsigned_zeros=True, real_algebra=True)
FAST_MATH = {
    "off": STRICT,
    "contract": Freedoms(contract=True),
    "reassoc": _REASSOC,
    "fast": replace(_REASSOC, assumes_finite=True),
}
