# Copy to Grafana's provisioning/datasources, and set TENKO_URL in Grafana's environment.
# If the hub has a token, set TENKO_TOKEN there too. One that only reads is enough.
apiVersion: 1
datasources:
  - name: Tenko
    uid: tenko
    type: prometheus
    access: proxy
    url: ${TENKO_URL}
    jsonData:
      httpMethod: POST
      httpHeaderName1: Authorization
      prometheusType: Prometheus
      prometheusVersion: 2.40.1
      manageAlerts: false
    secureJsonData:
      httpHeaderValue1: Bearer ${TENKO_TOKEN}
