"""What both dashboards are made of."""

from collections.abc import Iterable

Json = dict[str, object]


def instead(low: float, high: float, text: str) -> Json:
    return {"type": "range", "options": {"from": low, "to": high, "result": {"text": text}}}


# How figures are written. Rounding never makes a little look like none, or nearly all like all.
USD: Json = {"unit": "currency:financial:$", "decimals": 4, "mappings": [instead(1e-12, 0.00005, "<$0.0001")]}
RATIO: Json = {
    "unit": "percentunit",
    "decimals": 2,
    "mappings": [instead(1e-12, 0.00005, "<0.01%"), instead(0.99995, 1 - 1e-12, ">99.99%")],
}
NUMBER: Json = {"unit": "locale"}
SECONDS: Json = {"unit": "s"}


def panel(
    kind: str,
    title: str,
    description: str,
    targets: list[Json],
    options: Json,
    defaults: Json,
    overrides: Iterable[Json] = (),
    **rest: object,
) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": targets[0]["datasource"],
        "transparent": False,
        "targets": targets,
        "options": options,
        "fieldConfig": {"defaults": defaults, "overrides": list(overrides)},
        **rest,
    }


def colours(base: str, *steps: tuple[float, str]) -> Json:
    rest = [{"value": value, "color": colour} for value, colour in steps]
    return {"mode": "absolute", "steps": [{"value": None, "color": base}, *rest]}


PLAIN = colours("text")
WARN_IF_ANY = colours("text", (1, "orange"))
WARN_UNLESS_ALL = colours("text", (0, "orange"), (1, "green"))


def figure(title: str, description: str, query: Json, unit: Json, thresholds: Json, fields: str = "") -> Json:
    options: Json = {
        "reduceOptions": {"calcs": ["lastNotNull"], "fields": fields},
        "colorMode": "value",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "textMode": "value",
        "wideLayout": True,
        "showPercentChange": False,
        "percentChangeColorMode": "standard",
    }
    defaults: Json = {"noValue": "No data", **unit, "thresholds": thresholds}
    return panel("stat", title, description, [query], options, defaults)


def bar_chart(title: str, description: str, targets: list[Json], unit: Json) -> Json:
    options: Json = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    custom = {"drawStyle": "bars", "barAlignment": -1, "fillOpacity": 80, "stacking": {"mode": "normal"}}
    defaults: Json = {**unit, "min": 0, "color": {"mode": "palette-classic"}, "custom": custom}
    return panel("timeseries", title, description, targets, options, defaults, interval="10s", maxDataPoints=100)


def override(field: str, **properties: object) -> Json:
    changes = [{"id": key, "value": value} for key, value in properties.items()]
    return {"matcher": {"id": "byName", "options": field}, "properties": changes}


def jaeger_link(field: str, url: str) -> Json:
    return override(field, links=[{"title": "Traces in Jaeger", "url": url, "targetBlank": True}])


def traces(service: str, **tags: str) -> str:
    """A Jaeger search for a row. Tags map span attributes to the row's fields."""

    def field(name: str) -> str:
        return "${__data.fields." + name + ":percentencode}"

    url = "${jaeger:raw}/search?service=" + field(service)
    url += "&lookback=custom&start=${__from}000&end=${__to}000"
    # Unlike `tags`, which is JSON, `tag` takes any text.
    return url + "".join(f"&tag={key}%3A{field(name)}" for key, name in tags.items())


def layout(rows: list[tuple[int, list[Json]]]) -> list[Json]:
    """Each row is its height and its panels, which share the width evenly."""
    panels: list[Json] = []
    y = 0
    for height, row in rows:
        width = 24 // len(row)
        for column, body in enumerate(row):
            position = {"x": column * width, "y": y, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": position, **body})
        y += height
    return panels


def variable(kind: str, name: str, label: str, query: str, text: str, value: str | None = None, **rest: object) -> Json:
    current = {"text": text, "value": value or text}
    return {"type": kind, "name": name, "label": label, "query": query, "current": current, **rest}
