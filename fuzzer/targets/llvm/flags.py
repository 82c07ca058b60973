"""The LLVM flags and passes that hunts sample, and that a case file may name.

Each changes costs and heuristics, or turns on a pass that is off by default. None changes what is
legal, so no choice of them excuses a wrong result.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple


class Flag(NamedTuple):
    chance: float  # of being set, in a hunt
    values: tuple[object, ...]
    arch: str = ""
    since: int = 0  # the first release that has it, and has finished what it turns on
    until: int = 99  # the last release that has it
    in_back_end: bool = False  # `llc` heeds it


Known = Mapping[str, frozenset[str]]  # a build's flags, each with the words that it takes, if it lists any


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
    "force-tail-folding-style": Flag(0.08, ("data", "data-without-lane-mask", "data-and-control"), since=17),
    "force-widen-divrem-via-safe-divisor": Flag(0.1, _ON, since=16, until=22),
    "force-widen-divrem-via-masked-intrinsic": Flag(0.1, _ON, since=23),
    "enable-early-exit-vectorization": Flag(0.5, _ON, since=20),
    "enable-early-exit-vectorization-with-side-effects": Flag(0.2, _ON, since=23),
    "epilogue-tail-folding-policy": Flag(0.05, ("prefer-fold-tail",), since=23),
    "force-partial-aliasing-vectorization": Flag(0.1, _ON, since=23),
    # Where the machine lacks them, the back end expands masked loads, gathers and the like lane by lane.
    "force-target-supports-masked-memory-ops": Flag(0.1, _ON, since=23),
    "force-target-supports-gather-scatter-ops": Flag(0.05, _ON, since=23),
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
    "slp-vectorize-non-power-of-2": Flag(0.08, _ON, since=19),
    "slp-inst-count-check": Flag(0.5, _OFF, since=23),
    **dict.fromkeys(("slp-enable-masked-stores", "slp-enable-strided-stores"), Flag(0.2, _ON, since=23)),
    "slp-non-vectorizables-as-reductions": Flag(0.15, _ON, since=23),
    "slp-postprocess-stores-operands": Flag(0.15, _ON, since=23),
    "slp-vectorize-poor-throughput": Flag(0.15, _ON, since=23),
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
    "global-isel": Flag(0.15, _ON, "aarch64", in_back_end=True),
    "enable-wide-lane-mask": Flag(0.15, _ON, "aarch64", since=22),
    "enable-histogram-loop-vectorization": Flag(0.15, _ON, "aarch64", since=20),
    "scalable-vectorization": Flag(0.35, ("on", "preferred", "off"), "aarch64"),
    "sve-tail-folding": Flag(0.2, ("all",), "aarch64"),
    "riscv-v-register-bit-width-lmul": Flag(0.25, (1, 4, 8), "riscv64"),
}
# Each row means the same in every release that has one of its spellings. FLAGS has the first.
_SPELLINGS = (
    ("-prefer-predicate-over-epilogue=scalar-epilogue", "-tail-folding-policy=dont-fold-tail"),
    (
        "-prefer-predicate-over-epilogue=predicate-else-scalar-epilogue",
        "-tail-folding-policy=prefer-fold-tail",
    ),
    ("-prefer-predicate-over-epilogue=predicate-dont-vectorize", "-tail-folding-policy=must-fold-tail"),
)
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


def listed_in(help_text: str) -> Known:
    """From what `-help-hidden` prints."""
    entries = re.findall(r"(?m)^\s+--?([\w.-]+).*\n((?: +=.*\n)*)", help_text)
    return {name: frozenset(re.findall(r"(?m)^ +=(\S+)", words)) for name, words in entries}


def spellings(flag: str) -> tuple[str, ...]:
    return next((row for row in _SPELLINGS if f"-{flag.lstrip('-')}" in row), (flag,))


def _parts(flag: str) -> tuple[str, str]:
    name, _, value = flag.lstrip("-").partition("=")
    return name, value


def spelt_for(flag: str, known: Known) -> str | None:
    """As a build takes it; None if it would ignore it."""
    for spelling in spellings(flag):
        name, value = _parts(spelling)
        if name in known and (not value or not known[name] or value in known[name]):
            return spelling
    return None


def name_of(flag: str) -> str:
    """The same for all its spellings."""
    return _parts(spellings(flag)[0])[0]


def reaches_back_end(flag: str) -> bool:
    known = FLAGS.get(name_of(flag))
    return known is None or known.in_back_end


def is_listed(flag: str) -> bool:
    name, value = _parts(spellings(flag)[0])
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
