"""What the benchmarks of the tool share: its build, and ledgers for it to read."""

import json
import random
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
USAGE_IDS = 50
YEAR_SECONDS = 31_415_900

# Calls, input and output, by usage id.
Totals = dict[str, list[int]]


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], cwd=ROOT, text=True)


def build() -> dict[str, str]:
    """The paths of the programs `tracing-llm` and `ratios`."""
    packages = ["--package", "tracing-llm", "--package", "tracing-llm-benches", "--features", "tracing-llm/cli"]
    targets = ["--bin", "tracing-llm", "--bench", "ratios"]
    printed = output_of("cargo", "build", "--release", *packages, *targets, "--message-format", "json")
    messages = map(json.loads, printed.splitlines())
    return {message["target"]["name"]: message["executable"] for message in messages if message.get("executable")}


def index(ledger: Path, programs: dict[str, str]) -> None:
    """Has a program open the ledger, which indexes it."""
    subprocess.check_call([programs["ratios"]], env={"RATIOS_ROLE": "indexer", "TRACING_LLM_LEDGER": str(ledger)})


def write_ledger(path: Path, calls: int, has_openings: bool) -> Totals:
    """With every field that an adapter's call to OpenAI has when its spans are exported."""
    chance, first = random.Random(1), datetime(2026, 1, 1, tzinfo=UTC)
    truth: Totals = {}
    with path.open("w") as ledger:
        for number in range(calls):
            usage_id = f"agent-{chance.randrange(USAGE_IDS)}"
            fresh, cached, output = chance.randrange(1, 4000), 128 * chance.randrange(40), chance.randrange(1, 900)
            when = (first + timedelta(seconds=number * YEAR_SECONDS / calls)).strftime("%Y-%m-%dT%H:%M:%S.%f321Z")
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
