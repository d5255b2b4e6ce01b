#!/usr/bin/env python3
"""Prints the fleet's dashboard, which reads the store's documented views.

deploy/grafana/generate_fleet.py > deploy/grafana/fleet/tracing-llm-fleet.json
"""

import json

from panels import (
    NUMBER,
    PLAIN,
    RATIO,
    USD,
    WARN_IF_ANY,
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

POSTGRES = {"type": "grafana-postgresql-datasource", "uid": "${datasource}"}

# Queries


def in_hex(text: str) -> str:
    """Variables hold names in hex, since Grafana would expand a macro even inside a quoted one."""
    return f"encode(convert_to({text}, 'UTF8'), 'hex')"


TAG = "tags ->> convert_from(decode(${tag:sqlstring}, 'hex'), 'UTF8')"
IN_RANGE = "time >= $__timeFrom() AND time < $__timeTo()"
CHOSEN = f"{IN_RANGE} AND (${{value:sqlstring}} = 'any' OR {in_hex(TAG)} = ${{value:sqlstring}})"
CALLS = f"FROM tracing_llm.calls WHERE {CHOSEN}"
MISSING = "FROM tracing_llm.missing WHERE until >= $__timeFrom() AND since < $__timeTo()"

TOTALS = {
    "Spend": "sum(cost_usd)",
    "At most": f"CASE WHEN NOT bool_or(is_unbounded) AND NOT EXISTS (SELECT {MISSING}) THEN sum(cost_max_usd) END",
    "Coverage": f"CASE WHEN NOT bool_and(is_exact) OR EXISTS (SELECT {MISSING}) THEN 'partial' "
    "WHEN count(*) = 0 THEN 'no_data' ELSE 'complete' END",
    "Calls": "count(state)",
    "Input": "sum(input_tokens)",
    "Cache read": "sum(cache_read_tokens)",
    "Output": "sum(output_tokens)",
}

# Usage that no call accounts for is a row with no state, which is neither exact nor bounded.
SPENDING = f"""(
  SELECT usage_id, conversation_id, tags, service, model, trace_id, state, is_exact, is_unbounded,
    cost_usd, cost_max_usd, input_tokens, cache_read_tokens, output_tokens {CALLS}
  UNION ALL
  SELECT usage_id, conversation_id, tags, service, NULL, NULL, NULL, false, true, NULL, NULL, NULL, NULL, NULL
  FROM tracing_llm.unattributed WHERE {CHOSEN}
) AS spending"""

PARTS = {
    "Input": "input_usd",
    "Cache read": "cache_read_usd",
    "Cache write": "cache_write_usd",
    "Output": "output_usd",
    "Fees": "fees_usd",
}


def select(columns: dict[str, str], rest: str) -> str:
    return "SELECT " + ",\n  ".join(f'{sql} AS "{heading}"' for heading, sql in columns.items()) + f"\n{rest}"


def by_part() -> str:
    itemised = " + ".join(PARTS.values())
    sums = {**PARTS, "Not itemised": f"cost_usd - coalesce({itemised}, 0)"}
    names = ", ".join(f"'{name}'" for name in sums)
    amounts = ", ".join(f"sum({column})" for column in sums.values())
    return select({"Part": f"unnest(ARRAY[{names}])", "Spend": f"unnest(ARRAY[{amounts}])"}, CALLS)


# Panels


def target(sql: str, form: str = "table") -> Json:
    return {"refId": "A", "datasource": POSTGRES, "editorMode": "code", "rawQuery": True, "format": form, "rawSql": sql}


def stat(title: str, description: str, sql: str, unit: Json = NUMBER, thresholds: Json = PLAIN) -> Json:
    return figure(title, description, target(sql), unit, thresholds, fields="/.*/")


def total(column: str) -> str:
    return select({column: TOTALS[column]}, f"FROM {SPENDING}")


def table(title: str, description: str, sql: str, *overrides: Json) -> Json:
    options: Json = {"frameIndex": 0, "showHeader": True}
    money = [override(column, **USD) for column in ("Spend", "At most")]
    return panel("table", title, description, [target(sql)], options, {**NUMBER, "noValue": "--"}, [*money, *overrides])


def breakdown(title: str, description: str, name: str) -> Json:
    sql = select({"Name": name, **TOTALS}, f"FROM {SPENDING} GROUP BY 1 ORDER BY 2 DESC NULLS LAST LIMIT 500")
    return table(title, f"{description} The costliest 500.", sql)


def conversations() -> Json:
    links = {"Service": "min(service)", "Trace": "(array_agg(trace_id ORDER BY cost_usd DESC NULLS LAST))[1]"}
    rest = f"FROM {SPENDING} WHERE conversation_id IS NOT NULL GROUP BY 1 ORDER BY 2 DESC NULLS LAST LIMIT 50"
    return table(
        "Costliest conversations",
        "A name links to the conversation's traces, and the last column to that of its costliest call.",
        select({"Name": "conversation_id", **TOTALS, **links}, rest),
        jaeger_link("Name", traces("Service", **{"gen_ai.conversation.id": "Name"})),
        jaeger_link("Trace", "${jaeger:raw}/trace/${__data.fields.Trace:percentencode}"),
        override("Name", unit="string"),
        override("Trace", unit="string"),
    )


def budgets() -> Json:
    columns = {
        "Budget": "name",
        "Full": "(spent + presumed) / nullif(amount, 0)",
        "Spent": "spent",
        "Presumed": "presumed",
        "Held": "held",
        "Limit": "amount",
        "Unit": "unit",
    }
    return table(
        "Budgets",
        "Enforced budgets in their present period, whatever the range. Spent and presumed fill one. The fullest 500.",
        select(columns, "FROM tracing_llm.budgets WHERE since <= now() AND now() < until ORDER BY 2 DESC LIMIT 500"),
        override("Full", **RATIO),
    )


def cache_misses() -> Json:
    columns = {
        "Usage id": "usage_id",
        "Cause": "record -> 'cache_miss' ->> 'cause'",
        "Spend": "sum((record -> 'cache_miss' ->> 'usd')::numeric)",
        "Calls": "count(*)",
    }
    return table(
        "Cache misses",
        "The part of the spend that came of missing the prompt cache, in calls whose requests were seen. "
        "`tracing-llm explain` gives each cause's remedy.",
        select(columns, f"{CALLS} AND record -> 'cache_miss' IS NOT NULL GROUP BY 1, 2 ORDER BY 3 DESC NULLS LAST"),
    )


def input_by_part() -> Json:
    parts = "FROM tracing_llm.calls, json_each_text(record -> 'input_parts')"
    return table(
        "Input by part, approximately",
        "What fills the prompts that were seen. `tracing-llm explain` gives the same in dollars. The largest 50.",
        select(
            {"Part": "key", "Tokens": "sum(value::numeric)"},
            f"{parts} WHERE {CHOSEN} GROUP BY 1 ORDER BY 2 DESC LIMIT 50",
        ),
    )


SAVED = select({"Saved": "sum(uncached_usd) - sum(cache_read_usd + cache_write_usd)"}, CALLS)
OVER_TIME = select(
    {"time": "$__timeGroup(time, $__interval)", "Spend": TOTALS["Spend"]}, f"{CALLS} GROUP BY 1 ORDER BY 1"
)

ROWS = [
    (
        4,
        [
            stat(
                "Spend", "The least that the calls can have cost. Exact if coverage is complete.", total("Spend"), USD
            ),
            stat(
                "Spend, at most", "The most that they can have cost.", total("At most"), {**USD, "noValue": "No bound"}
            ),
            stat(
                "Coverage", "Complete if no record is missing, and each call has an exact cost.", total("Coverage"), {}
            ),
            stat("Calls", "Every call once, whichever replicas saw it.", total("Calls")),
            stat(
                "Saved by the cache", "What cached input would have cost as plain input, less what it did.", SAVED, USD
            ),
            stat(
                "Missing records",
                "Records that were lost or damaged, and replicas that vanished, under any tag.",
                select({"Missing": "coalesce(sum(count), 0)"}, MISSING),
                thresholds=WARN_IF_ANY,
            ),
        ],
    ),
    (
        8,
        [
            bar_chart(
                "Spend over time", "The least that was spent in each interval.", [target(OVER_TIME, "time_series")], USD
            ),
            table("By part", "A cost that the provider stated is not itemised.", by_part()),
        ],
    ),
    (8, [breakdown("By tag", "By the values of the chosen tag.", TAG)]),
    (7, [breakdown("By model", "The response's model, else the request's.", "model")]),
    (7, [breakdown("By usage id", "What the calls were for.", "usage_id")]),
    (7, [cache_misses(), input_by_part()]),
    (7, [budgets()]),
    (9, [conversations()]),
]

# Variables

KEYS = f"SELECT key AS __text, {in_hex('key')} AS __value FROM tracing_llm.tag_keys ORDER BY key LIMIT 1000"
VALUES = f"""SELECT '(any)' AS __text, 'any' AS __value UNION ALL (
  SELECT value, {in_hex("value")} FROM (SELECT {TAG} AS value, cost_usd FROM tracing_llm.calls WHERE {IN_RANGE}) AS tagged
  WHERE value IS NOT NULL GROUP BY 1 ORDER BY sum(cost_usd) DESC NULLS LAST LIMIT 1000
)"""

DASHBOARD = {
    "uid": "tracing-llm-fleet",
    "title": "LLM spend of the fleet",
    "description": "Exact totals, budgets and conversations from the store of tracing-llm.",
    "tags": ["tracing-llm"],
    "schemaVersion": 41,
    "time": {"from": "now-24h", "to": "now"},
    "refresh": "1m",
    "annotations": {"list": []},
    "templating": {
        "list": [
            variable("datasource", "datasource", "Data source", POSTGRES["type"], "PostgreSQL", "postgres"),
            variable("query", "tag", "Tag", KEYS, "tenant", b"tenant".hex(), datasource=POSTGRES, refresh=2),
            variable("query", "value", "Value", VALUES, "(any)", "any", datasource=POSTGRES, refresh=2),
            variable("textbox", "jaeger", "Jaeger", "http://localhost:16686", "http://localhost:16686"),
        ]
    },
    "panels": layout(ROWS),
}

if __name__ == "__main__":
    print(json.dumps(DASHBOARD, indent=2))
