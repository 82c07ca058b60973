"""rng-bit-generator: Threefry-2x32-20 and Philox-4x32-10 (Salmon et al., SC 2011), laid out as XLA does.

The state is a key and a counter. Each step of the counter gives a block of two or four 32-bit words.
"""

from collections.abc import Sequence

from compiler.hlo import builder as b
from compiler.hlo.ir import Instruction
from compiler.hlo.shape import Dims, Shape
from compiler.hlo.term import Term
from compiler.hlo.types import U32, U64

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = 0x1BD11BDA
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def _words(x: Term) -> list[Term]:
    """The low half first."""
    return [x.to(U32), (x >> 32).to(U32)]


def _joined(words: Sequence[Term]) -> list[Term]:
    return [low.to(U64) | high.to(U64) << 32 for low, high in zip(words[::2], words[1::2], strict=True)]


def _threefry(key: Term, counter: Term) -> list[Term]:
    keys = _words(key)
    keys.append(keys[0] ^ keys[1] ^ _KEY_PARITY)
    x, y = (word + k for word, k in zip(_words(counter), keys, strict=False))
    for injection in range(1, 6):
        for distance in _ROTATIONS[(injection - 1) % 2]:
            x = x + y
            y = (y << distance | y >> 32 - distance) ^ x
        x, y = x + keys[injection % 3], y + keys[(injection + 1) % 3] + injection
    return [x, y]


def _philox(key: Term, low: Term, high: Term) -> list[Term]:
    keys, x = _words(key), _words(low) + _words(high)
    for _ in range(10):
        first, second = (_words(word.to(U64) * m) for word, m in zip(x[::2], _MULTIPLIERS, strict=True))
        x = [second[1] ^ x[1] ^ keys[0], second[0], first[1] ^ x[3] ^ keys[1], first[0]]
        keys = [k + step for k, step in zip(keys, _KEY_STEPS, strict=True)]
    return x


def _advanced(low: Term, high: Term, steps: Term | int) -> tuple[Term, Term]:
    moved = low + steps
    return moved, high + moved.compare("LT", low).to(U64)


def _interleaved(words: Sequence[Term], blocks: Dims, axis: int, length: int) -> Instruction:
    """Each block's words side by side along `axis`, of which the first `length` are kept."""
    before, after = blocks[:axis], blocks[axis + 1 :]
    columns = [b.reshape(word.i, (*before, blocks[axis], 1, *after)) for word in words]
    merged = b.make("concatenate", *columns, dimensions=(axis + 1,))
    return b.slice_axis(b.reshape(merged, (*before, blocks[axis] * len(words), *after)), axis, 0, length)


def rng_bit_generator(i: Instruction) -> Instruction:
    """`rng_default` is Philox, as on XLA:CPU. Results narrower than a word keep its low bits."""
    (state,), wanted = i.operands, i.shape.elements[1]
    is_threefry = i.attrs["algorithm"] == "rng_three_fry"
    per_block = (64 if is_threefry else 128) // max(wanted.type.bits, 32)
    dims: Dims = (wanted.size,)
    axis = 0
    if is_threefry and wanted.dims:  # its pairs lie along the first even axis, or else the longest
        even = [k for k, size in enumerate(wanted.dims) if size % 2 == 0]
        dims, axis = wanted.dims, even[0] if even else wanted.dims.index(max(wanted.dims))
    blocks = (*dims[:axis], -(-dims[axis] // per_block), *dims[axis + 1 :])
    count = Shape(U64, blocks).size

    # A state of two words has no high half for Philox's counter. The key serves as that.
    key, low, high = (Term(b.slice_axis(state, 0, k, k + 1)) for k in (0, 1, 2 % state.dims[0]))
    keys, lows, highs = (Term(b.broadcast(b.reshape(x.i, ()), (count,))) for x in (key, low, high))
    steps = Term(b.iota(Shape(U64, (count,)), 0))
    words = _threefry(keys, lows + steps) if is_threefry else _philox(keys, *_advanced(lows, highs, steps))
    bits = _interleaved(_joined(words) if wanted.type is U64 else words, blocks, axis, dims[axis])
    new_state = [x.i for x in (key, *_advanced(low, high, count))][: state.dims[0]]
    return b.make(
        "tuple",
        b.make("concatenate", *new_state, dimensions=(0,)),
        b.convert(b.reshape(bits, wanted.dims), wanted.type),
    )
