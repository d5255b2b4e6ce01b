"""Reads `docker compose config --format json`, and checks what Compose itself does not."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def pinned(module: str, dependency: str) -> tuple[int, int]:
    """The minor and patch numbers of a dependency in one of the modules beside this file."""
    words = (Path(__file__).parent / module / "go.mod").read_text().split()
    _, minor, patch = words[words.index(dependency) + 1].split(".")
    return int(minor), int(patch)


def tested_tags() -> dict[str, str]:
    collector = pinned("otelcol", "go.opentelemetry.io/collector/otelcol")
    jaeger = pinned("jaeger", "github.com/jaegertracing/jaeger")
    prometheus = pinned("prometheus", "github.com/prometheus/prometheus")
    return {
        "collector": f"0.{collector[0]}.{collector[1]}",
        # Module v1.75 is Jaeger 2.12, and module v0.316 is Prometheus 3.16.
        "jaeger": f"2.{jaeger[0] - 63}.{jaeger[1]}",
        "prometheus": f"v{prometheus[0] // 100}.{prometheus[0] % 100}.{prometheus[1]}",
    }


def faults(services: dict[str, Any]) -> Iterator[str]:
    for name, tag in tested_tags().items():
        if not services[name]["image"].endswith(f":{tag}"):
            yield f"{name}: the tests run {tag}, but the image is {services[name]['image']}"
    for name, service in services.items():
        for port in service.get("ports", []):
            if port.get("host_ip") != "127.0.0.1":
                yield f"{name}: port {port['target']} is not bound to 127.0.0.1"
        for volume in service.get("volumes", []):
            # Docker would mount a new, empty folder in its place.
            if volume["type"] == "bind" and not Path(volume["source"]).exists():
                yield f"{name}: {volume['source']} does not exist"


if __name__ == "__main__":
    sys.exit("\n".join(faults(json.load(sys.stdin)["services"])) or 0)
