import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from fuzzer.case.case import load_case
from tests.support import ENVIRONMENT, EXAMPLE, FUZZ, fuzz

GOOD = "HloModule m\nENTRY e {\n  x = s32[2] parameter(0)\n  ROOT y = s32[2] negate(x)\n}\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "good.hlo").write_text(GOOD)
    (tmp_path / "bad.hlo").write_text(GOOD.replace("negate(x)", "negate(z)"))
    (tmp_path / "rng.hlo").write_text(GOOD.replace("negate(x)", "rng(x)"))
    return tmp_path


def test_help_imports_nothing_heavy():
    code = "import sys, fuzzer.cli.main; print(sorted({'numpy', 'sqlalchemy', 'llvmlite', 'fastapi'} & set(sys.modules)))"
    assert (
        subprocess.run([sys.executable, "-c", code], env=ENVIRONMENT, capture_output=True, text=True).stdout
        == "[]\n"
    )


def test_a_bad_file_does_not_stop_the_rest(folder):
    done = fuzz(
        "check", "bad.hlo", "missing.hlo", "rng.hlo", EXAMPLE, "good.hlo", "--json", cwd=folder, status=2
    )
    assert [r["verdict"] for r in done.records] == [
        "invalid",
        "invalid",
        "unsupported",
        "wrong-result",
        "agree",
    ]
    assert "bad.hlo:4:26: z is not defined" in done.stderr and "unsupported op: rng" in done.stderr


def test_the_command_line_overrides_the_case():
    assert "Expected literal:" in fuzz("check", EXAMPLE, status=1).stdout
    fuzz("check", EXAMPLE, "--target", "llvm")
    fuzz("check", EXAMPLE, "--opt", "0")
    fuzz("check", EXAMPLE, "--baseline", "llvm", "--opt", "3", status=1)
    fuzz("check", EXAMPLE, "--baseline", "planted:d74185", "--opt", "3")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "good.hlo", "--target", "llvm:39"], "apt install llvm-39"),
        (["check", "good.hlo", "--target", "llvm:."], "has no bin/opt"),
        (["check", "good.hlo", "--target", "gcc"], "unknown target"),
        (["check", "good.hlo", "--opt", "7"], "it takes 0 to 3"),
        (["run", "--time", "soon"], "is not a time"),
        (["show", "5"], "no hlofuzz database"),
        (["reduce", "good.hlo", "-o", "./good.hlo"], "never overwritten"),
    ],
)
def test_bad_usage_says_what_to_do(folder, arguments, message):
    assert message in fuzz(*arguments, cwd=folder, status=2).stderr


@pytest.mark.parametrize("target", ["reference", "llvm"])
def test_eval(folder, target):
    np.savez(folder / "good.npz", arg0=np.int32([1, -2]))
    assert fuzz("eval", "good.hlo", "--target", target, cwd=folder).stdout == "s32[2] { -1, 2 }\n"
    fuzz("eval", "good.hlo", "--target", target, "--out", ".", "--force", cwd=folder)
    assert {name: x.tolist() for name, x in np.load(folder / "good.npz").items()} == {
        "arg0": [1, -2],
        "out0": [-1, 2],
    }


def test_generated_files_repeat_and_can_be_checked(tmp_path):
    fuzz("gen", "--seed", 5, "--count", 3, "--out", tmp_path)
    paths = sorted(tmp_path.glob("*.hlo"))
    assert (
        len(paths) == 3
        and fuzz("gen", "--seed", load_case(paths[2]).seed).stdout.partition("HloModule")[2].strip()
        in paths[2].read_text()
    )
    assert {r["verdict"] for r in fuzz("check", *paths, "--opt", 1, "--json").records} == {"agree"}


def test_reduce_and_blame(tmp_path):
    out = tmp_path / "small.hlo"
    (record,) = fuzz("reduce", EXAMPLE, "-o", out, "--json").records
    assert (record["instructions_before"], record["instructions"]) == (
        16,
        load_case(out).module.instruction_count,
    )
    assert record["instructions"] <= 4
    (blamed,) = fuzz("blame", out, "--target", "llvm", "--target", "planted:d74185", "--json").records
    assert (blamed["component"], blamed["pass"]) == ("llvm", "slp-vectorizer")
    assert [version["verdict"] for version in blamed["versions"]] == ["agree", "wrong-result"]


