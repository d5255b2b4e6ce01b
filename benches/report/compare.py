#!/usr/bin/env python3
"""Reports on a ledger of a million calls that nothing has read before, and has DuckDB total the same file.

Needs cargo, pip and 1.5 GB in the temporary folder, which it gives back. It fails if either misses the
true totals.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
DUCKDB = "duckdb==2.0.1"
CALLS = 1_000_000
USAGE_IDS = 50
ROUNDS = 7

# Calls, input and output, by usage id.
Totals = dict[str, list[int]]

QUERY = """
import duckdb, json, sys
rows = duckdb.execute('''
    SELECT usage_id, count(*), sum(input_tokens), sum(output_tokens), sum(cost_usd)
    FROM (SELECT DISTINCT ON (response_id) * FROM read_json(?, format = 'newline_delimited', columns = {
        response_id: 'VARCHAR', usage_id: 'VARCHAR', input_tokens: 'BIGINT', output_tokens: 'BIGINT',
        cost_usd: 'DOUBLE'}) WHERE response_id IS NOT NULL)
    GROUP BY usage_id''', [sys.argv[1]]).fetchall()
print(json.dumps({row[0]: row[1:4] for row in rows}))
"""


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], cwd=HERE, text=True)


def build() -> str:
    flags = ["--release", "--manifest-path", "../../Cargo.toml", "--features", "cli"]
    messages = map(json.loads, output_of("cargo", "build", *flags, "--message-format", "json").splitlines())
    return next(str(message["executable"]) for message in messages if message.get("executable"))


def write_ledger(path: Path, has_openings: bool) -> Totals:
    """With every field that an adapter's call to OpenAI has when its spans are exported."""
    chance, first = random.Random(1), datetime(2026, 1, 1, tzinfo=UTC)
    truth: Totals = {}
    with path.open("w") as ledger:
        for number in range(CALLS):
            usage_id = f"agent-{chance.randrange(USAGE_IDS)}"
            fresh, cached, output = chance.randrange(1, 4000), 128 * chance.randrange(40), chance.randrange(1, 900)
            when = (first + timedelta(seconds=number * 31.4159)).strftime("%Y-%m-%dT%H:%M:%S.%f321Z")
            start = f'{{"v":2,"id":"5f0c1e7a9b3d4268{number:06x}","time":"{when}"'
            names = f'"source":"request","usage_id":"{usage_id}","conversation_id":"thread-{number // 20}"'
            request = (
                '"operation":"chat","provider":"openai","server_address":"api.openai.com","server_port":443,'
                '"url_path":"/v1/chat/completions","request_model":"gpt-4o"'
            )
            if has_openings:
                ledger.write(
                    f'{start},{names},{request},"outcome":"ok","state":"open","limits":{{"input_tokens":22000}},'
                    '"hold":{"usd":0.21884,"tokens":38384},"cost_gaps":["usage"],"cost_max_usd":0.21884}\n'
                )
            parts = [fresh * 250 / 1e8, cached * 125 / 1e8, output * 1000 / 1e8]
            ledger.write(
                f'{start},"duration_ms":{chance.randrange(9000)},{names},"trace_id":"{chance.getrandbits(128):032x}",'
                f'"span_id":"{chance.getrandbits(64):016x}",{request},"response_model":"gpt-4o-2024-08-06",'
                f'"response_id":"chatcmpl-{chance.getrandbits(116):029x}","service_tier":"default","outcome":"ok",'
                f'"http_status":200,"state":"measured","input_tokens":{fresh + cached},"cache_read_tokens":{cached},'
                f'"output_tokens":{output},"cost_usd":{round(sum(parts), 12)},"cost_source":"catalog",'
                f'"cost_parts":{{"input":{parts[0]},"cache_read":{parts[1]},"output":{parts[2]}}},'
                f'"uncached_usd":{cached * 250 / 1e8}}}\n'
            )
            sums = truth.get(usage_id, [0, 0, 0])
            truth[usage_id] = [sums[0] + 1, sums[1] + fresh + cached, sums[2] + output]
    return truth


def totals_of(printed: str) -> Totals:
    found = json.loads(printed)
    if "groups" not in found:
        return dict(found)
    return {it["key"]["usage_id"]: [it["calls"], it["input_tokens"], it["output_tokens"]] for it in found["groups"]}


def seconds_of(command: list[object], truth: Totals) -> float:
    start = time.perf_counter()
    printed = output_of(*command)
    seconds = time.perf_counter() - start
    if totals_of(printed) != truth:
        sys.exit(f"{command[0]} missed the true totals")
    return seconds


def main(scratch: Path) -> None:
    ours, python, ledger = build(), scratch / "venv/bin/python", scratch / "ledger.jsonl"
    output_of(sys.executable, "-m", "venv", scratch / "venv")
    output_of(python, "-m", "pip", "install", "--quiet", DUCKDB)
    print(f"{CALLS} calls, true totals in every run. Medians of {ROUNDS} rounds after a warm-up:")
    for name, has_openings in [("with their opening lines", True), ("as an import writes them", False)]:
        truth = write_ledger(ledger, has_openings)
        commands: list[list[object]] = [[python, "-c", QUERY, ledger], [ours, "report", ledger, "--json"]]
        rounds = [[seconds_of(command, truth) for command in commands] for _ in range(1 + ROUNDS)][1:]
        theirs, mine = map(median, zip(*rounds))
        ratio = median(mine / theirs for theirs, mine in rounds)
        print(f"{name}, {ledger.stat().st_size / 1e6:.0f} MB: DuckDB {theirs:.2f} s, report {mine:.2f} s: {ratio:.2f}×")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
