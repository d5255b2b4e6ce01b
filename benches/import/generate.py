"""Writes a Claude Code folder of made-up sessions, and prints its true totals as JSON.

Usage: generate.py FOLDER CALLS SCALE

SCALE multiplies the size of the content, and changes no count. At 1, a call takes about 11 kB.
"""

import json
import random
import sys
import uuid
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, TextIO

MODELS = ["claude-opus-4-5-20251101", "claude-sonnet-4-5-20250929", "claude-haiku-4-5-20251001"]
WORDS = ["let", "fn", "the", "usage", "value", '"name":', "{", "}", "\n", "\n    ", "→", "src/main.rs"]

Line = dict[str, Any]


class Generator:
    def __init__(self, scale: float) -> None:
        self.random = random.Random(1)
        self.scale = scale
        self.prose = " ".join(self.random.choices(WORDS, k=200_000))
        self.time = datetime(2026, 3, 1)
        self.totals = dict.fromkeys(["calls", "input", "cache_read", "cache_write", "output"], 0)

    def token(self) -> str:
        return f"{self.random.getrandbits(96):024x}"

    def uuid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128)))

    def text(self, mean: int) -> str:
        start = self.random.randrange(len(self.prose) // 2)
        return self.prose[start : start + int(self.random.expovariate(1 / mean) * self.scale)]

    def line(self, session: Line, kind: str, **members: Any) -> Line:
        self.time += timedelta(milliseconds=self.random.randrange(200, 9000))
        stamp = self.time.isoformat(timespec="milliseconds") + "Z"
        head = {"parentUuid": self.uuid(), **session}
        return {**head, "type": kind, **members, "uuid": self.uuid(), "timestamp": stamp}

    def call(self, session: Line, model: str) -> list[Line]:
        """A line for each content block, the early ones with a partial count; then a tool's result."""
        pick = self.random.randrange
        fresh, read, written, output = pick(1, 50), pick(150_000), pick(8000), pick(20, 2000)
        for key, count in zip(self.totals, [1, fresh + read + written, read, written, output]):
            self.totals[key] += count
        message = {"model": model, "id": f"msg_{self.token()}", "type": "message", "role": "assistant"}
        request, blocks, lines = f"req_{self.token()}", pick(1, 6), []
        for block in range(1, blocks + 1):
            usage = {
                "input_tokens": fresh,
                "cache_creation_input_tokens": written,
                "cache_read_input_tokens": read,
                "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": written},
                "output_tokens": output if block == blocks else 9,
                "service_tier": "standard",
            }
            content = [{"type": "text", "text": self.text(650)}]
            stop = "tool_use" if block == blocks else None
            copy = {**message, "content": content, "stop_reason": stop, "usage": usage}
            lines.append(self.line(session, "assistant", message=copy, requestId=request))
        result = self.text(2650)
        reply = {"role": "user", "content": [{"type": "tool_result", "content": result}]}
        return [*lines, self.line(session, "user", message=reply, toolUseResult={"stdout": result})]

    def transcript(self, path: Path, session: Line, calls: int, resumed: list[Line]) -> list[Line]:
        """Returns its first call, for a resumed session to repeat."""
        path.parent.mkdir(parents=True, exist_ok=True)
        model = self.random.choice(MODELS)
        first: list[Line] = []
        with path.open("w", encoding="utf-8") as file:
            write(file, [{**line, **session} for line in resumed])
            for _ in range(calls):
                lines = self.call(session, model)
                write(file, lines)
                first = first or lines
        return first

    def folder(self, root: Path, calls: int) -> None:
        previous: list[Line] = []
        while (left := calls - self.totals["calls"]) > 0:
            name, project = self.uuid(), root / "projects" / f"-project-{self.random.randrange(12)}"
            session = {"isSidechain": False, "cwd": "/project", "sessionId": name, "version": "2.1.114"}
            resumed = previous if self.random.random() < 0.2 else []
            length = min(left, self.random.randrange(10, 500))
            previous = self.transcript(project / f"{name}.jsonl", session, length, resumed)
            if left - length > 60 and self.random.random() < 0.7:
                agent = self.token()[:17]
                path = project / name / "subagents" / f"agent-{agent}.jsonl"
                side = {**session, "isSidechain": True, "agentId": agent}
                self.transcript(path, side, self.random.randrange(5, 60), [])
                path.with_suffix(".meta.json").write_text('{"agentType":"Explore"}')


def write(file: TextIO, lines: list[Line]) -> None:
    for line in lines:
        print(json.dumps(line, ensure_ascii=False, separators=(",", ":")), file=file)


if __name__ == "__main__":
    generator = Generator(float(sys.argv[3]))
    generator.folder(Path(sys.argv[1]), int(sys.argv[2]))
    print(json.dumps(generator.totals))