@pytest.mark.parametrize("command", ["reduce", "blame"])
def test_a_case_that_does_not_fail(folder, command):
    assert "does not fail on llvm" in fuzz(command, "good.hlo", cwd=folder, status=1).stderr


@pytest.mark.parametrize(
    "test", ["./check.sh", "grep -q 'dot(' {}", "grep -q 'dot('", "grep -q 'dot(' wrong_lane.hlo"]
)
def test_reducing_against_the_users_own_check(tmp_path, test):
    (tmp_path / "check.sh").write_text("#!/bin/sh\ngrep -q 'dot(' wrong_lane.hlo && grep -q 'dot(' \"$1\"\n")
    (tmp_path / "check.sh").chmod(0o755)
    assert (
        fuzz("reduce", EXAMPLE, "-o", "o.hlo", "--test", test, "--json", cwd=tmp_path).records[0][
            "instructions"
        ]
        == 2
    )


def test_a_killed_reduction_leaves_its_best_case(tmp_path):
    out = tmp_path / "o.hlo"
    command = [*FUZZ, "reduce", EXAMPLE, "-o", out, "--test", "sleep 0.1; grep -q 'dot(' {}"]
    with subprocess.Popen(command, env=ENVIRONMENT) as process:
        while not out.exists() or load_case(out).module.instruction_count == 16:
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    assert "dot" in [i.opcode for i in load_case(out).module.all_instructions()]


def test_a_hunt_from_start_to_report(tmp_path):
    hunt = ["run", "--target", "planted:d74185", "--programs", 32, "--seed", 1, "--opt", 3, "--json"]
    (done,) = fuzz(*hunt, cwd=tmp_path, status=1).records
    assert done["programs"] == 32 and done["checks"] >= 100 and done["cpu_seconds"] > 0
    listed = fuzz("list", "--json", cwd=tmp_path).records
    assert {f["id"] for f in listed} == {f["id"] for f in done["findings"]} and min(
        f["instructions"] for f in listed
    ) <= 3
    assert "This is a planted fault" in fuzz("show", 1, cwd=tmp_path).stdout
    fuzz("export", 1, "out", cwd=tmp_path)
    fuzz("check", "out/case.hlo", cwd=tmp_path, status=1)
    fuzz(*hunt, "--fail-on", "new", cwd=tmp_path)
    for finding in listed:
        fuzz("mute", finding["id"], cwd=tmp_path)
    fuzz(*hunt, cwd=tmp_path)


def test_ctrl_c_ends_a_hunt_with_its_summary(tmp_path):
    command = [*FUZZ, "run", "--time", "10m", "--seed", "1", "--opt", "0", "--fail-on=never", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT, start_new_session=True, **pipes) as process:
        assert "programs" in process.stderr.readline()
        os.killpg(process.pid, signal.SIGINT)
        out, errors = process.communicate(timeout=60)
    assert process.returncode == 0 and '"findings": [' in out and "Traceback" not in errors


def test_targets():
    listed = {record["target"]: record for record in fuzz("targets", "--json").records}
    assert listed["llvm"]["version"].startswith("22.")
    for record in listed.values():  # what is missing comes with a way to get it
        assert record["usable"] or re.search("install|conda create|unpack", record["note"])


def test_a_hunt_stops_at_its_cpu_time(tmp_path):
    hunt = "run", "--cpu-time=0.01", "-j1", "--opt=0", "--seed=1", "--fail-on=never", "--json"
    (done,) = fuzz(*hunt, cwd=tmp_path).records
    assert 0 < done["programs"] <= 32


def test_a_hang_does_not_hold_a_hunt_past_its_budget_and_is_kept(tmp_path):
    """Confirming one takes ten times the limit, and the hunt gives back control long before."""
    hunt = "run", "--target=planted:hang", "--cpu-time=5s", "--seed=1", "-j1", "--opt=3", "--json"
    hunt += ("--corpus=.",)  # so that every program has the op that hangs
    (tmp_path / "count.hlo").write_text(GOOD.replace("negate(x)", "popcnt(x)"))
    (done,) = fuzz(*hunt, cwd=tmp_path).records
    assert done["cpu_seconds"] < 15 and done["unfinished"] > 0
    assert fuzz(*hunt, "--programs=0", cwd=tmp_path).records[0]["unfinished"] == done["unfinished"]
