#!/usr/bin/env python3
"""Prints the dashboard, whose queries repeat one long pattern too often to keep by hand.

deploy/grafana/generate.py > deploy/grafana/dashboards/tracing-llm.json
"""

import json
from collections.abc import Iterable

from panels import (
    NUMBER,
    PLAIN,
    RATIO,
    SECONDS,
    USD,
    WARN_IF_ANY,
    WARN_UNLESS_ALL,
    Json,
    bar_chart,
    figure,
    jaeger_link,
    layout,
    override,
    panel,
    traces,
    variable,
)

# Queries

# Between backticks, PromQL takes quotes and backslashes as they are.
SERVICE = "service_name=~`${service:regex}`"
SCOPE = SERVICE + ", usage_id=~`${usage_id:regex}`"


def select(metric: str, *matchers: str) -> str:
    return metric + "{" + ", ".join((SCOPE, *matchers)) + "}"


def growth(series: str, window: str = "$__range") -> str:
    """Each series' last sample in the window, less its last sample before it, if any."""
    last = f"last_over_time({series}[{window}])"
    before = f"last_over_time({series}[$lookback] offset {window})"
    return f"({last} - ({before} or 0 * {last}))"


def added(series: str, window: str = "$__range") -> str:
    """Leaves out series that did not grow: an idle process is no data, not a zero."""
    return f"({growth(series, window)} > 0)"


def total(vector: str, by: str | None = None) -> str:
    if by is None:
        return f"sum({vector})"
    if "model" in by.split(", "):
        vector = f'label_replace({vector}, "model", "unknown", "", "")'
        for label in ("gen_ai_request_model", "gen_ai_response_model"):
            vector = f'label_replace({vector}, "model", "$1", "{label}", "(.+)")'
    return f"sum by ({by}) ({vector})"


def calls(*matchers: str, window: str = "$__range") -> str:
    return added(select("tracing_llm_calls_total", *matchers), window)


def net_calls(by: str | None = None) -> str:
    """Less those that turned out to be none, such as the creation of a batch whose results have come."""
    withdrawn = added(select("tracing_llm_withdrawn_calls_total"))
    return f"({total(f'{calls()} or -{withdrawn}', by)} > 0)"


def spend(window: str = "$__range") -> str:
    """A cost series that stays at 0 is a true zero in any window where its model was called."""
    cost = select("tracing_llm_cost_total")
    same = "instance, usage_id, gen_ai_provider_name, gen_ai_request_model, gen_ai_response_model"
    free = f"last_over_time({cost}[{window}]) == 0 and on ({same}) {calls(window=window)}"
    return f"{added(cost, window)} or ({free})"


def tokens(kind: str, window: str = "$__range") -> str:
    return added(select(f"gen_ai_client_inference_usage_{kind}_tokens_total"), window)


def all_input(window: str = "$__range") -> str:
    embeddings = select("gen_ai_client_embeddings_operation_input_tokens_sum")
    return f"{tokens('input', window)} or {added(embeddings, window)}"


def count(vector: str, by: str | None = None) -> str:
    """For things that can truly be none: 0, but only where there were calls."""
    return f"{total(vector, by)} or 0 * {total(calls(), by)}"


def unresolved(opened: str, resolved: str, by: str | None = None) -> str:
    """What was opened in the range, less what later sightings resolved in it.

    The range may hold a poll without the call that it resolves, and that poll must not cancel another
    call. So the two are netted, and clamped at 0, within the labels that a poll shares with its call.
    The instance and the service are not among those: any process may poll.
    """
    labels = by.split(", ") if by else []
    shared = ", ".join(dict.fromkeys([*labels, "usage_id", "gen_ai_provider_name"]))
    # `or` would drop a series whose labels are those of one on its left.
    negated = f'-label_replace({resolved}, "resolved", "true", "", "")'
    net = f"clamp_min({total(f'{opened} or {negated}', shared)}, 0)"
    summed = f"sum by ({by}) ({net})" if by else f"sum({net})"
    return f"({summed} or 0 * {total(calls(), by)})"


def open_gaps(gap: str, by: str | None = None) -> str:
    opened = added(select(f"tracing_llm_{gap}_calls_total"))
    resolved = added(select("tracing_llm_resolved_calls_total", f'tracing_llm_gap="{gap}"'))
    return unresolved(opened, resolved, by)


def spend_at_most(by: str | None = None) -> str:
    """No data while any call has no bound."""
    wider = added(select("tracing_llm_cost_margin_total"))
    narrower = added(select("tracing_llm_cost_resolved_margin_total"))
    margin = unresolved(wider, narrower, by)
    return f"(({count(spend(), by)}) + {margin}) and {open_gaps('unbounded', by)} == 0"


def coverage(by: str | None = None) -> str:
    return f"clamp_min(1 - {open_gaps('uncovered', by)} / {net_calls(by)}, 0)"


def cache_hit_rate(by: str | None = None) -> str:
    return f"{total(tokens('cache_read_input'), by)} / {total(tokens('input'), by)}"


def percentile(rank: float, histograms: Iterable[str]) -> str:
    buckets = " or ".join(growth(select(f"{name}_seconds_bucket")) for name in histograms)
    # The comparison drops the NaN of a model with no calls in the range.
    return f"histogram_quantile({rank}, {total(buckets, 'model, le')}) >= 0"


# Panels

PROMETHEUS = {"type": "prometheus", "uid": "${datasource}"}


def target(ref: str, expr: str, **rest: object) -> Json:
    query = {"refId": ref, "datasource": PROMETHEUS, "expr": expr}
    return {**query, "instant": True, "range": False, **rest}


def stat(title: str, description: str, expr: str, unit: Json = NUMBER, thresholds: Json = PLAIN) -> Json:
    return figure(title, description, target("A", expr), unit, thresholds)


def bars(title: str, description: str, unit: Json, *series: tuple[str, str, str]) -> Json:
    targets = [target(ref, expr, legendFormat=legend, instant=False, range=True) for ref, legend, expr in series]
    return bar_chart(title, description, targets, unit)


def table(
    title: str, description: str, by: str, columns: list[tuple[str, Json, str]], link: tuple[str, str] | None = None
) -> Json:
    """Columns are (heading, unit, query); rows are joined on the labels in `by`."""
    targets: list[Json] = []
    overrides: list[Json] = []
    for heading, unit, expr in columns:
        targets.append(target(heading, expr, format="table"))
        overrides.append(override(heading, **unit))
    if link:
        field, url = link
        overrides.append(jaeger_link(field, url))

    # Grafana names a lone query's column "Value", and others "Value #<refId>".
    headings = {f"Value #{heading}": heading for heading, _, _ in columns}
    headings["Value"] = columns[0][0]
    # Without this, a first query that has no rows puts its column ahead of the names.
    order = {name: index for index, name in enumerate([*by.split(", "), *headings])}
    arrangement = {"excludeByName": {"Time": True}, "renameByName": headings, "indexByName": order}
    transformations = [
        {"id": "merge", "options": {}},
        {"id": "organize", "options": arrangement},
    ]
    options: Json = {"frameIndex": 0, "showHeader": True, "sortBy": [{"displayName": columns[0][0], "desc": True}]}
    return panel(
        "table",
        title,
        description,
        targets,
        options,
        {"noValue": "--"},
        overrides,
        transformations=transformations,
    )


def breakdown(title: str, description: str, by: str, link: tuple[str, str] | None = None) -> Json:
    columns = [
        ("Spend", USD, total(spend(), by)),
        ("Coverage", RATIO, coverage(by)),
        ("Calls", NUMBER, net_calls(by)),
        ("Input", NUMBER, total(all_input(), by)),
        ("Cache read", NUMBER, total(tokens("cache_read_input"), by)),
        ("Cache write", NUMBER, total(tokens("cache_write_input"), by)),
        ("Output", NUMBER, total(tokens("output"), by)),
        ("Reasoning", NUMBER, total(tokens("reasoning_output"), by)),
    ]
    return table(title, description, by, columns, link)


def percentiles(title: str, description: str, *histograms: str) -> Json:
    columns = [(f"p{rank}", SECONDS, percentile(rank / 100, histograms)) for rank in (50, 95)]
    return table(title, f"{description} Estimated from buckets, the last of which ends at 81.92 s.", "model", columns)


def fullest_allowances() -> Json:
    by = "service_name, tracing_llm_budget, tracing_llm_budget_rank"
    # A process that lives exports at least once a minute.
    used = "last_over_time(tracing_llm_budget_used{" + SERVICE + "}[15m])"
    return table(
        "Fullest allowances",
        "How full each budget's five fullest allowances are at the end of the range, under any usage id. "
        "`tracing-llm budgets` shows whose they are.",
        by,
        [("Full", RATIO, f"max by ({by}) ({used})")],
    )


def cache_misses() -> Json:
    by = "usage_id, tracing_llm_cache_miss_cause"
    return table(
        "Cache misses",
        "The part of the spend that came of missing the prompt cache, in calls whose requests were seen. "
        "`tracing-llm explain` gives each cause's remedy.",
        by,
        [("Cost", USD, total(added(select("tracing_llm_cache_miss_cost_total")), by))],
    )


FAILED = 'tracing_llm_outcome="error"'
STEP = "$__interval"

