"""Small deep programs, and a target whose faults a test chooses."""

from dataclasses import replace

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.ir import Module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.shape import Shape
from compiler.hlo.types import F32, F64
from compiler.interpreter import Interpreter
from compiler.interpreter.conversion import convert
from fuzzer.case.case import Case
from fuzzer.case.inputs import Inputs
from fuzzer.generate.policy import Scope
from fuzzer.targets.settings import Settings
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Ending, Outcome
from fuzzer.targets.xla.freedoms import XLA

WIDTH = 96


def dot(x, w):
    return b.make("dot", x, w, shape=Shape(x.type), lhs_contracting_dims=(1,), rhs_contracting_dims=(0,))


def layers(x, w, count=4):
    for _ in range(count):
        x = b.make("add", x, b.make("tanh", dot(x, w)))
    return x


def model(middle=lambda h: h, type_=F32, width=WIDTH, end=layers):
    """Eight residual layers, with `middle` applied after the fourth."""
    shapes = [Shape(type_, (8, width)), Shape(type_, (width, width))]
    module = Module("model", b.computation("main", shapes, lambda x, w: end(middle(layers(x, w)), w)))
    random = np.random.default_rng(0)
    x, w = random.standard_normal((8, width)), random.standard_normal((width, width)) / width**0.5
    return Case(module, Inputs.single([convert(x, type_), convert(w, type_)]))


def scaled(opcode, factor):
    def fault(i):
        return b.make("multiply", i, b.full(factor, i.shape)) if i.opcode == opcode else None

    return fault


def _in_f64(i):
    if i.opcode != "dot":
        return None
    wide = replace(i, shape=i.shape.with_type(F64), operands=tuple(b.convert(x, F64) for x in i.operands))
    return b.convert(wide, i.type)


class Rewriting(Target):
    """The interpreter, which rounds its dots in another way, and applies `fault` to each instruction."""

    component = project = "rewriting"
    settings_type, version = Settings, "1"

    def __init__(self, fault=lambda i: None, when=lambda module, inputs: True):
        super().__init__()
        self.fault, self.when, self.compiles = fault, when, 0

    def run(self, trials, fresh=False, patience=1):
        return [self._run(trial.module, trial.inputs) for trial in trials]

    def _run(self, module, inputs):
        self.compiles += 1
        module = rewrite_module(module, self.fault) if self.when(module, inputs) else module
        return Outcome(
            Ending.RAN, Interpreter().run(rewrite_module(module, _in_f64), inputs.arrays, inputs.count)
        )

    def freedoms(self, settings):
        return XLA

    def scope(self, settings):
        return Scope()
