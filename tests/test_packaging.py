import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile

import pytest
from packaging.requirements import Requirement

from fuzzer.targets.registry import KINDS
from tests.support import ROOT


def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    sources = {
        f"{folder}{path.relative_to(ROOT)}"
        for folder, packages in (("", "fuzzer hlofuzz"), ("fuzzer/_packages/", "api compiler migrations"))
        for package in packages.split()
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert sources <= set(zipfile.ZipFile(wheel).namelist())
    # Installed, it neither hides a user's own packages nor is misled by them.
    # The environment has our libraries, but not the .pth file through which the source can be imported.
    venv.create(environment := tmp_path / "venv", symlinks=True)
    (site,) = environment.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    zipfile.ZipFile(wheel).extractall(site)
    assert {path.parent.name for path in site.glob("*/__init__.py")} == {"fuzzer", "hlofuzz"}
    for name in ("api", "compiler", "migrations"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(1)")
    hunt = [environment / "bin/python", "-m", "fuzzer", "run", "--programs=1", "-j1", "--seed=1", "--opt=0"]
    subprocess.run(hunt, cwd=tmp_path, env={**os.environ, "PYTHONPATH": ""}, check=True)


def test_the_docs_name_every_setting():
    documented = {
        name for page in ROOT.glob("docs/*.md") for name in re.findall(r"`(\w+)`", page.read_text())
    }
    assert {name for kind in KINDS.values() for name in kind.settings_type.defaults()} <= documented


def test_nothing_that_jax_needs_is_held_back():
    """An upper limit or an exclusion would make pip quietly pick an older JAX."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    ours = map(Requirement, project["dependencies"] + project["optional-dependencies"]["xla"])
    shared = [each for each in ours if each.name in ("jax", "jaxlib", "ml_dtypes", "numpy", "scipy")]
    assert {specifier.operator for each in shared for specifier in each.specifier} == {">="}


@pytest.mark.skipif(not shutil.which("protoc"), reason="protoc is not installed")
def test_the_compiled_trace_messages_match_their_source(tmp_path):
    folder = ROOT / "fuzzer" / "triage"
    subprocess.run(["protoc", f"--descriptor_set_out={tmp_path}/new", "traces.proto"], cwd=folder, check=True)
    assert (tmp_path / "new").read_bytes() == (folder / "traces.binpb").read_bytes(), "run `make protos`"


def test_the_docs_link_to_what_exists():
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([\w-]*)\)", page.read_text()):
            linked = page.parent / name if name else page
            assert linked.exists(), f"{page.name} links to {name}"
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text()) if anchor else ()
            anchors = {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
            assert not anchor or anchor in anchors, f"{page.name} links to {name}#{anchor}"
