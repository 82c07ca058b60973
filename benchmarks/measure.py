"""What the benchmarks share."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

SHARED = Path(__file__).resolve().parent.parent.parent / "shared"
FUZZ = [sys.executable, "-m", "fuzzer"]


def cpu_time(work: Callable[[], object], repeats: int = 3) -> float:
    """The least of a few runs, in this process."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def hunt(*arguments: object, folder: Path | None = None) -> dict[str, Any]:
    """What `fuzz run --json` reports, from an empty database: `folder`/hlofuzz.db, if that is to be kept."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [*FUZZ, "run", "--json", "--fail-on=never", f"--db={database(folder or Path(scratch))}"]
        return dict(json.loads(subprocess.check_output([*command, *map(str, arguments)])))


def database(folder: Path) -> str:
    return f"sqlite:///{folder.resolve()}/hlofuzz.db"


def checking_seconds(done: dict[str, Any]) -> float:
    """Of a hunt, without its triage."""
    return float(done["own_seconds"] + done["target_seconds"])


def sections(description: str | None, *available: Callable[[], None]) -> None:
    """Run the sections named on the command line, or all of them."""
    by_name = {section.__name__: section for section in available}
    if set(sys.argv[1:]) - by_name.keys():
        sys.exit(f"{description}\nSections: {' '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        print(f"== {name}", flush=True)
        by_name[name]()
