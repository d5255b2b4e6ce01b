apiVersion: 1

datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      httpMethod: POST # the dashboard's queries are long
      timeInterval: 5s # the finest step of a chart
  - name: Jaeger
    uid: jaeger
    type: jaeger
    access: proxy
    url: http://jaeger:16686
  - name: PostgreSQL
    uid: postgres
    type: grafana-postgresql-datasource
    access: proxy
    url: postgres:5432
    user: grafana # it can only read
    secureJsonData:
      password: grafana
    jsonData:
      database: llm
      sslmode: disable
      postgresVersion: 1500 # or later
