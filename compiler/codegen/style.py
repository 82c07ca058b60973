"""The ways in which the emitter can write the same program. LLVM sees only what we write."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    straight: int = 0  # loop nests of up to this many iterations become straight-line code
    vector_lanes: int = 1  # above 1, innermost loops use explicit vectors
    linear: bool = False  # one flat loop, with coordinates by division
    column_major: bool = False  # the first dimension varies fastest
    backward: bool = False  # loops whose order does not matter count down
    runtime_trips: bool = False  # trip counts are loaded, so the optimizer cannot know them
    test_first: bool = False  # loops test at the top
    index_bits: int = 64
    branches: bool = False  # branches in place of selects
    logical_selects: bool = False  # `and` and `or` of predicates are selects, as `&&` and `||` become
    expand_intrinsics: bool = False  # min, max, abs and saturating converts are spelt out
    clamped_converts: bool = False  # a float is clamped first, and then becomes an integer by a bare cast
    float_minmax: bool = False  # llvm.maximum and llvm.minimum, which old back ends lack
    native_half: bool = False  # f16 converts through LLVM's `half`, not through integer code
    native_bfloat: bool = False  # and bf16 through `bfloat`
    idioms: tuple[str, ...] = ()  # of idioms.NAMES
    size: str = "off"  # or the function attribute `optsize` or `minsize`
    stack_slots: bool = False  # loop state lives in allocas, not phis
    stack_bytes: int = 256  # temporaries up to this size are allocas
    outline: bool = False  # each kernel is its own function
    # In a program of more kernels than this, LLVM is asked not to unroll, which is most of its work.
    unrolled_kernels: int = 4
    noalias: bool = True
    inbounds: bool = True
    wrap_flags: bool = True  # nuw and nsw on index arithmetic
    aligned: bool = True  # `align` and `dereferenceable` on pointers
    fast_math: str = "off"  # a key of FAST_MATH_FLAGS


# On float add, subtract, multiply and divide.
FAST_MATH_FLAGS = {
    "off": "",
    "contract": "contract",
    "reassoc": "reassoc nsz arcp contract",
    "fast": "fast",
}
