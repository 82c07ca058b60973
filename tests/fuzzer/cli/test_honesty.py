"""A pass must be earned, and nothing of the user's is lost."""

import json
import os
import signal
import sqlite3
import subprocess
import time

import numpy as np
import psutil
import pytest

from tests.support import ENVIRONMENT, EXAMPLE, FUZZ, fuzz

GOOD = "HloModule m\nENTRY e {\n  x = s32[2] parameter(0)\n  ROOT y = s32[2] add(x, x)\n}\n"
NAN_BITS = "z = f32[8] subtract(x, x)\n n = f32[8] divide(z, z)\n bits = s32[8] bitcast-convert(n)\n p = s32[8] popcnt(bits)"
UNJUDGED = f"HloModule m\nENTRY e {{\n x = f32[8] parameter(0)\n {NAN_BITS}\n}}"
HALF_JUDGED = UNJUDGED.replace("\n}", "\n t = (f32[8], s32[8]) tuple(x, p)\n}")


def with_settings(text, settings, version="19.1.7"):
    fields = {"format": 1, "target": "llvm", "version": version, "settings": json.dumps(settings)}
    return "".join(f"// hlofuzz {name}: {value}\n" for name, value in fields.items()) + text


@pytest.fixture
def run(tmp_path):
    """Runs a command on `m.hlo`, which holds `text`."""

    def run(command, text, *arguments, status=0):
        (tmp_path / "m.hlo").write_text(text)
        return fuzz(command, "m.hlo", *arguments, cwd=tmp_path, status=status)

    return run


def test_one_judged_result_does_not_speak_for_another(run):
    (record,) = run("check", with_settings(HALF_JUDGED, {"opt": 1}), "--json", status=2).records
    assert (
        record["verdict"] == "inconclusive" and "out1" in record["detail"] and "out0" not in record["detail"]
    )
    assert "lost at bits = s32[8] bitcast-convert" in record["detail"]


def test_a_crash_is_hidden_only_if_the_baseline_fails_too(run):
    arguments = with_settings(UNJUDGED, {"opt": 3}), "--target", "planted:abort", "--json", "--baseline"
    (shown,) = run("check", *arguments, "llvm", status=1).records
    (hidden,) = run("check", *arguments, "planted:abort").records
    assert (shown["verdict"], shown["hidden"], hidden["hidden"]) == ("crash", 0, 1)


def test_a_hunt_says_how_many_failures_its_baseline_hid(tmp_path):
    hunt = "run", "--target", "planted:d74185", "--baseline", "planted:d74185", "--programs", 16, "--seed", 1
    (done,) = fuzz(*hunt, "--opt", 3, "-j1", "--json", cwd=tmp_path).records
    assert done["hidden"] > 0 and not done["findings"]


def test_a_pass_under_other_settings_says_so(run):
    case = with_settings(GOOD, {"opt": 3, "passes": "slp-vectorizer"})
    assert "cannot take passes=slp-vectorizer" in run("check", case, status=2).stdout
    run("check", case, "--set", "passes=")


def test_replay_does_not_vouch_for_what_it_cannot_judge(run):
    done = run("replay", HALF_JUDGED, status=2)
    assert "No pass changes" not in done.stdout and "not judged" in done.stdout


def test_replay_does_not_vouch_for_a_dump_that_it_cannot_read(tmp_path):
    (tmp_path / "module_0000.f.before_optimizations.txt").write_text(GOOD)
    (tmp_path / "module_0000.f.0001.p.after_odd.before_next.txt").write_text(
        GOOD.replace("add(x, x)", "add(x")
    )
    (tmp_path / "module_0000.f.0002.p.after_next.before_end.txt").write_text(GOOD)
    assert fuzz("replay", tmp_path, "--json", status=2).records[0]["verdict"] == "inconclusive"


