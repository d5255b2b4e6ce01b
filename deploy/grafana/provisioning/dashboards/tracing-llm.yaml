apiVersion: 1

providers:
  - name: tracing-llm
    type: file
    options:
      path: /etc/tracing-llm/dashboards
