#!/usr/bin/env python3
"""Checks that each folder of src/ imports only what the table in docs/architecture.md allows it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "src"

# These work on plain values alone.
PURE = {"model", "provider", "wire", "explain", "account"}
SIDE_EFFECTS = re.compile(
    r"\b(Mutex|RwLock|Atomic\w+|Instant|SystemTime|File|thread_local)\b|\b(fs|io|env|thread)::|::now\("
)


def allowed_imports() -> dict[str, set[str]]:
    """Reads the table whose rows are: folders, their job, and what else they may import."""
    section = (ROOT / "docs/architecture.md").read_text().split("## Rooms")[1].split("\n## ")[0]
    rows = [line.split("|")[1:4] for line in section.splitlines() if line.startswith("| `")]
    everything = {room for folders, _, _ in rows for room in re.findall(r"`(\w+)`", folders)}
    allowed = {}
    for folders, _, imports in rows:
        rooms = set(re.findall(r"`(\w+)`", folders))
        others = everything if imports.strip() == "Any" else set(re.findall(r"`(\w+)`", imports))
        for room in rooms:
            allowed[room] = others | {room, "model"} | (set() if room in PURE else {"plumbing"})
    return allowed


def code_of(path: Path) -> str:
    """Without its comments, and without the tests at its end."""
    text = re.split(r"#\[cfg\(test\)\]\nmod tests \{", path.read_text())[0]
    return re.sub(r"(?m)^\s*//.*$", "", text)


def first_segments(code: str, depth: int) -> Iterator[str]:
    """What follows the crate's root in each path, however that is spelled."""
    for root in re.finditer(rf"\b(?:crate::|(?:super::){{{depth}}})(\{{|\w+)", code):
        if root[1] != "{":
            yield root[1]
            continue
        nesting, is_first = 0, True
        for token in re.finditer(r"[{},]|\w+", code[root.start(1) :]):
            nesting += {"{": 1, "}": -1}.get(token[0], 0)
            if nesting == 0:
                break
            if nesting == 1 and is_first and token[0] not in "{},":
                yield token[0]
            is_first = token[0] in "{,"


def faults() -> Iterator[str]:
    allowed = allowed_imports()
    for path in sorted(SOURCE.rglob("*.rs")):
        parts, code = path.relative_to(SOURCE).parts, code_of(path)
        room, name = parts[0], path.relative_to(ROOT)
        if room == "bin":
            if "#[path" in code or "include!" in code:
                yield f"{name}: the tool may use only the public API"
        elif room not in allowed:
            if room != "lib.rs":
                yield f"{name}: docs/architecture.md has no row for `{room}`"
        elif "tests" not in parts and path.name != "tests.rs":
            depth = len(parts) - (path.name == "mod.rs")
            for other in sorted(set(first_segments(code, depth)) - allowed[room]):
                yield f"{name}: `{room}` may not import `crate::{other}`"
            if room in PURE and (effect := SIDE_EFFECTS.search(code)):
                yield f"{name}: `{room}` may have no lock, I/O or clock, but has `{effect[0]}`"


def main() -> int:
    found = list(faults())
    print("\n".join(found) or "every room keeps to its imports")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
