"""XLA:CPU as a target, through jaxlib."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError, UserError
from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS
from compiler.hlo.printer import print_module
from compiler.hlo.rewrite import inline, rewrite_module
from compiler.hlo.shape import Shape
from compiler.hlo.types import F32, PRED, TYPES, Array
from compiler.hlo.verifier import require_runnable
from compiler.passes import op_expander
from compiler.toolchain import cpus
from fuzzer.generate.policy import Aim, Scope, weighted
from fuzzer.oracle.freedoms import XLA, Freedoms
from fuzzer.oracle.judge import Inputs
from fuzzer.settings import LLVM_ONLY, XLA_ONLY, Settings, Values
from fuzzer.targets.sandbox.client import Reply, Sandbox
from fuzzer.targets.target import Ending, Job, Outcome, Target, died

DRIVER = Path(__file__).with_name("xla_driver.py")
INSTALL = "install jax there with `pip install jax`; for this environment, the `xla` extra does that"
_MEMORY = 12 << 30  # XLA reserves far more than it touches
_LOG_PASSES = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "hlo_pass_pipeline=1"}  # read as XLA loads
_OLDEST = (0, 4, 30)
# Options by the setting that they serve. Each release gets those that it accepts.
_LIBRARY_FUSIONS_OFF = {"xla_cpu_experimental_ynn_fusion_type": ""}
_FUSION_EMITTERS_OFF = {"xla_cpu_use_fusion_emitters": False}
# Only XLA's own passes may make these, so they are spelt out before a program goes in.
_INTERNAL = ("bitcast", "fusion")
_NEWER_OPS = ("erf", "tan", "sinh", "cosh", "asin", "acos", "asinh", "acosh", "atanh")


def _leaves(x: Instruction) -> list[Instruction]:
    return [leaf for part in b.elements(x) for leaf in _leaves(part)] if x.shape.is_tuple else [x]


def _flat_signature(module: Module) -> Module:
    """jaxlib passes only arrays, and returns one flat tuple of them."""
    entry = module.entry
    nested = any(p.shape.is_tuple for p in entry.parameters) or any(
        e.is_tuple for e in entry.root.shape.elements
    )
    if not nested:
        return module

    def body(*flat: Instruction) -> Instruction:
        def packed(tree: Any) -> Instruction:
            return b.make("tuple", *map(packed, tree)) if type(tree) is tuple else tree

        leaves = iter(flat)
        return b.make(
            "tuple", *_leaves(inline(entry, [packed(p.shape.nest(leaves)) for p in entry.parameters]))
        )

    return module.with_entry(b.computation(entry.name, module.argument_shapes, body))


def _external(i: Instruction) -> Instruction | None:
    if i.opcode in _INTERNAL:
        return op_expander.bitcast(i) if i.opcode == "bitcast" else inline(i.called()[0], i.operands)
    return None


def _plain(i: Instruction) -> Instruction | None:
    """Layouts and partitioning hints mean nothing on the way in, and some are refused."""
    kept = tuple(pair for pair in i.annotations if pair[0] in ("algorithm", "operand_precision"))
    return replace(i, annotations=kept) if kept != i.annotations else None


def _hidden(i: Instruction) -> Instruction | None:
    if i.opcode != "constant" or not i.shape.is_array:
        return None
    annotations = ("custom_call_target", '"Sharding"'), ("sharding", "{replicated}")
    return replace(b.make("custom-call", i, shape=i.shape), annotations=annotations)


@lru_cache(maxsize=16)
def program_text(module: Module, hide_constants: bool = False) -> str:
    module = _flat_signature(rewrite_module(rewrite_module(module, _external), _plain))
    if hide_constants:
        inner = {
            c
            for i in module.all_instructions()
            if i.opcode not in ("while", "conditional", "call")
            for c in i.called()
        }
        keep = {i for c in inner for i in c.instructions}
        module = rewrite_module(module, lambda i: None if i in keep else _hidden(i))
    return print_module(Module(module.name, module.entry))


def signature_only(module: Module) -> Module:
    def zeros(*_: Instruction) -> Instruction:
        parts = [b.full(0, shape) for shape in module.result_shapes]
        return b.make("tuple", *parts) if module.entry.root.shape.is_tuple else parts[0]

    return Module(module.name, b.computation("main", module.argument_shapes, zeros))


def texts(module: Module, settings: Settings, can_replace: bool) -> tuple[str, str | None]:
    """What jaxlib is asked to compile; and for a module that XLA has optimized, what then replaces that."""
    if module.is_scheduled and can_replace and _flat_signature(module) is module:
        return program_text(signature_only(module)), print_module(module)
    return program_text(module, settings.xla.hide_constants), None


def wanted_options(settings: Settings) -> tuple[tuple[str, ...], dict[str, Any], dict[str, Any]]:
    """XLA_FLAGS, the compile options that every release has, and those that only some have."""
    x = settings.xla
    required = {"xla_backend_optimization_level": settings.llvm.opt, "xla_cpu_enable_fast_min_max": False}
    optional: dict[str, Any] = {"xla_cpu_prefer_vector_width": x.vector_width} if x.vector_width else {}
    optional |= {} if x.excess_precision else {"xla_allow_excess_precision": False}
    optional |= {} if x.library_fusions else _LIBRARY_FUSIONS_OFF
    optional |= {} if x.fusion_emitters else _FUSION_EMITTERS_OFF
    optional |= {"xla_disable_hlo_passes": ",".join(x.xla_passes_off)} if x.xla_passes_off else {}
    return (f"--xla_cpu_max_isa={x.max_isa}",) if x.max_isa else (), required, optional


def buffers(arrays: Sequence[Array]) -> list[tuple[str, tuple[int, ...], bytes]]:
    return [(x.dtype.name, x.shape, x.tobytes()) for x in arrays]


def _probe_module(shape: Shape, opcode: str) -> Module:
    def body(x: Instruction) -> Instruction:
        return b.convert(b.make(opcode, *[x] * (OPS[opcode].arity or 1)), F32)

    return Module("probe", b.computation("main", [shape], body))


class XlaTarget(Target):
    component = name = "xla"

    def __init__(self, spec: str, python: str = sys.executable) -> None:
        self.spec = spec
        self.sandbox = Sandbox(str(DRIVER), (), _MEMORY, python)
        self._logging = Sandbox(str(DRIVER), (), _MEMORY, python, _LOG_PASSES)
        self.takes = lru_cache(maxsize=None)(self._probe_option)

    @cached_property
    def _description(self) -> tuple[str, bool]:
        try:
            version, replaces = self.sandbox.call((), "describe").value
        except UserError as error:
            raise UserError(f"{error}; {INSTALL}") from None
        if tuple(int(part) for part in version.split(".")[:3] if part.isdigit()) < _OLDEST:
            raise UserError(f"jaxlib {version} is too old; {INSTALL}")
        return version, replaces

    @property
    def version(self) -> str:
        return self._description[0]

    @property
    def cpu_seconds(self) -> float:
        return self.sandbox.cpu_seconds + self._logging.cpu_seconds

    def close(self) -> None:
        self.sandbox.close()
        self._logging.close()

    def _compiles(self, module: Module, overrides: Values | None = None, flags: tuple[str, ...] = ()) -> bool:
        zeros = [np.zeros(shape.dims, shape.type.dtype) for shape in module.argument_shapes]
        return not self.sandbox.call(
            flags, "run", print_module(module), dict(overrides or {}), [buffers(zeros)]
        ).failed

    def _probe_option(self, name: str, value: Any) -> bool:
        module = _probe_module(Shape(F32), "negate")
        return (
            self._compiles(module, flags=(f"{name}={value}",))
            if name[0] == "-"
            else self._compiles(module, {name: value})
        )

    @cached_property
    def _scope(self) -> Scope:
        unusual = [t for t in TYPES.values() if t.bits <= 8 and t is not PRED and t.name not in ("s8", "u8")]
        types = {t.name for t in unusual if not self._compiles(_probe_module(Shape(t, (4,)), "add"))}
        ops = {op for op in _NEWER_OPS if not self._compiles(_probe_module(Shape(F32, (4,)), op))}
        step = b.computation("step", [Shape(F32)] * 2, lambda x, carry: b.make("tuple", x, carry))
        scan: Computation = b.computation(
            "main",
            [Shape(F32, (2,)), Shape(F32)],
            lambda *p: b.make("scan", *p, dimensions=(0,), num_carries=1, to_apply=step),
        )
        ops |= set() if self._compiles(Module("probe", scan)) else {"scan"}
        return Scope(Aim.XLA, XLA, frozenset(types), frozenset((*ops, *_INTERNAL)))

    def freedoms(self, settings: Settings) -> Freedoms:
        return XLA

    def scope(self, settings: Settings) -> Scope:
        return self._scope

    def resolve(self, pins: Values, recorded: Values | None = None) -> Settings:
        if misplaced := LLVM_ONLY & pins.keys():
            raise UserError(
                f"{', '.join(sorted(misplaced))} cannot be set for XLA; docs/settings.md lists what can"
            )
        given = {name: value for name, value in (recorded or {}).items() if name in XLA_ONLY or name == "opt"}
        return Settings().updated(given).updated(pins)

    def adapt(self, settings: Settings) -> Settings:
        return self.resolve({}, settings.values())

    def matrix(self, pins: Values) -> list[Settings]:
        sweep: list[Values] = [
            {},
            {"hide_constants": True},
            {"opt": 0, "library_fusions": False, "excess_precision": False},
        ]
        return list(dict.fromkeys(self.resolve(pins, values) for values in sweep))

    def variants(self, rng: Random, pins: Values) -> list[Settings]:
        isas = {"": 12, "SSE4_2": 1, "AVX": 0.5} if cpus.HOST_ARCH == "x86_64" else {"": 1}
        values = {
            "max_isa": weighted(rng, isas),
            "opt": weighted(rng, {3: 4, 2: 2, 1: 1, 0: 4}),
            "hide_constants": rng.random() < 0.6,
            "vector_width": weighted(rng, {0: 8, 128: 1, 512: 1}),
            "excess_precision": rng.random() < 0.8,
            "library_fusions": rng.random() < 0.9,
            "fusion_emitters": rng.random() < 0.8,
        }
        return [self.resolve(pins, values)]

    def options(self, settings: Settings) -> tuple[tuple[str, ...], dict[str, Any]]:
        """What goes in XLA_FLAGS, and what is given with the compile, as far as this release takes them."""
        flags, required, optional = wanted_options(settings)
        taken = {name: value for name, value in optional.items() if self.takes(name, value)}
        return tuple(flag for flag in flags if self.takes(*flag.split("="))), required | taken

    def request(
        self,
        job: Job,
        fresh: bool = False,
        patience: float = 1,
        extra: Values | None = None,
        logged: bool = False,
    ) -> Reply:
        """If `logged`, the reply's log names each HLO pass as it starts."""
        module, (flags, overrides) = job.module, self.options(job.settings)
        require_runnable(module)
        text, optimized = texts(module, job.settings, can_replace=self._description[1])
        rows = [buffers(job.inputs.row(k)) for k in range(job.inputs.count)]
        size = sum(i.shape.bytes for i in module.all_instructions()) * len(rows)
        seconds = (patience * (6 + 0.02 * module.instruction_count), patience * (3 + size * 1e-6))
        arguments = text, {**overrides, **(extra or {})}, rows, seconds, optimized
        sandbox = self._logging if logged else self.sandbox
        return sandbox.call(flags, "run", *arguments, seconds=sum(seconds), fresh=fresh)

    def run(self, jobs: Sequence[Job], fresh: bool = False, patience: float = 1) -> list[Outcome]:
        return [self._run(job, fresh, patience) for job in jobs]

    def _run(self, job: Job, fresh: bool, patience: float) -> Outcome:
        try:
            reply = self.request(job, fresh, patience)
        except UnsupportedError as error:
            return Outcome(Ending.REFUSED, detail=str(error))
        if reply.error:
            return Outcome(
                Ending.REFUSED, detail=f"XLA refused: {reply.message.strip().partition(chr(10))[0][:300]}"
            )
        return died(reply) if reply.failed else _results(job.module, job.inputs, reply.value)


def _results(module: Module, inputs: Inputs, rows: Sequence[Sequence[bytes]]) -> Outcome:
    shapes = module.result_shapes
    if any([len(part) for part in row] != [shape.bytes for shape in shapes] for row in rows):
        return Outcome(Ending.CRASHED, detail="the results do not have the program's shapes", phase="run")
    results = []
    for shape, parts in zip(shapes, zip(*rows, strict=True), strict=True):
        raw: Array = np.frombuffer(b"".join(parts), np.uint8)
        raw = raw != 0 if shape.type is PRED else raw & (1 << min(shape.type.bits, 8)) - 1
        results.append(raw.view(shape.type.dtype).reshape(inputs.count, *shape.dims))
    return Outcome(Ending.RAN, results)
