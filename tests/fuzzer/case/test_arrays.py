import io
import zipfile
from contextlib import suppress

import numpy as np
import pytest

from compiler.errors import UserError
from compiler.hlo.shape import Shape
from compiler.hlo.types import BF16, F32
from fuzzer.case.arrays import from_npz

PAIR = Shape(F32, (2,))


def saved(*positional, save=np.savez, **named):
    save(buffer := io.BytesIO(), *positional, **named)
    return buffer.getvalue()


def test_arrays_saved_by_position_are_the_arguments_in_order():
    values = [np.float32([k, k]) for k in range(12)]
    assert [x[0] for x in from_npz(saved(*values), [PAIR] * 12)] == list(range(12))


def test_named_and_positional_arrays_together_are_refused():
    with pytest.raises(UserError, match="must hold arg0; it holds arg0, arr_0"):
        from_npz(saved(np.zeros(2), arg0=np.ones(2)), [PAIR])


def test_big_endian_bits_keep_their_value():
    (x,) = from_npz(saved(np.array([0x3F80], ">u2")), [Shape(BF16, (1,))])
    assert x.tolist() == [1.0]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_changed_byte_is_refused_or_harmless(save):
    data = saved(arg0=np.float32([1, 2]), save=save)
    for place in range(len(data)):
        for mask in (1, 12, 128):
            damaged = data[:place] + bytes([data[place] ^ mask]) + data[place + 1 :]
            with suppress(UserError):
                assert from_npz(damaged, [PAIR])[0].tolist() == [1, 2]


def test_damage_to_the_header_of_a_large_array_is_noticed():
    data = saved(arg0=np.ones(5000, np.float32)).replace(b"<f4", b"<f2")
    with pytest.raises(UserError, match="cannot read"):
        from_npz(data, [Shape(F32, (5000,))])


@pytest.mark.parametrize("header", [b"{'descr':'<f4','shape':(2,", b"{[]: 1}", b"(" * 300, b"\t1\n 2"])
def test_a_malformed_header_is_refused(header):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("arg0.npy", b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header)
    with pytest.raises(UserError, match="cannot read"):
        from_npz(buffer.getvalue(), [PAIR])
