#!/usr/bin/env python3
"""Times each command that reads a ledger, and MCP's tools, on a short ledger and on a long one with its index.

`extract` is timed on as many saved chunks, and as many saved exchanges, as the ledger has calls. Each time is also
given over that of a plain report on the same ledger before it was indexed. Needs cargo, and 2 GB in the temporary
folder, which it gives back.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from ledgers import build, index, write_ledger

# How many calls each ledger has, and how many times each command is run on it.
SIZES = [(1000, 15), (1_000_000, 1)]

BUDGETS = '[[budget]]\nusd = 1000\neach = "usage_id"\nperiod = "month"\n'
BILL = """start_time,end_time,line_item,quantity,amount_value,amount_currency
1795132800,1795219200,"gpt-4o-2024-08-06, input",4000000,10.00,usd
"""
CHAT = "https://api.openai.com/v1/chat/completions"
USAGE = {"prompt_tokens": 20, "completion_tokens": 5}
LAST_WEEK = "--since 2026-12-24 --until 2026-12-30"

COMMANDS = [
    "report",
    "report --by day,model --csv",
    "report --by trace --top 10",
    f"report --compare {LAST_WEEK}",
    "report --html page.html",
    "report --reprice",
    "explain",
    f"explain {LAST_WEEK}",
    "calls --json",
    "calls --top 10",
    f"calls {LAST_WEEK}",
    "budgets --budgets budgets.toml --at 2026-12-30",
    "reconcile --bill bill.csv",
]
COMMANDS_WITHOUT_A_LEDGER = [
    f"extract stream.txt --url {CHAT}",
    "extract exchanges.jsonl --exchanges",
    "prices show gpt-4o",
    "doctor",
]
MCP_TOOLS = ["report", "calls", "explain"]


def write_stream(path: Path, chunks: int) -> None:
    reply = {"id": "chatcmpl-1", "model": "gpt-4o"}
    with path.open("w") as stream:
        for number in range(chunks):
            choice = {"index": 0, "delta": {"content": f" word {number}"}}
            stream.write(f"data: {json.dumps(reply | {'choices': [choice]})}\n\n")
        stream.write(f"data: {json.dumps(reply | {'choices': [], 'usage': USAGE})}\n\ndata: [DONE]\n\n")


def write_exchanges(path: Path, calls: int) -> None:
    with path.open("w") as exchanges:
        for number in range(calls):
            request = {"model": "gpt-4o", "messages": [{"role": "user", "content": f"Question {number}"}]}
            response = {"id": f"chatcmpl-{number}", "model": "gpt-4o", "choices": [], "usage": USAGE}
            exchanges.write(json.dumps({"url": CHAT, "time": None, "request": request, "response": response}) + "\n")


def run(tool: str, folder: Path, words: list[str]) -> None:
    subprocess.run([tool, *words], cwd=folder, env={"HOME": str(folder)}, capture_output=True, check=True)


def with_ledger(command: str, ledger: Path) -> list[str]:
    name, *options = command.split()
    return [name, ledger.name, *options]


def ask_mcp(tool: str, ledger: Path, name: str) -> None:
    client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "timer", "version": "1"}}
    messages: list[dict[str, object]] = [
        {"id": 1, "method": "initialize", "params": client},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": name, "arguments": {}}},
    ]
    with subprocess.Popen([tool, "mcp", ledger], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdin is not None and server.stdout is not None
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0"} | message), file=server.stdin, flush=True)
            if "id" in message:
                assert not json.loads(server.stdout.readline())["result"].get("isError")


def seconds_of(work: Callable[[], None], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return median(times)


def time_commands(programs: dict[str, str], folder: Path, calls: int, rounds: int) -> None:
    tool, ledger = programs["tracing-llm"], folder / "ledger.jsonl"
    write_ledger(ledger, calls, has_openings=True)
    write_stream(folder / "stream.txt", calls)
    write_exchanges(folder / "exchanges.jsonl", calls)
    (folder / "budgets.toml").write_text(BUDGETS)
    (folder / "bill.csv").write_text(BILL)
    cases = {command: partial(run, tool, folder, with_ledger(command, ledger)) for command in COMMANDS}
    cases |= {command: partial(run, tool, folder, command.split()) for command in COMMANDS_WITHOUT_A_LEDGER}
    cases |= {f"mcp: {name}": partial(ask_mcp, tool, ledger, name) for name in MCP_TOOLS}

    unindexed = seconds_of(cases["report"], rounds)
    print(f"{calls} calls. A report with no index takes {unindexed:.3f} s")
    index(ledger, programs)
    for name, case in cases.items():
        seconds = seconds_of(case, rounds)
        print(f"  {name:68}{seconds:8.3f} s{seconds / unindexed:8.2f}×", flush=True)


if __name__ == "__main__":
    built = build()
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            time_commands(built, Path(scratch), *size)
