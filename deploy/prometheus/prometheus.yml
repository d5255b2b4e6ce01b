# Nothing is scraped: a scrape would miss a process that lives for a second.
# Metrics are pushed over OTLP, which needs --web.enable-otlp-receiver.

global:
  evaluation_interval: 1m

rule_files:
  - alerts.yml

otlp:
  # The dashboard and the alerts use the names that this strategy gives.
  translation_strategy: UnderscoreEscapingWithSuffixes
  # `job` would carry the namespace too, and Jaeger knows a service by its bare name.
  promote_resource_attributes: [service.name]

storage:
  tsdb:
    # The dashboard and the alerts look back this far for a series' last sample.
    retention:
      time: 90d
    # A collector's queue delivers late, and out of order, after an outage.
    out_of_order_time_window: 7d
