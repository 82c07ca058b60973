"""Spells out division and library functions of complex numbers in f64 arithmetic on their parts."""

import math
from collections.abc import Callable
from typing import NamedTuple

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.rewrite import rewrite_module
from compiler.hlo.term import Term
from compiler.hlo.types import F64, S64


class Parts(NamedTuple):
    re: Term
    im: Term

    def where(self, test: Term, real: float) -> "Parts":
        return Parts(self.re.where(test, real), self.im.where(test, 0))

    @property
    def nonzero(self) -> Term:
        return self.re.compare("NE", 0) | self.im.compare("NE", 0)


def _divisor(x: Term) -> Term:
    """For quotients whose numerator is zero whenever `x` is."""
    return x.where(x.compare("NE", 0), 1)


def _abs(z: Parts) -> Term:
    large, small = abs(z.re).op("maximum", abs(z.im)), abs(z.re).op("minimum", abs(z.im))
    ratio = small / _divisor(large)
    finite = abs(z.re).compare("NE", float("inf")) & abs(z.im).compare("NE", float("inf"))
    return (large * (ratio * ratio + 1).op("sqrt")).where(finite, float("inf"))


def _multiply(x: Parts, y: Parts) -> Parts:
    return Parts(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re)


def _divide(x: Parts, y: Parts) -> Parts:
    """Smith's method: scale by the divisor's larger part, so that no square can overflow."""
    flat = abs(y.re).compare("GE", abs(y.im))
    large, small = y.re.where(flat, y.im), y.im.where(flat, y.re)
    first, second = x.re.where(flat, x.im), x.im.where(flat, x.re)
    ratio = small / _divisor(large)
    scale = large + small * ratio
    imag = (second - first * ratio) / scale
    return Parts((first + second * ratio) / scale, imag.where(flat, -imag))


def _reciprocal(z: Parts) -> Parts:
    return _divide(Parts(z.re.like(1), z.re.like(0)), z)


def _exp(z: Parts) -> Parts:
    size = z.re.op("exponential")
    return Parts(size * z.im.op("cosine"), (size * z.im.op("sine")).where(z.im.compare("NE", 0), z.im))


def _expm1(z: Parts) -> Parts:
    half = (z.im * 0.5).op("sine")
    return Parts(z.re.op("exponential-minus-one") * z.im.op("cosine") - half * half * 2, _exp(z).im)


def _log(z: Parts) -> Parts:
    return Parts(_abs(z).op("log"), z.im.op("atan2", z.re))


def _log1p(z: Parts) -> Parts:
    far = _log(Parts(z.re + 1, z.im))
    near = (z.re * 2 + z.re * z.re + z.im * z.im).op("log-plus-one") * 0.5
    return Parts(near.where(_abs(z).compare("LT", 0.25), far.re), far.im)


def _sqrt(z: Parts) -> Parts:
    large = (abs(z.re) * 0.5 + _abs(z) * 0.5).op("sqrt")
    small, right = z.im / _divisor(large * 2), z.re.compare("GE", 0)
    upper = Term(b.bitcast_convert(z.im.i, S64)).compare("GE", 0)
    return Parts(large.where(right, abs(small)), small.where(right, large.where(upper, -large)))


def _logistic(z: Parts) -> Parts:
    decay = _exp(Parts(-z.re, -z.im))
    return _reciprocal(Parts(decay.re + 1, decay.im))


def _tanh(z: Parts) -> Parts:
    re = z.re.op("minimum", 100).op("maximum", -100)  # far past where the result is 1
    sinh, cos = re.op("sinh"), z.im.op("cosine")
    scale = sinh * sinh + cos * cos
    return Parts(sinh * re.op("cosh") / scale, z.im.op("sine") * cos / scale)


def _tan(z: Parts) -> Parts:
    return Parts(*reversed(_tanh(Parts(z.im, z.re))))


