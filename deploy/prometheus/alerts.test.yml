# promtool test rules deploy/prometheus/alerts.test.yml
# Samples are a minute apart. `_` is a minute without one; `5+1x3` is 5 6 7 8.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: spend of one-sample processes adds up, fires, and leaves with the hour
    input_series:
      - series: tracing_llm_cost_total{service_name="agent", instance="usual"}
        values: 0.5
      - series: tracing_llm_cost_total{service_name="agent", instance="a"}
        values: _x180 2
      - series: tracing_llm_cost_total{service_name="agent", instance="b"}
        values: _x210 1.5
    alert_rule_test:
      - { alertname: LlmSpendRateHigh, eval_time: 209m }
      - alertname: LlmSpendRateHigh
        eval_time: 230m
        exp_alerts:
          - exp_labels: { service_name: agent, severity: warning }
            exp_annotations:
              summary: agent spent $3.50 on LLM calls in the last hour, over five times its usual rate.
      - { alertname: LlmSpendRateHigh, eval_time: 241m }

  - name: each service is judged by its own usual rate, and not on cents or its first hours
    input_series:
      - series: tracing_llm_cost_total{service_name="large", instance="a"}
        values: 0+10x360
      - series: tracing_llm_cost_total{service_name="small", instance="b"}
        values: 0+0.005x300 1.625+0.125x59
      - series: tracing_llm_cost_total{service_name="tiny", instance="c"}
        values: 0+0.0001x300 0.04+0.01x59
    alert_rule_test:
      - { alertname: LlmSpendRateHigh, eval_time: 70m }
      - { alertname: LlmSpendRateHigh, eval_time: 125m }
      - { alertname: LlmSpendRateHigh, eval_time: 5h }
      - alertname: LlmSpendRateHigh
        eval_time: 6h
        exp_alerts:
          - exp_labels: { service_name: small, severity: warning }
            exp_annotations:
              summary: small spent $7.50 on LLM calls in the last hour, over five times its usual rate.

  - name: the fullest allowance of any replica fires, and so does each threshold while it is new
    input_series:
      - series: tracing_llm_budget_used{service_name="agent", instance="a", tracing_llm_budget="$5.00 a day", tracing_llm_budget_rank="1"}
        values: 0.5x60
      - series: tracing_llm_budget_used{service_name="agent", instance="b", tracing_llm_budget="$5.00 a day", tracing_llm_budget_rank="1"}
        values: 0.75x19 0.95x10 0.125x30
      - series: tracing_llm_budget_warnings_total{service_name="agent", instance="b", tracing_llm_budget="$5.00 a day", tracing_llm_budget_threshold="80"}
        values: _x20 2x40
    alert_rule_test:
      - { alertname: LlmBudgetNearlyFull, eval_time: 19m }
      - { alertname: LlmBudgetThresholdReached, eval_time: 19m }
      - alertname: LlmBudgetNearlyFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: { service_name: agent, tracing_llm_budget: $5.00 a day, severity: warning }
            exp_annotations:
              summary: An allowance of $5.00 a day is 95% full at agent. `tracing-llm budgets` shows whose.
      - alertname: LlmBudgetThresholdReached
        eval_time: 25m
        exp_alerts:
          - exp_labels: { service_name: agent, tracing_llm_budget: $5.00 a day, tracing_llm_budget_threshold: "80", severity: warning }
            exp_annotations:
              summary: 2 allowances of $5.00 a day reached 80% at agent in the last 15 minutes.
      - { alertname: LlmBudgetNearlyFull, eval_time: 36m }
      - { alertname: LlmBudgetThresholdReached, eval_time: 36m }

  - name: a process back after two days does not bring its past with it
    input_series:
      - series: tracing_llm_cost_total{service_name="agent", instance="a"}
        values: 500 _x2880 501x30
      - series: tracing_llm_calls_total{service_name="agent", instance="a"}
        values: 100 _x2880 110x30
      - series: tracing_llm_uncovered_calls_total{service_name="agent", instance="a"}
        values: 50 _x2880 50x30
      - series: tracing_llm_losses_total{service_name="agent", instance="a", tracing_llm_loss="span"}
        values: 7 _x2880 7x30
    alert_rule_test:
      - { alertname: LlmSpendRateHigh, eval_time: 2d13m }
      - { alertname: LlmCoverageLow, eval_time: 2d13m }
      - { alertname: LlmExportLoss, eval_time: 2d13m }

  - name: low coverage in a one-sample process fires after the wait
    input_series:
      - series: tracing_llm_calls_total{service_name="agent", instance="a", tracing_llm_outcome="ok"}
        values: _x5 12
      - series: tracing_llm_withdrawn_calls_total{service_name="agent", instance="a"}
        values: _x5 2
      - series: tracing_llm_uncovered_calls_total{service_name="agent", instance="a"}
        values: _x5 2
      # Priced later, but still unmeasured: no help to coverage.
      - series: tracing_llm_resolved_calls_total{service_name="agent", instance="a", tracing_llm_gap="unpriced"}
        values: _x5 2
      - series: tracing_llm_calls_total{service_name="nearly", instance="b"}
        values: _x5 100
      - series: tracing_llm_uncovered_calls_total{service_name="nearly", instance="b"}
        values: _x5 4
      - series: tracing_llm_calls_total{service_name="complete", instance="c"}
        values: _x5 10
    alert_rule_test:
      - { alertname: LlmCoverageLow, eval_time: 14m }
      - alertname: LlmCoverageLow
        eval_time: 16m
        exp_alerts:
          - exp_labels: { service_name: agent, severity: warning }
            exp_annotations:
              summary: Only 80% of the last hour's calls by agent are measured and priced, so its spend is a lower bound.
      - { alertname: LlmCoverageLow, eval_time: 66m }

  - name: a poll by a later process restores coverage
    input_series:
      - series: tracing_llm_calls_total{service_name="agent", instance="a"}
        values: _x5 2
      - series: tracing_llm_uncovered_calls_total{service_name="agent", instance="a"}
        values: _x5 1
      - series: tracing_llm_resolved_calls_total{service_name="agent", instance="b", tracing_llm_gap="uncovered"}
        values: _x9 1
    alert_rule_test:
      - { alertname: LlmCoverageLow, eval_time: 16m }

  - name: the poll of an earlier call does not hide the gap of another usage id
    input_series:
      - series: tracing_llm_calls_total{service_name="agent", instance="a", usage_id="chat"}
        values: _x5 2
      - series: tracing_llm_uncovered_calls_total{service_name="agent", instance="a", usage_id="chat"}
        values: _x5 1
      - series: tracing_llm_resolved_calls_total{service_name="agent", instance="a", usage_id="research", tracing_llm_gap="uncovered"}
        values: _x5 1
    alert_rule_test:
      - alertname: LlmCoverageLow
        eval_time: 16m
        exp_alerts:
          - exp_labels: { service_name: agent, severity: warning }
            exp_annotations:
              summary: Only 50% of the last hour's calls by agent are measured and priced, so its spend is a lower bound.

  - name: a loss in a one-sample process fires, and an old loss does not
    input_series:
      - series: tracing_llm_losses_total{service_name="agent", instance="a", tracing_llm_loss="span"}
        values: _x20 3
      - series: tracing_llm_losses_total{service_name="agent", instance="b", tracing_llm_loss="metric_export"}
        values: 9x60
    alert_rule_test:
      - alertname: LlmExportLoss
        eval_time: 30m
        exp_alerts:
          - exp_labels: { service_name: agent, tracing_llm_loss: span, severity: warning }
            exp_annotations:
              summary: agent lost 3 of kind span in the last 15 minutes. Run `tracing-llm doctor` where it runs.
      - { alertname: LlmExportLoss, eval_time: 36m }

  - name: refusals fire while they are new
    input_series:
      - series: tracing_llm_refusals_total{service_name="agent", instance="a"}
        values: _x20 2x40
      - series: tracing_llm_refusals_total{service_name="agent", instance="b"}
        values: 5x19 6x40
    alert_rule_test:
      - { alertname: LlmCallsRefused, eval_time: 19m }
      - alertname: LlmCallsRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: { service_name: agent, severity: warning }
            exp_annotations:
              summary: Budgets refused 3 calls of agent in the last 15 minutes. `tracing-llm budgets` shows which are spent.
      - { alertname: LlmCallsRefused, eval_time: 36m }

  - name: what the collector drops fires for each exporter
    input_series:
      - series: otelcol_exporter_send_failed_spans_total{instance="c", exporter="otlp_http/traces"}
        values: 0x19 4x40
      - series: otelcol_exporter_send_failed_metric_points_total{instance="c", exporter="otlp_http/metrics"}
        values: _x20 12x40
    alert_rule_test:
      - { alertname: LlmCollectorLoss, eval_time: 19m }
      - alertname: LlmCollectorLoss
        eval_time: 21m
        exp_alerts:
          - exp_labels: { exporter: otlp_http/traces, severity: warning }
            exp_annotations:
              summary: The collector dropped 4 items at otlp_http/traces in the last 15 minutes. Its log says why.
          - exp_labels: { exporter: otlp_http/metrics, severity: warning }
            exp_annotations:
              summary: The collector dropped 12 items at otlp_http/metrics in the last 15 minutes. Its log says why.
      - { alertname: LlmCollectorLoss, eval_time: 36m }

  - name: a queue that stays filled fires, and one that drains does not
    input_series:
      - series: otelcol_exporter_queue_size{instance="c", exporter="otlp_http/traces"}
        values: 0x9 10+5x20 0x10
      - series: otelcol_exporter_queue_size{instance="c", exporter="otlp_http/metrics"}
        values: 0x9 500x3 0x30
    alert_rule_test:
      - { alertname: LlmCollectorQueueStuck, eval_time: 14m }
      - alertname: LlmCollectorQueueStuck
        eval_time: 16m
        exp_alerts:
          - exp_labels: { exporter: otlp_http/traces, severity: warning }
            exp_annotations:
              summary: 40 requests wait at the collector's otlp_http/traces, whose queue has not drained for 5 minutes. Its log says why.
      - { alertname: LlmCollectorQueueStuck, eval_time: 32m }

  - name: misses fire when they cost a large share of the spend, and more than a dollar
    input_series:
      - series: tracing_llm_cost_total{instance="a", service_name="broken"}
        values: 0+1x30
      - series: tracing_llm_cache_miss_cost_total{instance="a", service_name="broken"}
        values: 0+0.5x30
      - series: tracing_llm_cost_total{instance="b", service_name="sound"}
        values: 0+1x30
      - series: tracing_llm_cache_miss_cost_total{instance="b", service_name="sound"}
        values: 0+0.1x30
    alert_rule_test:
      - { alertname: LlmCacheMissesCostly, eval_time: 1m }
      - alertname: LlmCacheMissesCostly
        eval_time: 20m
        exp_alerts:
          - exp_labels: { service_name: broken, severity: warning }
            exp_annotations:
              summary: 50% of what broken spent in the last hour came of cache misses. `tracing-llm explain` says why.
