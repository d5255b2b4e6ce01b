# Takes OTLP from agents, and sends traces to Jaeger and metrics to Prometheus.
# The defaults suit docker-compose.yml; outside a container, set the variables.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC_ADDR:-0.0.0.0:4317}
        max_recv_msg_size_mib: 20 # as over HTTP; spans with content soon fill the default of 4
      http:
        endpoint: ${env:COLLECTOR_HTTP_ADDR:-0.0.0.0:4318}

# No batch processor: it acknowledges data that is only in memory, and a process
# that has exited cannot send its one sample again.
processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 512

exporters:
  otlp_http/traces:
    endpoint: ${env:TRACES_URL:-http://jaeger:4318}
    sending_queue: &queue
      storage: file_storage
      queue_size: 100000 # requests: over five days of one process's metrics
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      # Jaeger answers a span that it can never store as it answers an outage. Retried for ever,
      # ten such requests would stop all traces.
      max_elapsed_time: ${env:TRACES_RETRY_FOR:-15m}
  otlp_http/metrics:
    endpoint: ${env:METRICS_URL:-http://prometheus:9090/api/v1/otlp}
    sending_queue: *queue
    retry_on_failure:
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0s # never give up: a short process has only the one sample

extensions:
  file_storage:
    directory: ${env:COLLECTOR_DATA:-/var/lib/collector}
    create_directory: true

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/traces]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/metrics]
  telemetry:
    # The collector's own counters feed the LlmCollector alerts.
    metrics:
      level: basic
      readers:
        - periodic:
            interval: ${env:COLLECTOR_OWN_METRICS_MS:-30000}
            exporter:
              otlp:
                protocol: http/protobuf
                endpoint: ${env:METRICS_URL:-http://prometheus:9090/api/v1/otlp}/v1/metrics