def _power(x: Parts, y: Parts) -> Parts:
    general = _exp(_multiply(y, _log(x.where(x.nonzero, 1))))
    return general.where(x.nonzero, 0).where(y.nonzero, 1)


def _atan2(y: Parts, x: Parts) -> Parts:
    xx, yy = _multiply(x, x), _multiply(y, y)
    radius = _sqrt(Parts(xx.re + yy.re, xx.im + yy.im))
    angle = _log(_divide(Parts(x.re - y.im, x.im + y.re), radius))
    return Parts(angle.im, -angle.re)


def _sign(z: Parts) -> Parts:
    size = _divisor(_abs(z))
    return Parts(z.re / size, z.im / size).where(z.nonzero, 0)


def _scaled(z: Parts, factor: float) -> Parts:
    return Parts(z.re * factor, z.im * factor)


# The inverse sines and cosines are Kahan's, from "Branch cuts for complex elementary functions".
def _asin(z: Parts) -> Parts:
    below, above = _sqrt(Parts(-z.re + 1, -z.im)), _sqrt(Parts(z.re + 1, z.im))
    real = z.re.op("atan2", below.re * above.re - below.im * above.im)
    return Parts(real, (below.re * above.im - below.im * above.re).op("asinh"))


def _acos(z: Parts) -> Parts:
    below, above = _sqrt(Parts(-z.re + 1, -z.im)), _sqrt(Parts(z.re + 1, z.im))
    return Parts(below.re.op("atan2", above.re) * 2, (above.re * below.im - above.im * below.re).op("asinh"))


def _acosh(z: Parts) -> Parts:
    below, above = _sqrt(Parts(z.re - 1, z.im)), _sqrt(Parts(z.re + 1, z.im))
    return Parts((below.re * above.re + below.im * above.im).op("asinh"), below.im.op("atan2", above.re) * 2)


def _atanh(z: Parts) -> Parts:
    above, below = _log1p(z), _log1p(_scaled(z, -1))
    return _scaled(Parts(above.re - below.re, above.im - below.im), 0.5)


EXPANSIONS: dict[str, Callable[..., Parts | Term]] = {
    "abs": _abs,
    "sign": _sign,
    "divide": _divide,
    "sqrt": _sqrt,
    "rsqrt": lambda z: _reciprocal(_sqrt(z)),
    "exponential": _exp,
    "exponential-minus-one": _expm1,
    "exp2": lambda z: _exp(_scaled(z, math.log(2))),
    "log": _log,
    "log2": lambda z: _scaled(_log(z), 1 / math.log(2)),
    "log-plus-one": _log1p,
    "logistic": _logistic,
    "sine": lambda z: Parts(z.re.op("sine") * z.im.op("cosh"), z.re.op("cosine") * z.im.op("sinh")),
    "cosine": lambda z: Parts(z.re.op("cosine") * z.im.op("cosh"), -z.re.op("sine") * z.im.op("sinh")),
    "tan": _tan,
    "sinh": lambda z: Parts(z.re.op("sinh") * z.im.op("cosine"), z.re.op("cosh") * z.im.op("sine")),
    "cosh": lambda z: Parts(z.re.op("cosh") * z.im.op("cosine"), z.re.op("sinh") * z.im.op("sine")),
    "tanh": _tanh,
    "asin": _asin,
    "acos": _acos,
    "asinh": lambda z: Parts(*reversed(_asin(Parts(z.im, z.re)))),
    "acosh": _acosh,
    "atanh": _atanh,
    "power": _power,
    "atan2": _atan2,
}


def _expand(i: Instruction) -> Instruction | None:
    if i.opcode not in EXPANSIONS or not i.operands[0].type.is_complex:
        return None
    operands = (Parts(*(Term(z).op(part).to(F64) for part in ("real", "imag"))) for z in i.operands)
    result = EXPANSIONS[i.opcode](*operands)
    return (result if isinstance(result, Term) else result.re.op("complex", result.im)).to(i.type).i


def run(module: Module) -> Module:
    return rewrite_module(module, _expand)
