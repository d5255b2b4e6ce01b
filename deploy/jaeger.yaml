# Jaeger with its traces on disk.
# The defaults suit docker-compose.yml; outside a container, set the variables.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:JAEGER_OTLP_GRPC_ADDR:-0.0.0.0:4317}
      http:
        endpoint: ${env:JAEGER_OTLP_HTTP_ADDR:-0.0.0.0:4318}

exporters:
  jaeger_storage_exporter:
    trace_storage: disk

extensions:
  jaeger_storage:
    backends:
      disk:
        badger:
          ephemeral: false
          directories:
            keys: ${env:JAEGER_DATA:-/var/lib/jaeger}/keys
            values: ${env:JAEGER_DATA:-/var/lib/jaeger}/values
          ttl:
            spans: 336h # 14 days
  jaeger_query:
    # Otherwise Jaeger traces its own queries, and sends them to localhost:4317.
    enable_tracing: false
    storage:
      traces: disk
    http:
      endpoint: ${env:JAEGER_QUERY_HTTP_ADDR:-0.0.0.0:16686}
    grpc:
      endpoint: ${env:JAEGER_QUERY_GRPC_ADDR:-0.0.0.0:16685}

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    # No batch processor, so that a span is stored by the time it is acknowledged.
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
