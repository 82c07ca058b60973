"""Real bugs for a CPU budget, beside Csmith: python -m benchmarks.hunting [TARGET[@ARCH,...]...]

Two findings count as distinct only if they differ in their pass, in how they crash, or in the newest
compared release that still has them. That is a floor: telling more apart takes reading them.
"""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks import csmith
from benchmarks.measure import checking_seconds, database, hunt
from compiler.errors import UserError
from fuzzer.case.case import from_file
from fuzzer.check.check import check, stored_trial
from fuzzer.cli.options import seconds_from
from fuzzer.store.store import Store, diagnosis_of
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.registry import installed_specs, open_target
from fuzzer.targets.result import Verdict
from fuzzer.targets.target import Target


def _number(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdigit()]


def _failing_versions(d: Diagnosis, others: Sequence[Target]) -> list[str]:
    found, case = {d.version}, from_file(d.case)
    for other in others:
        with suppress(UserError):
            if (
                d.verdict is not Verdict.TIMEOUT
                and check(other, stored_trial(other, case)).verdict is d.verdict
            ):
                found.add(other.version)
    return sorted(found, key=_number)


def _report(runs: dict[Path, dict[str, Any]], others: Sequence[Target]) -> None:
    causes: dict[tuple[str, str], tuple[bool, float]] = {}
    counts = Counter[str]()
    for folder, done in runs.items():
        for row in done["findings"]:
            d = diagnosis_of(Store(database(folder)).finding(row["id"]))
            versions, seconds = _failing_versions(d, others), row["cpu_seconds_to_find"]
            print(
                f"  {folder.name} {row['id']:3} {d.verdict} in {d.culprit.name}, at {seconds:.0f} s, "
                f"{row['hits']} hits; fails on {' '.join(versions)}"
            )
            is_wrong = d.verdict is Verdict.WRONG
            counts[
                "false alarms" if d.culprit.component == "compiler" else "wrong" if is_wrong else "other"
            ] += 1
            if d.culprit.component != "compiler":
                causes.setdefault((d.cause.site, versions[-1] * is_wrong), (is_wrong, seconds))
    for name, key, wanted in (("wrong code", "wrong", True), ("crashes and hangs", "other", False)):
        times = [seconds for is_wrong, seconds in causes.values() if is_wrong is wanted]
        first = f", the first at {min(times):.0f} s" if times else ""
        print(f"{name}: {counts[key]} findings, at least {len(times)} causes{first}")
    total = Counter[str]()
    for done in runs.values():
        total.update({name: value for name, value in done.items() if isinstance(value, int | float)})
    seconds = total["cpu_seconds"]
    print(
        f"false alarms: {counts['false alarms']} traced to hlofuzz; {total['unrepeated']} failures did "
        "not repeat"
    )
    print(
        f"{seconds:.0f} CPU s: {total['programs'] / seconds:.1f} programs and "
        f"{total['checks'] / seconds:.1f} "
        f"checks a second ({total['checks'] / checking_seconds(total):.1f} without triage)"
    )
    print(
        *(f"{total[f'{part}_seconds'] / seconds:.0%} {part}" for part in ("own", "target", "triage")),
        sep=", ",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["llvm:19", "llvm@x86_64,aarch64,riscv64", "xla"])
    parser.add_argument(
        "--budget", default="10m", help="CPU time for each target, shared by its architectures"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--compare", action="append", default=[], help="a release besides those installed")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the databases; hunts found there are not rerun"
    )
    parser.add_argument("--no-csmith", action="store_true")
    arguments = parser.parse_args()
    budget = seconds_from(arguments.budget)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.targets:
            spec, _, archs = name.partition("@")
            target, runs = open_target(spec), {}
            print(f"== {name}, {target.version}", flush=True)
            for arch in archs.split(","):
                folder = Path(
                    arguments.keep or scratch, f"{target.component}-{target.version}-{arch}".strip("-")
                )
                folder.mkdir(parents=True, exist_ok=True)
                if not (saved := folder / "hunt.json").exists():
                    options = f"--target={spec}", f"--seed={arguments.seed}", *[f"--arch={arch}"] * bool(arch)
                    share = f"--cpu-time={budget / len(archs.split(','))}"
                    saved.write_text(json.dumps(hunt(*options, share, "--jobs=1", folder=folder)))
                runs[folder] = json.loads(saved.read_text())
            others = map(open_target, [*installed_specs(), *arguments.compare])
            _report(runs, [other for other in others if other.component == target.component])
            if target.component == "llvm" and not arguments.no_csmith:
                print("Csmith:", csmith.hunt(_number(target.version)[0], budget, arguments.seed), flush=True)


if __name__ == "__main__":
    main()
