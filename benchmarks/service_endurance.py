"""The daemon's memory over a long run, and its speed beside `fuzz run`.

Both hunt from the same seed at the same time, with one worker each, pinned to the same core. So whatever
else the machine is doing slows them alike.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict

import psutil

from fuzzer.store.store import Store

SAMPLE_SECONDS = 10


def sample(process: psutil.Process) -> dict[str, float]:
    """Megabytes of the coordinator, its workers and all with the sandboxes; and CPU seconds of all."""
    workers, everything = process.children(), [process, *process.children(recursive=True)]
    return {
        "coordinator": process.memory_info().rss / 1e6,
        "worker": sum(worker.memory_info().rss for worker in workers) / 1e6,
        "all (PSS)": sum(each.memory_full_info().pss for each in everything) / 1e6,
        "cpu": sum(sum(each.cpu_times()[:4]) for each in everything),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--cpu-seconds", type=float, default=math.inf, help="stop when each has had so many")
    parser.add_argument("--target", default="llvm")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        commands = {"daemon": ["daemon"], "run": ["run", "--time", "100d"]}
        urls = {name: f"sqlite:///{folder}/{name}.db" for name in commands}
        shared = ["--jobs", "1", "--seed", "1", "--target", arguments.target]
        processes = {
            name: psutil.Popen(
                [sys.executable, "-m", "fuzzer", *words, *shared, "--db", urls[name]],
                stdout=subprocess.DEVNULL,
            )
            for name, words in commands.items()
        }
        start, windows, cpu = time.monotonic(), defaultdict(list), {}
        try:
            while (elapsed := time.monotonic() - start + SAMPLE_SECONDS) < arguments.minutes * 60:
                time.sleep(SAMPLE_SECONDS)
                try:
                    samples = {name: sample(process) for name, process in processes.items()}
                except psutil.NoSuchProcess:  # a sandbox ended just then
                    continue
                cpu = {name: values.pop("cpu") for name, values in samples.items()}
                totals = {name: Store(url).overview() for name, url in urls.items()}
                windows[int(elapsed // 300)].append(samples["daemon"])
                if min(cpu.values()) >= arguments.cpu_seconds:
                    break
        finally:
            for process in processes.values():
                process.terminate()
                process.wait()
    for window, rows in windows.items():
        medians = (f"{name} {statistics.median(row[name] for row in rows):.0f} MB" for name in rows[0])
        print(f"minutes {5 * window} to {5 * window + 5}: {', '.join(medians)}")
    for name, o in totals.items():
        print(
            f"{name}: {o.totals.checks} checks in {cpu[name]:.0f} CPU seconds, "
            f"{o.totals.checks / cpu[name]:.1f} a second; {o.open_findings} findings, {o.hits} hits"
        )
    daemon, run = (o.totals.checks for o in totals.values())
    by_cpu = daemon / run * cpu["run"] / cpu["daemon"]
    print(f"daemon / run: {by_cpu:.1%} by CPU time, {daemon / run:.1%} by the clock")


if __name__ == "__main__":
    main()