ROWS = [
    (
        4,
        [
            stat("Spend", "The least that the calls can have cost. Exact if coverage is 100%.", total(spend()), USD),
            stat("Spend, at most", "The most that they can have cost, unless one has no bound.", spend_at_most(), USD),
            stat(
                "Coverage",
                "Share of calls that are measured and exactly priced, or cannot have been billed.",
                coverage(),
                RATIO,
                WARN_UNLESS_ALL,
            ),
            stat(
                "Unpriced calls",
                "Calls that may have been billed and still have no cost.",
                open_gaps("unpriced"),
                thresholds=WARN_IF_ANY,
            ),
            stat(
                "Uncovered calls",
                "Calls that may have been billed and are still unmeasured or have no exact cost.",
                open_gaps("uncovered"),
                thresholds=WARN_IF_ANY,
            ),
            stat("Calls", "Every call once, failed attempts and embeddings included.", net_calls()),
        ],
    ),
    (
        4,
        [
            stat("Input tokens", "Includes cache reads, cache writes and embeddings.", total(all_input())),
            stat("Cache read tokens", "Part of the input.", total(tokens("cache_read_input"))),
            stat("Cache write tokens", "Part of the input.", total(tokens("cache_write_input"))),
            stat("Output tokens", "Includes reasoning.", total(tokens("output"))),
            stat("Reasoning tokens", "Part of the output.", total(tokens("reasoning_output"))),
            stat(
                "Cache hit rate",
                "Cache reads over input tokens, embeddings apart. No data if no read was reported.",
                cache_hit_rate(),
                RATIO,
            ),
        ],
    ),
    (
        8,
        [
            bars(
                "Spend over time",
                "Spend in each interval, by usage id.",
                USD,
                ("A", "{{usage_id}}", total(spend(STEP), "usage_id")),
            ),
            bars(
                "Tokens over time",
                "Tokens in each interval.",
                NUMBER,
                ("Input", "Input", total(all_input(STEP))),
                ("Output", "Output", total(tokens("output", STEP))),
            ),
        ],
    ),
    (
        6,
        [
            table(
                "Gaps in the cost",
                "Why calls had no exact cost when they were first seen. The page on prices explains each code.",
                "model, tracing_llm_cost_gap",
                [("Calls", NUMBER, total(added(select("tracing_llm_cost_gaps_total")), "model, tracing_llm_cost_gap"))],
            )
        ],
    ),
    (6, [cache_misses()]),
    (7, [fullest_allowances()]),
    (7, [breakdown("By usage id", "What the calls were for.", "usage_id")]),
    (7, [breakdown("By model", "The response's model, else the request's.", "model")]),
    (
        6,
        [
            breakdown(
                "By service", "A service links to its traces.", "service_name", ("service_name", traces("service_name"))
            )
        ],
    ),
    (
        7,
        [
            percentiles(
                "Latency",
                "Length of a call, by model.",
                "gen_ai_client_inference_duration",
                "gen_ai_client_embeddings_duration",
            ),
            percentiles(
                "Time to first chunk", "Streamed calls, by model.", "gen_ai_client_inference_time_to_first_chunk"
            ),
        ],
    ),
    (
        7,
        [
            table(
                "Traces",
                "A usage id links to its traces.",
                "service_name, usage_id",
                [("Calls", NUMBER, net_calls("service_name, usage_id"))],
                ("usage_id", traces("service_name", usage_id="usage_id")),
            ),
            table(
                "Errors by type",
                "An error type links to its traces.",
                "service_name, error_type",
                [("Calls", NUMBER, total(calls(FAILED), "service_name, error_type"))],
                ("error_type", traces("service_name", **{"error.type": "error_type"})),
            ),
        ],
    ),
    (
        6,
        [
            table(
                "Calls by state",
                "How far each call was measured when it was first seen.",
                "tracing_llm_state",
                [("Calls", NUMBER, total(calls(), "tracing_llm_state"))],
            ),
            stat("Errors", "Calls that ended in an error.", count(calls(FAILED)), thresholds=WARN_IF_ANY),
            stat(
                "Duplicates suppressed",
                "Further sightings of calls that were already counted.",
                count(added(select("tracing_llm_duplicates_total"))),
            ),
            stat(
                "Losses",
                "Spans, metric exports, ledger records and calls that the layer lost, under any usage id.",
                count(added("tracing_llm_losses_total{" + SERVICE + "}")),
                thresholds=WARN_IF_ANY,
            ),
        ],
    ),
]


# Variables


def label_filter(name: str, label: str, query: str) -> Json:
    return variable(
        "query",
        name,
        label,
        query,
        "All",
        "$__all",
        datasource=PROMETHEUS,
        refresh=2,
        sort=1,
        multi=True,
        includeAll=True,
        allValue=".*",
        # A name with a backtick could not stand in a query. It counts under All.
        regex="/^[^`]*$/",
    )


DASHBOARD = {
    "uid": "tracing-llm",
    "title": "LLM usage",
    "description": "Spend, tokens and coverage of the calls metered by tracing-llm.",
    "tags": ["tracing-llm"],
    "schemaVersion": 41,
    "time": {"from": "now-1h", "to": "now"},
    "refresh": "10s",
    "annotations": {"list": []},
    "templating": {
        "list": [
            variable("datasource", "datasource", "Data source", "prometheus", "Prometheus", "prometheus"),
            label_filter("service", "Service", "label_values(tracing_llm_calls_total, service_name)"),
            label_filter("usage_id", "Usage id", "label_values(tracing_llm_calls_total{" + SERVICE + "}, usage_id)"),
            variable(
                "custom",
                "lookback",
                "Longest silence",
                "90d,7d,1d,1h",
                "90d",
                description="Totals are exact for a process that went up to this long between exports. "
                "Shorter is faster.",
            ),
            variable("textbox", "jaeger", "Jaeger", "http://localhost:16686", "http://localhost:16686"),
        ]
    },
    "panels": layout(ROWS),
}

if __name__ == "__main__":
    print(json.dumps(DASHBOARD, indent=2))
