#!/usr/bin/env python3
"""Reports on a ledger of a million calls, without and with its index, and has DuckDB total the same file.

Needs cargo, pip and 1.5 GB in the temporary folder, which it gives back. It fails if either misses the
true totals.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from ledgers import Totals, build, index, output_of, write_ledger

DUCKDB = "duckdb==2.0.1"
CALLS = 1_000_000
ROUNDS = 5

# For each dimension, the column that DuckDB reads for it and what it groups by.
DIMENSIONS = {
    "usage-id": ("usage_id", "usage_id"),
    "model": ("response_model", "response_model"),
    "day": ("time", "left(time, 10)"),
    "conversation": ("conversation_id", "conversation_id"),
    "tool": ("tool", "tool"),
}

QUERY = """
import duckdb, json, sys
ledger, column, group = sys.argv[1:]
rows = duckdb.execute(f'''
    SELECT {group}, count(*), sum(input_tokens), sum(output_tokens), sum(cost_usd)
    FROM (SELECT DISTINCT ON (response_id) * FROM read_json(?, format = 'newline_delimited', columns = {{
        response_id: 'VARCHAR', {column}: 'VARCHAR', input_tokens: 'BIGINT', output_tokens: 'BIGINT',
        cost_usd: 'DOUBLE'}}) WHERE response_id IS NOT NULL)
    GROUP BY 1''', [ledger]).fetchall()
print(json.dumps({str(row[0]): row[1:4] for row in rows}))
"""


def totals_of(printed: str) -> Totals:
    found = json.loads(printed)
    if "groups" not in found:
        return dict(found)
    totals = {}
    for group in found["groups"]:
        [name] = group["key"].values()
        totals[str(name)] = [group["calls"], group["input_tokens"], group["output_tokens"]]
    return totals


def timed(command: list[object]) -> tuple[float, Totals]:
    start = time.perf_counter()
    printed = output_of(*command)
    return time.perf_counter() - start, totals_of(printed)


def sum_of(totals: Totals) -> list[int]:
    return [sum(column) for column in zip(*totals.values())]


def compare(python: Path, tool: str, ledger: Path, dimension: str, truth: Totals) -> str:
    rounds = []
    for _ in range(1 + ROUNDS):
        their_seconds, their_totals = timed([python, "-c", QUERY, ledger, *DIMENSIONS[dimension]])
        our_seconds, our_totals = timed([tool, "report", ledger, "--json", "--by", dimension])
        is_true = our_totals == truth if dimension == "usage-id" else sum_of(our_totals) == sum_of(truth)
        if our_totals != their_totals or not is_true:
            sys.exit(f"the totals by {dimension} are not the true ones")
        rounds.append((their_seconds, our_seconds))
    theirs, ours = map(median, zip(*rounds[1:]))
    ratio = median(ours / theirs for theirs, ours in rounds[1:])
    return f"by {dimension}: DuckDB {theirs:.2f} s, report {ours:.2f} s: {ratio:.2f}×"


def main(scratch: Path) -> None:
    programs, python, ledger = build(), scratch / "venv/bin/python", scratch / "ledger.jsonl"
    tool = programs["tracing-llm"]
    output_of(sys.executable, "-m", "venv", scratch / "venv")
    output_of(python, "-m", "pip", "install", "--quiet", DUCKDB)
    print(f"{CALLS} calls, true totals in every run. Medians of {ROUNDS} rounds after a warm-up:")
    for name, has_openings in [("as an import writes them", False), ("with their opening lines", True)]:
        truth = write_ledger(ledger, CALLS, has_openings)
        print(f"{name}, {ledger.stat().st_size / 1e6:.0f} MB, {compare(python, tool, ledger, 'usage-id', truth)}")
    index(ledger, programs)
    for dimension in DIMENSIONS:
        print(f"the same, indexed, {compare(python, tool, ledger, dimension, truth)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
