"""The memory that compiled code runs on: one frame per input, with guards around every buffer."""

import builtins
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from compiler.codegen.buffers import Assignment, round_up
from compiler.hlo.shape import Shape
from compiler.hlo.types import PRED, Array
from compiler.toolchain.archs import HOST, ByteOrder

POISON = 0xA5  # in guards, and in results and temporaries until they are written
_GUARD = 64


@dataclass(frozen=True)
class FrameLayout:
    arguments: Sequence[Shape]
    results: Sequence[Shape]
    offsets: tuple[int, ...]  # of the arguments, the results and the arena
    sizes: tuple[int, ...]
    bytes: int
    byte_order: ByteOrder = "little"  # of the machine that the code runs on

    @staticmethod
    def of(buffers: Assignment, byte_order: ByteOrder = HOST.byte_order) -> "FrameLayout":
        arguments = [buffer.shape for buffer in buffers.schedule.arguments]
        results = [buffer.shape for buffer in buffers.schedule.results]
        sizes = (*(shape.bytes for shape in arguments + results), buffers.arena_bytes)
        offsets, end = [], _GUARD
        for size in sizes:
            offsets.append(end)
            end += round_up(size) + _GUARD
        return FrameLayout(arguments, results, tuple(offsets), sizes, end, byte_order)

    def _reordered(self, raw: Array, shape: Shape) -> Array:
        """Rows of bytes, from the host's byte order to the code's or back."""
        if self.byte_order == HOST.byte_order:
            return raw
        return raw.reshape(-1, shape.type.component.dtype.itemsize)[:, ::-1].copy().reshape(raw.shape)

    def pack(self, arguments: Sequence[Array], count: int) -> Array:
        frames = np.full((count, self.bytes), POISON, np.uint8)
        for x, shape, offset in zip(arguments, self.arguments, self.offsets, strict=False):
            raw = np.ascontiguousarray(x).reshape(-1).view(np.uint8)
            frames[:, offset : offset + shape.bytes] = self._reordered(raw.reshape(count, shape.bytes), shape)
        return frames

    def unpack(self, before: Array, returned: builtins.bytes) -> tuple[list[Array], str]:
        """The results, and a description of any write to memory that is not the code's to change."""
        after = np.frombuffer(returned, np.uint8).reshape(before.shape)
        changed = (after != before).any(axis=0)
        first, results, damage = len(self.arguments), [], ""
        for offset, size in zip(self.offsets[first:], self.sizes[first:], strict=True):
            changed[offset : offset + size] = False
        for number, (shape, offset) in enumerate(zip(self.results, self.offsets[first:], strict=False)):
            raw = self._reordered(after[:, offset : offset + shape.bytes].copy(), shape)
            if shape.type.bits < 8 and raw.size and raw.max() >> shape.type.bits:
                damage = f"out{number} holds a byte that is no {shape.type} value"
                raw &= (1 << shape.type.bits) - 1
            values = raw != 0 if shape.type is PRED else raw.reshape(-1).view(shape.type.dtype)
            results.append(values.reshape(len(before), *shape.dims))
        if changed.any():
            damage = f"the code wrote outside its results, {self._locate(int(changed.argmax()))}"
        return results, damage

    def _locate(self, byte: int) -> str:
        names = [f"arg{k}" for k in range(len(self.arguments))]
        names += [*(f"out{k}" for k in range(len(self.results))), "the arena"]
        number = max(int(np.searchsorted(self.offsets, byte, side="right")) - 1, 0)
        return f"at byte {byte - self.offsets[number]} of {names[number]}"
