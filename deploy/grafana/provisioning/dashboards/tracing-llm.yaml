apiVersion: 1

providers:
  - name: tracing-llm
    type: file
    options:
      path: /etc/tracing-llm/dashboards
  - name: tracing-llm-fleet
    type: file
    options:
      path: /etc/tracing-llm/fleet # empty without the profile `fleet`
