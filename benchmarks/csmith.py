"""The usual way to fuzz LLVM, for comparison: Csmith's programs, built by clang at -O0 and at -O3."""

import itertools
import resource
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

_INCLUDE = Path("/usr/include/csmith")


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run(folder: str, seconds: float, *command: str) -> subprocess.CompletedProcess[bytes] | None:
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, timeout=seconds, check=False)
    except subprocess.TimeoutExpired:
        return None


def _verdict(folder: str, clang: str, seed: int) -> str:
    if not _run(folder, 10, "csmith", "--seed", str(seed), "-o", "test.c"):
        return "skipped"
    outputs = []
    for flags in (["-O0"], ["-O3", "-march=native"]):
        built = _run(folder, 60, clang, "-w", f"-I{_INCLUDE}", *flags, "test.c", "-o", "test")
        if not built or built.returncode:
            return "crash"
        ran = _run(folder, 5 if outputs else 1, "./test")
        if not ran and not outputs:  # Csmith does not promise that its programs end
            return "skipped"
        outputs.append(ran and (ran.returncode, ran.stdout))
    return "agree" if outputs[0] == outputs[1] else "wrong-result"


def hunt(release: int, cpu_seconds: float, seed: int) -> str:
    clang = f"clang-{release}"
    if not (shutil.which("csmith") and shutil.which(clang) and _INCLUDE.is_dir()):
        return f"not run; try `apt install csmith libcsmith-dev {clang}`"
    verdicts, start = Counter[str](), _children_seconds()
    with tempfile.TemporaryDirectory() as folder:
        for number in itertools.count(seed << 20):
            if _children_seconds() - start > cpu_seconds:
                break
            verdicts[_verdict(folder, clang, number)] += 1
    return f"{verdicts.total()} programs, {verdicts.total() / cpu_seconds:.2f} a CPU second: {dict(verdicts)}"
