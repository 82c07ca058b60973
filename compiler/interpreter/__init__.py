"""The numpy reference. It imports `compiler.hlo` alone, and shares no arithmetic with the emitter.

Every array has one extra, leading axis: the *batch*. One pass over a program evaluates all its
inputs, and a reducer is applied to many elements by making them the batch. A batch of 1 stands for
the same value in every row.
"""

from compiler.interpreter.evaluator import Interpreter, interpret

__all__ = ["Interpreter", "interpret"]
