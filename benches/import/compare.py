#!/usr/bin/env python3
"""Imports 1 GB of generated Claude Code logs, and has ccusage total the same files.

Needs cargo, npm, Linux or macOS, and 1.5 GB in the temporary folder, which it gives back. It fails
if either tool misses the true totals, or if the import takes more time or memory than ccusage.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
CCUSAGE = "ccusage@20.0.24"
CALLS = 96_000
ROUNDS = 5

Totals = dict[str, int]


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_mib: float


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], cwd=HERE, text=True)


def build() -> str:
    flags = ["--release", "--manifest-path", "../../Cargo.toml", "--features", "cli"]
    messages = map(json.loads, output_of("cargo", "build", *flags, "--message-format", "json").splitlines())
    return next(str(message["executable"]) for message in messages if message.get("executable"))


def install_ccusage(folder: Path) -> Path:
    """Its native program, so that it is not charged for starting Node."""
    output_of("npm", "install", "--silent", "--prefix", folder, CCUSAGE)
    program = next(folder.glob("node_modules/@ccusage/*/bin/ccusage"))
    program.chmod(0o755)
    return program


def generate(folder: Path, scale: float) -> Totals:
    # In a process of its own: a child's peak memory starts at its parent's.
    truth: Totals = json.loads(output_of(sys.executable, HERE / "generate.py", folder, CALLS, scale))
    return truth


def measure(command: list[object], logs: Path) -> tuple[dict[str, Any], Cost]:
    environment = {"HOME": str(logs), "CLAUDE_CONFIG_DIR": str(logs)}
    start = time.perf_counter()
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, env=environment) as child:
        assert child.stdout is not None
        printed = child.stdout.read()
        _, status, used = os.wait4(child.pid, 0)
    wall = time.perf_counter() - start
    if status != 0:
        sys.exit(f"{command[0]} failed")
    peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return json.loads(printed), Cost(wall, used.ru_utime + used.ru_stime, peak)


def run_import(program: str, logs: Path, ledger: Path, fresh: bool) -> tuple[Totals, Cost]:
    if fresh:
        ledger.unlink(missing_ok=True)
    result, cost = measure([program, "import", "claude-code", "--ledger", ledger, "--json"], logs)
    if result["added"] != (CALLS if fresh else 0):
        sys.exit(f"the import added {result['added']} calls")
    kinds = ["input", "cache_read", "cache_write", "output"]
    return {kind: result["total"][f"{kind}_tokens"] for kind in kinds}, cost


def run_ccusage(program: Path, logs: Path) -> tuple[Totals, Cost]:
    result, cost = measure([program, "claude", "daily", "--json", "--offline", "--timezone", "UTC"], logs)
    found = result["totals"]
    cache = {"cache_read": found["cacheReadTokens"], "cache_write": found["cacheCreationTokens"]}
    counts = {"input": found["inputTokens"] + sum(cache.values()), "output": found["outputTokens"]}
    return counts | cache, cost


def megabytes(folder: Path) -> str:
    return f"{sum(path.stat().st_size for path in folder.rglob('*.jsonl')) / 1e6:.0f} MB"


def main(scratch: Path) -> None:
    ours, theirs = build(), install_ccusage(scratch / "npm")
    large, small, ledger = scratch / "large", scratch / "small", scratch / "ledger.jsonl"
    truth = generate(large, 1)
    generate(small, 0.05)
    cases: dict[str, Callable[[], tuple[Totals, Cost]]] = {
        f"{CCUSAGE}, {megabytes(large)}": lambda: run_ccusage(theirs, large),
        f"import, {megabytes(large)}": lambda: run_import(ours, large, ledger, fresh=True),
        "import again, nothing new": lambda: run_import(ours, large, ledger, fresh=False),
        f"import, same calls in {megabytes(small)}": lambda: run_import(ours, small, ledger, fresh=True),
    }
    costs: dict[str, list[Cost]] = {name: [] for name in cases}
    for _ in range(1 + ROUNDS):
        for name, case in cases.items():
            totals, cost = case()
            if not totals.items() <= truth.items():
                sys.exit(f"{name}: {totals}, but the truth is {truth}")
            costs[name].append(cost)

    print(f"{CALLS} calls, true totals in every run. Medians of {ROUNDS} rounds after a warm-up:")
    print(f"{'':34}{'wall s':>9}{'CPU s':>9}{'peak MiB':>9}")
    medians = [Cost(*map(median, zip(*rounds[1:]))) for rounds in costs.values()]
    ratios = Cost(*(mine / other for mine, other in zip(medians[1], medians[0])))
    again = Cost(*(second / first for second, first in zip(medians[2], medians[1])))
    for name, figures in zip([*cases, "import / ccusage", "again / import"], [*medians, ratios, again]):
        print(f"{name:34}" + "".join(f"{figure:9.2f}" for figure in figures))
    if max(ratios) > 1:
        sys.exit("the import needs more than ccusage")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
