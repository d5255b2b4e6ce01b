# increase() misses a series' first sample, which is all that a short process sends.
# So, as on the dashboard, a series' growth is its last sample in the window, less
# its last sample before the window, or less 0 if it had none.
groups:
  - name: tracing-llm
    interval: 1m
    rules:
      - record: service_name:tracing_llm_cost:last_hour
        expr: |
          sum by (service_name) (
            last_over_time(tracing_llm_cost_total[1h])
            - (last_over_time(tracing_llm_cost_total[90d] offset 1h) or 0 * last_over_time(tracing_llm_cost_total[1h]))
          )

      # A service's usual rate is the mean of the hours in which it spent anything, in the week before.
      # It has none until it has had one whole such hour. Less than a dollar is not worth an alert.
      - alert: LlmSpendRateHigh
        expr: |
          service_name:tracing_llm_cost:last_hour
            > 5 * avg_over_time((service_name:tracing_llm_cost:last_hour > 0)[7d:5m] offset 1h)
            > 1
          and count_over_time((service_name:tracing_llm_cost:last_hour > 0)[7d:5m] offset 1h) >= 12
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service_name }} spent ${{ printf "%.2f" $value }} on LLM calls in the last hour, over five times its usual rate.'

      # Sound agents lose up to a quarter of their spend to expiry alone.
      - alert: LlmCacheMissesCostly
        expr: |
          (
            sum by (service_name) (
              last_over_time(tracing_llm_cache_miss_cost_total[1h])
              - (last_over_time(tracing_llm_cache_miss_cost_total[90d] offset 1h) or 0 * last_over_time(tracing_llm_cache_miss_cost_total[1h]))
            ) > 1
          ) / service_name:tracing_llm_cost:last_hour > 0.33
        labels:
          severity: warning
        annotations:
          summary: '{{ humanizePercentage $value }} of what {{ $labels.service_name }} spent in the last hour came of cache misses. `tracing-llm explain` says why.'

      - alert: LlmBudgetNearlyFull
        expr: max by (service_name, tracing_llm_budget) (last_over_time(tracing_llm_budget_used[15m])) >= 0.9
        labels:
          severity: warning
        annotations:
          summary: 'An allowance of {{ $labels.tracing_llm_budget }} is {{ humanizePercentage $value }} full at {{ $labels.service_name }}. `tracing-llm budgets` shows whose.'

      - alert: LlmBudgetThresholdReached
        expr: |
          sum by (service_name, tracing_llm_budget, tracing_llm_budget_threshold) (
            last_over_time(tracing_llm_budget_warnings_total[15m])
            - (last_over_time(tracing_llm_budget_warnings_total[90d] offset 15m) or 0 * last_over_time(tracing_llm_budget_warnings_total[15m]))
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} allowances of {{ $labels.tracing_llm_budget }} reached {{ $labels.tracing_llm_budget_threshold }}% at {{ $labels.service_name }} in the last 15 minutes.'

      # The clamp keeps the poll of an earlier call from cancelling another usage id's or provider's gap.
      - alert: LlmCoverageLow
        expr: |
          1 - (
            sum by (service_name) (clamp_min(sum by (service_name, usage_id, gen_ai_provider_name) (
              (
                last_over_time(tracing_llm_uncovered_calls_total[1h])
                - (last_over_time(tracing_llm_uncovered_calls_total[90d] offset 1h) or 0 * last_over_time(tracing_llm_uncovered_calls_total[1h]))
              )
              or
              -(
                last_over_time(tracing_llm_resolved_calls_total{tracing_llm_gap="uncovered"}[1h])
                - (last_over_time(tracing_llm_resolved_calls_total{tracing_llm_gap="uncovered"}[90d] offset 1h) or 0 * last_over_time(tracing_llm_resolved_calls_total{tracing_llm_gap="uncovered"}[1h]))
              )
            ), 0))
            /
            sum by (service_name) (
              (
                last_over_time(tracing_llm_calls_total[1h])
                - (last_over_time(tracing_llm_calls_total[90d] offset 1h) or 0 * last_over_time(tracing_llm_calls_total[1h]))
              )
              or
              -(
                last_over_time(tracing_llm_withdrawn_calls_total[1h])
                - (last_over_time(tracing_llm_withdrawn_calls_total[90d] offset 1h) or 0 * last_over_time(tracing_llm_withdrawn_calls_total[1h]))
              )
            )
          ) < 0.95
        # A background response is uncovered until it is polled.
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Only {{ humanizePercentage $value }} of the last hour''s calls by {{ $labels.service_name }} are measured and priced, so its spend is a lower bound.'

      - alert: LlmCallsRefused
        expr: |
          sum by (service_name) (
            last_over_time(tracing_llm_refusals_total[15m])
            - (last_over_time(tracing_llm_refusals_total[90d] offset 15m) or 0 * last_over_time(tracing_llm_refusals_total[15m]))
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: 'Budgets refused {{ $value }} calls of {{ $labels.service_name }} in the last 15 minutes. `tracing-llm budgets` shows which are spent.'

      - alert: LlmExportLoss
        expr: |
          sum by (service_name, tracing_llm_loss) (
            last_over_time(tracing_llm_losses_total[15m])
            - (last_over_time(tracing_llm_losses_total[90d] offset 15m) or 0 * last_over_time(tracing_llm_losses_total[15m]))
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service_name }} lost {{ $value }} of kind {{ $labels.tracing_llm_loss }} in the last 15 minutes. Run `tracing-llm doctor` where it runs.'

      # An agent cannot count what the collector accepted and a backend then refused.
      - alert: LlmCollectorLoss
        expr: |
          sum by (exporter) (
            (
              last_over_time(otelcol_exporter_send_failed_spans_total[15m])
              - (last_over_time(otelcol_exporter_send_failed_spans_total[90d] offset 15m) or 0 * last_over_time(otelcol_exporter_send_failed_spans_total[15m]))
            )
            or
            (
              last_over_time(otelcol_exporter_send_failed_metric_points_total[15m])
              - (last_over_time(otelcol_exporter_send_failed_metric_points_total[90d] offset 15m) or 0 * last_over_time(otelcol_exporter_send_failed_metric_points_total[15m]))
            )
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: 'The collector dropped {{ $value }} items at {{ $labels.exporter }} in the last 15 minutes. Its log says why.'

      # A healthy queue is empty most of the time, so this fires long before it has no room.
      - alert: LlmCollectorQueueStuck
        expr: max by (exporter) (otelcol_exporter_queue_size) >= 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value }} requests wait at the collector''s {{ $labels.exporter }}, whose queue has not drained for 5 minutes. Its log says why.'