@pytest.mark.parametrize("command", [["retest"], ["list"], ["show", 1], ["export", 1, "out"], ["mute", 1]])
def test_only_commands_that_add_findings_create_a_database(tmp_path, command):
    assert "no hlofuzz database" in fuzz(*command, "--db", "sqlite:///typo.db", cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("extra", ["", "CREATE TABLE alembic_version AS SELECT '0001' AS version_num"])
def test_another_programs_database_is_left_alone(tmp_path, extra):
    sqlite3.connect(path := tmp_path / "theirs.db").executescript(f"CREATE TABLE users (name); {extra}")
    before = path.read_bytes()
    assert "another program" in fuzz("run", "--programs", 0, "--db", f"sqlite:///{path}", status=2).stderr
    assert path.read_bytes() == before


def test_eval_keeps_the_cases_own_inputs(run, tmp_path):
    np.savez(tmp_path / "m.npz", arg0=np.int32([1, 2]), out0=np.int32([9, 9]))
    assert "--force" in run("eval", GOOD, "--out", ".", status=2).stderr
    assert np.load(tmp_path / "m.npz")["out0"].tolist() == [9, 9]
    run("eval", GOOD, "--out", "results")
    run("eval", GOOD.replace("add", "multiply"), "--out", "results")
    assert np.load(tmp_path / "results" / "m.npz")["out0"].tolist() == [1, 4]


@pytest.mark.parametrize("name", ["report.md", "repro.py"])
def test_export_neither_replaces_a_file_nor_leaves_a_stale_one(tmp_path, released_db, name):
    export, theirs = ("export", 1, tmp_path / "out", "--db", released_db), tmp_path / "out" / name
    theirs.parent.mkdir()
    theirs.write_text("mine")
    assert name in fuzz(*export, status=2).stderr
    assert [(path, path.read_text()) for path in theirs.parent.iterdir()] == [(theirs, "mine")]
    written = fuzz(*export, "--force").stdout.split()
    assert sorted(written) == sorted(map(str, theirs.parent.iterdir()))


@pytest.mark.parametrize("test", ['grep -q add "{}"', "grep -q add '{}'", "sh -c 'grep -q add {}'", "./t.sh"])
def test_a_files_name_is_never_run(tmp_path, test):
    (folder := tmp_path / "b $(touch $MARK)").mkdir()
    (folder / (name := "a $(touch $MARK).hlo")).write_text(GOOD)
    (folder / "t.sh").write_text('#!/bin/sh\ngrep -q add "$1"')
    (folder / "t.sh").chmod(0o755)
    environment = {**ENVIRONMENT, "MARK": str(tmp_path / "ran")}
    done = subprocess.run([*FUZZ, "reduce", name, "--test", test], cwd=folder, env=environment)
    assert done.returncode == 0 and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_first_test_and_its_processes(tmp_path, number):
    test = f"timeout 60 sh -c 'echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; sleep 60' {{}}"
    with subprocess.Popen(
        [*FUZZ, "reduce", EXAMPLE, "-o", tmp_path / "o.hlo", "--test", test], env=ENVIRONMENT
    ) as process:
        while not (tmp_path / "pid").exists():
            assert process.poll() is None
            time.sleep(0.05)
        shell = psutil.Process(int((tmp_path / "pid").read_text()))
        process.send_signal(number)
        assert process.wait(20) == 130
    assert not shell.is_running() or shell.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("command", ["check", "blame"])
def test_an_error_of_our_own_is_not_a_miscompile(command):
    code = "import fuzzer.case.case as c, fuzzer.cli.main as m; c.load_case = None; m.main()"
    done = subprocess.run(
        [FUZZ[0], "-c", code, command, EXAMPLE], env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.returncode == 2 and "Traceback" not in done.stderr and "hlofuzz itself" in done.stderr


def test_a_closed_pipe_is_not_a_miscompile():
    read, write = os.pipe()
    os.close(read)
    assert (
        subprocess.run(
            [*FUZZ, "gen", "--seed", "1", "--count", "50"], env=ENVIRONMENT, stdout=write
        ).returncode
        == 141
    )
    os.close(write)


def test_version():
    assert fuzz("--version").stdout.startswith("hlofuzz 0.")
