# promtool test rules deploy/prometheus/alerts.test.yml
# Samples are a minute apart. `_` is a minute without one; `5+1x3` is 5 6 7 8.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: spend of one-sample processes adds up, fires, and leaves with the hour
    input_series:
      - series: tracing_llm_cost_total{service_name="agent", instance="a"}
        values: _x5 6
      - series: tracing_llm_cost_total{service_name="agent", instance="b"}
        values: _x30 4.5
      - series: tracing_llm_cost_total{service_name="other", instance="c"}
        values: _x5 9
    alert_rule_test:
      - { alertname: LlmSpendRateHigh, eval_time: 29m }
      - alertname: LlmSpendRateHigh
        eval_time: 50m
        exp_alerts:
          - exp_labels: { service_name: agent, severity: warning }
            exp_annotations:
              summary: agent spent $10.50 on LLM calls in the last hour.
      - { alertname: LlmSpendRateHigh, eval_time: 66m }

  - name: a long process is judged on the last hour alone
    input_series:
      - series: tracing_llm_cost_total{service_name="agent", instance="a"}
        values: 500+0.125x120 515.25+0.25x59
    alert_rule_test:
      - { alertname: LlmSpendRateHigh, eval_time: 2h }
      - alertname: LlmSpendRateHigh
        eval_time: 3h
        exp_alerts:
          - exp_labels: { service_name: agent, severity: warning }
            exp_annotations:
              summary: agent spent $15.00 on LLM calls in the last hour.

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
