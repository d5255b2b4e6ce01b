module tracing-llm/tests/servers/dashboard

go 1.26.8

require github.com/grafana/grafana-foundation-sdk/go v0.0.22
