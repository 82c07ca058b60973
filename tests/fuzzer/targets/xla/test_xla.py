import pytest

from compiler.errors import UserError
from compiler.hlo import releases
from compiler.hlo.literal import read_array, write_array
from compiler.hlo.parser import parse
from compiler.hlo.printer import print_module
from compiler.hlo.shape import Shape
from compiler.hlo.types import TYPES
from fuzzer.case.case import Case, load_case
from fuzzer.check.check import check
from fuzzer.check.sweep import check_case
from fuzzer.generate.inputs import choose_inputs
from fuzzer.generate.program import generate
from fuzzer.generate.strategies import EVERYTHING
from fuzzer.generate.values import Flavour, pools
from fuzzer.oracle.freedoms import STRICT
from fuzzer.oracle.judge import outside
from fuzzer.targets.registry import create_target, open_target
from fuzzer.targets.result import Verdict
from fuzzer.targets.trial import Trial
from fuzzer.targets.xla.modes import MODES
from tests.support import EXAMPLE, SHARED, checked, hlo, needs_shared, needs_xla


@needs_xla
def test_xla_reads_what_we_print():
    from fuzzer.targets.xla.driver import find_in_jaxlib

    for seed in range(300):
        module = generate(seed, EVERYTHING).module
        text = print_module(releases.without(module, releases.newer_features(module)))
        assert find_in_jaxlib("hlo_module_from_text")(text).name == module.name


@needs_xla
@pytest.mark.parametrize("name", TYPES)
def test_xla_reads_every_edge_value_and_so_do_we(name):
    from fuzzer.targets.xla.driver import find_in_jaxlib

    edges = pools(TYPES[name])[Flavour.EDGES]
    text = write_array(edges)
    find_in_jaxlib("hlo_module_from_text")(
        f"HloModule m ENTRY e {{ c = {name}[{edges.size}] constant({text}) }}"
    )
    assert not outside(edges, read_array(text, Shape(TYPES[name], edges.shape)), STRICT).any()


@needs_xla
def test_nested_tuples_go_in_and_out():
    module = hlo(
        "p = (f32[2], (s8[], pred[])) parameter(0); x = f32[2] get-tuple-element(p), index=0; t = ((f32[2], (s8[], pred[])), f32[2]) tuple(p, x)"
    )
    result = checked("xla", module, choose_inputs(module))
    assert result.verdict is Verdict.AGREE and result.counts.exact > 80


@needs_xla
def test_a_right_program_agrees_under_every_setting():
    target = open_target("xla")
    assert {r.verdict for r in check_case(target, load_case(EXAMPLE), target.matrix({})).results} == {
        Verdict.AGREE
    }


@needs_xla
def test_a_refusal_is_not_a_finding():
    module = hlo(
        "x = pred[4] parameter(0); y = c64[4] convert(x); z = c64[2,4] broadcast(y), dimensions={1}, algorithm=nonsense"
    )
    assert checked("xla", module, choose_inputs(module)).verdict is Verdict.UNSUPPORTED


@needs_xla
@needs_shared
def test_real_models_raise_no_alarm():
    target, paths = open_target("xla"), sorted(SHARED.glob("corpus/jax/*.hlo"))
    verdicts = {
        path.name: check_case(target, load_case(path), [target.resolve({})]).worst.verdict for path in paths
    }
    assert len(paths) == 84 and not [name for name, verdict in verdicts.items() if verdict.is_failure]
    assert sum(verdict is Verdict.AGREE for verdict in verdicts.values()) >= 83


def test_a_python_without_jax_gets_advice():
    with pytest.raises(UserError, match="pip install jax"):
        create_target("xla:/bin/true")


@needs_xla
@pytest.mark.parametrize("mode", MODES)
def test_a_mode_reaches_xla_and_keeps_a_right_program_right(mode):
    target = open_target("xla")
    settings = target.resolve({"xla_modes": (mode,)})
    if target.runner.options(settings) == target.runner.options(target.resolve({})):
        assert mode == "xtile-lowering" or target.version != "0.10.2"
        pytest.skip(f"jaxlib {target.version} lacks it")
    rounding = Case(hlo("x = f64[4] parameter(0); y = f32[4] convert(x); z = f64[4] convert(y)"))
    for case in (load_case(EXAMPLE), rounding):
        assert check_case(target, case, [settings]).worst.verdict is Verdict.AGREE


@needs_xla
def test_donated_arguments_are_aliased_to_results_of_their_shape():
    module = hlo(
        "x = f32[2] parameter(0); y = s8[3] parameter(1); a = f32[2] negate(x); b = s8[3] not(y); c = f32[2] abs(x); t = (s8[3], f32[2], f32[2]) tuple(b, a, c)"
    )
    target = open_target("xla")
    trial = Trial(module, target.resolve({"donate": True}), choose_inputs(module))
    assert "{ {0}: (1, {}, may-alias), {1}: (0, {}, may-alias) }" in target.stages(trial)[-1].text
    assert check(target, trial).verdict is Verdict.AGREE


@pytest.mark.parametrize(
    "body",
    [
        "p = (s32[], s32[]) parameter(0) ROOT y = s32[] get-tuple-element(p), index=1",
        "p = s32[] parameter(0) n = s32[] negate(p) ROOT y = (s32[]) tuple(n)",
    ],
)
def test_a_lone_result_can_take_a_donated_buffer(body):
    target, module = open_target("xla"), parse(f"HloModule m ENTRY e {{ {body} }}")
    trial = Trial(module, target.resolve({"donate": True}), choose_inputs(module))
    assert check(target, trial).verdict is Verdict.AGREE
    assert "{ {}: (0, {}, may-alias) }" in target.stages(trial)[-1].text
