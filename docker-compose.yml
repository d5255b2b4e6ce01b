# A local stack for tracing-llm; see docs/reference/deploy.md. Nothing in it asks for a
# secret, so every port is published on 127.0.0.1 only.
name: tracing-llm

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config=/etc/tracing-llm/collector.yaml]
    ports:
      - 127.0.0.1:4317:4317 # OTLP over gRPC
      - 127.0.0.1:4318:4318 # OTLP over HTTP
    volumes:
      - ./deploy/collector.yaml:/etc/tracing-llm/collector.yaml:ro
      - collector:/var/lib/collector
    depends_on:
      own-volumes:
        condition: service_completed_successfully
    restart: unless-stopped

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    command: [--config=/etc/tracing-llm/jaeger.yaml]
    ports:
      - 127.0.0.1:16686:16686
    volumes:
      - ./deploy/jaeger.yaml:/etc/tracing-llm/jaeger.yaml:ro
      - jaeger:/var/lib/jaeger
    depends_on:
      own-volumes:
        condition: service_completed_successfully
    restart: unless-stopped

  prometheus:
    image: &prometheus-image prom/prometheus:v3.16.0
    command:
      - --config.file=/etc/tracing-llm/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.enable-otlp-receiver
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus:/etc/tracing-llm:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.3
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/tracing-llm/dashboards/tracing-llm.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/tracing-llm/dashboards:ro
      - fleet-dashboard:/etc/tracing-llm/fleet:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

  # `--profile fleet` adds these two; see docs/reference/fleet.md.
  postgres:
    profiles: [fleet]
    image: &postgres-image postgres:18
    environment:
      POSTGRES_DB: llm
      POSTGRES_PASSWORD: postgres
    shm_size: 256mb
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - ./deploy/postgres/roles.sql:/docker-entrypoint-initdb.d/roles.sql:ro
      - postgres:/var/lib/postgresql
    restart: unless-stopped

  # Grafana shows the second dashboard once this has put it in place.
  show-fleet-dashboard:
    profiles: [fleet]
    image: *postgres-image
    entrypoint: [cp, /from/tracing-llm-fleet.json, /to/]
    network_mode: none
    volumes:
      - ./deploy/grafana/fleet:/from:ro
      - fleet-dashboard:/to

  # A new volume belongs to root, while the collector and Jaeger run as user 10001.
  # The Prometheus image has chown, which saves pulling another image.
  own-volumes:
    image: *prometheus-image
    user: root
    entrypoint: [chown, "10001:10001", /volumes/collector, /volumes/jaeger]
    network_mode: none
    volumes:
      - collector:/volumes/collector
      - jaeger:/volumes/jaeger

volumes:
  collector:
  jaeger:
  prometheus:
  grafana:
  fleet-dashboard:
  postgres:
