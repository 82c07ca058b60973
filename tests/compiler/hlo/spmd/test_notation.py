import pytest

from compiler.errors import InvalidHloError, LimitError, UnsupportedError
from compiler.hlo.spmd import notation
from compiler.hlo.spmd.sharding import Sharding

MESHES = notation.read_meshes('{mesh = #sdy.mesh<["a"=2, "b"=3]>}')
BY_B = [(0, 0), (1, 0), (2, 0)] * 2


def tiles(sharding):
    return [sharding.tile_of(device) for device in range(sharding.mesh.size)]


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ("{devices=[2,2]<=[4]}", [(0, 0), (0, 1), (1, 0), (1, 1)]),
        ("{devices=[2,2]<=[2,2]T(1,0)}", [(0, 0), (1, 0), (0, 1), (1, 1)]),
        ("{devices=[4]3,0,1,2}", [(1,), (2,), (3,), (0,)]),
        ("{devices=[2,3]<=[2,3]T(1,0)}", [(0, 0), (0, 2), (1, 1), (0, 1), (1, 0), (1, 2)]),
        ('{devices=[3,1,2]<=[2,3]T(1,0) last_tile_dim_replicate metadata={op_name="}"}}', BY_B),
        ("{mesh['a'=2,'b'=3], [{'b', ?}, {}]}", BY_B),
        ("{mesh['a'=4], [{'a':(2)2}]}", [(0,), (1,), (0,), (1,)]),
        ("{mesh['a'=2,'b'=2], device_ids=(3,1,2,0), [{'a'}]}", [(1,), (0,), (1,), (0,)]),
    ],
)
def test_which_tile_each_device_holds(text, held):
    (sharding,) = notation.read_hlo(text)
    plain = Sharding(sharding.mesh, sharding.dims)
    assert tiles(sharding) == tiles(*notation.read_hlo(notation.write_gspmd(plain))) == held
    if sharding.mesh.names:
        assert tiles(*notation.read_hlo(notation.write_named(plain, len(held[0])))) == held
        assert tiles(*notation.read_shardy(notation.write_shardy(plain, len(held[0])), {})) == held


def test_shardy_s_notation():
    first, second = notation.read_shardy(
        '#sdy.sharding_per_value<[<@mesh, [{"b"}, {?}]>, <@mesh, []>]>', MESHES
    )
    assert (tiles(first), second.dims) == (BY_B, ())
    assert notation.write_shardy(first, 2) == '<mesh<["a"=2,"b"=3]>, [{"b"}, {?}]>'


def test_a_tuple_has_one_for_each_array():
    found = notation.read_hlo("{{replicated}, {mesh['a'=2], [{}, {'a'}]}, {manual}}")
    assert [(s.tiles, s.is_manual) for s in found] == [((), False), ((1, 2), False), ((), True)]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("{devices=[2,2]<=[2]}", InvalidHloError),
        ("{devices=[2]0,0}", InvalidHloError),
        ("{devices=[0]<=[0]}", InvalidHloError),
        ("{mesh['a'=2], [{'a'}, {'a'}]}", InvalidHloError),
        ("{mesh['a'=2], [{'b'}]}", InvalidHloError),
        ("{devices=[99999999999]<=[99999999999]}", LimitError),
        ("{mesh['a'=2], [{}], unreduced={'a'}}", UnsupportedError),
        ("{maximal device=1}", UnsupportedError),
    ],
)
def test_what_cannot_be_read_is_refused(text, error):
    with pytest.raises(error):
        notation.read_hlo(text)
