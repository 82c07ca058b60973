"""The LLVM flags and passes that hunts sample, and that a case file may name.

Each changes costs and heuristics, or turns on a pass that is off by default. None changes what is
legal, so no choice of them excuses a wrong result.
"""

from typing import NamedTuple


class Flag(NamedTuple):
    chance: float  # of being set, in a hunt
    values: tuple[object, ...]
    arch: str = ""
    since: int = 0  # before this release, LLVM has the flag but has not finished what it turns on


_ON, _OFF = ("true",), ("false",)
FLAGS = {
    "vectorize-loops": Flag(0.03, _OFF),
    "vectorize-slp": Flag(0.02, _OFF),
    "slp-threshold": Flag(0.96, (-5, -20, -100, -100, -100, -1000, -1000, -99999, -99999)),
    "force-vector-width": Flag(0.6, (2, 2, 2, 4, 4, 4, 4, 4, 8, 8, 8, 16, 32)),
    "force-vector-interleave": Flag(0.65, (1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 4)),
    "unroll-count": Flag(0.02, (2, 3)),
    "unroll-threshold": Flag(0.3, (0, 0, 0, 0, 0, 600)),
    "prefer-predicate-over-epilogue": Flag(
        0.2, ("predicate-else-scalar-epilogue", "predicate-dont-vectorize")
    ),
    "force-tail-folding-style": Flag(0.08, ("data", "data-without-lane-mask", "data-and-control")),
    "force-widen-divrem-via-safe-divisor": Flag(0.1, _ON),
    "enable-early-exit-vectorization": Flag(0.5, _ON),
    "epilogue-vectorization-minimum-VF": Flag(0.1, (2,)),
    "vectorize-num-stores-pred": Flag(0.2, (8,)),
    "extra-vectorizer-passes": Flag(0.03, _ON),
    "vectorizer-maximize-bandwidth": Flag(0.12, _ON),
    "vectorizer-min-trip-count": Flag(0.3, (2,)),
    "epilogue-vectorization-force-VF": Flag(0.08, (2, 4)),
    "enable-interleaved-mem-accesses": Flag(0.08, _ON),
    "enable-masked-interleaved-mem-accesses": Flag(0.08, _ON),
    "force-target-instruction-cost": Flag(0.1, (1,)),
    "prefer-inloop-reductions": Flag(0.08, _ON),
    "prefer-predicated-reduction-select": Flag(0.04, _ON),
    "force-ordered-reductions": Flag(0.05, _ON),
    "slp-vectorize-non-power-of-2": Flag(0.08, _ON),
    "slp-vectorize-hor-store": Flag(0.05, _ON),
    "slp-revec": Flag(0.02, _ON, since=21),
    "slp-min-reg-size": Flag(0.4, (16, 16, 32, 64)),
    "slp-max-reg-size": Flag(0.05, (512, 1024)),
    "slp-min-tree-size": Flag(0.01, (1,)),
    "slp-max-vf": Flag(0.05, (2, 4)),
    "slp-max-look-ahead-depth": Flag(0.05, (1, 4)),
    **dict.fromkeys(("enable-loopinterchange", "enable-loop-distribute"), Flag(0.06, _ON)),
    **dict.fromkeys(("enable-loop-flatten", "enable-gvn-hoist", "enable-gvn-sink"), Flag(0.04, _ON)),
    "enable-newgvn": Flag(0.03, _ON),
    "loop-interchange-threshold": Flag(0.3, (-1000,)),
    "global-isel": Flag(0.15, _ON, "aarch64"),
    "scalable-vectorization": Flag(0.35, ("on", "preferred", "off"), "aarch64"),
    "sve-tail-folding": Flag(0.2, ("all",), "aarch64"),
    "riscv-v-register-bit-width-lmul": Flag(0.25, (1, 4, 8), "riscv64"),
}
# Function passes that can run in any order. A loop pass gets its adaptor from LLVM.
PASSES = (
    *("slp-vectorizer", "loop-vectorize", "instcombine", "vector-combine") * 3,
    *"aggressive-instcombine reassociate gvn early-cse sroa sccp bdce dse simplifycfg instsimplify".split(),
    *"correlated-propagation jump-threading loop-unroll float2int div-rem-pairs memcpyopt scalarizer".split(),
    *"constraint-elimination load-store-vectorizer loop-load-elim nary-reassociate slsr".split(),
    *"loop(indvars) loop(loop-rotate) loop(loop-idiom) loop(loop-deletion) loop-mssa(licm)".split(),
    *"loop(loop-interchange) loop(loop-flatten) loop-distribute loop-fusion".split(),
    *"newgvn gvn-hoist gvn-sink".split(),
)


def name_of(flag: str) -> str:
    return flag.lstrip("-").partition("=")[0]


def is_listed(flag: str) -> bool:
    name, _, value = flag.lstrip("-").partition("=")
    if name not in FLAGS:
        return False
    options = [str(option) for option in FLAGS[name].values]
    if options[0] in ("true", "false"):
        return value in ("", "true", "false")
    is_number = value.removeprefix("-").isascii() and value.removeprefix("-").isdigit() and len(value) < 7
    return value in options or (is_number and isinstance(FLAGS[name].values[0], int))


def is_misspelt(flag: str) -> bool:
    """Whether a flag that takes a number is given something else."""
    known = FLAGS.get(name_of(flag))
    is_number = flag.partition("=")[2].removeprefix("-").isdigit()
    return known is not None and isinstance(known.values[0], int) and not is_number
