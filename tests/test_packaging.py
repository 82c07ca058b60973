import os
import re
import subprocess
import sys
import zipfile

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
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    assert {path.parent.name for path in site.glob("*/__init__.py")} == {"fuzzer", "hlofuzz"}
    for name in ("api", "compiler", "migrations"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit(1)")
    command = [sys.executable, "-m", "fuzzer", "run", "--programs=1", "--jobs=1", "--seed=1", "--opt=0"]
    subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(site)}, check=True)


def test_the_docs_name_every_setting():
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "settings.md").read_text()))
    assert {name for kind in KINDS.values() for name in kind.settings_type.defaults()} <= documented
