# The hub, NATS and Grafana on this machine's loopback. It wants four secrets in deploy/.env:
#
#   for name in TENKO_TOKEN TENKO_READ_TOKEN TENKO_NATS_TOKEN GRAFANA_PASSWORD; do
#       echo "$name=s$(openssl rand -hex 24)"
#   done >deploy/.env
#   docker compose --file deploy/compose.yaml up --detach
name: tenko

services:
  nats:
    image: nats:2.10-alpine
    command: [--config, /nats.conf]
    configs: [{ source: nats, target: /nats.conf }]
    environment:
      TENKO_NATS_TOKEN: ${TENKO_NATS_TOKEN:?see the top of compose.yaml}
    volumes: [nats:/data]
    ports: ["127.0.0.1:7421:4222"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      start_period: 1m
    restart: unless-stopped

  hub:
    build: { context: .., dockerfile: deploy/Dockerfile }
    environment:
      TENKO_NATS: nats://nats:4222
      TENKO_NATS_TOKEN: ${TENKO_NATS_TOKEN}
      TENKO_TOKEN: ${TENKO_TOKEN:?see the top of compose.yaml}
      TENKO_READ_TOKEN: ${TENKO_READ_TOKEN:?see the top of compose.yaml}
      TENKO_PUBLIC_URL: http://127.0.0.1:7420
    volumes: [hub:/data]
    ports: ["127.0.0.1:7420:7420"]
    depends_on: { nats: { condition: service_healthy } }
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.6.0
    environment:
      TENKO_URL: http://hub:7420
      TENKO_TOKEN: ${TENKO_READ_TOKEN}
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?see the top of compose.yaml}
    configs: [{ source: dashboards, target: /etc/grafana/provisioning/dashboards/tenko.yaml }]
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/tenko.yaml:ro
      - ./grafana/dashboard.json:/etc/tenko/dashboards/tenko.json:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

configs:
  nats:
    content: |
      http: "127.0.0.1:8222"
      authorization { token: $$TENKO_NATS_TOKEN }
      jetstream { store_dir: "/data", max_file_store: 1TB, sync_interval: "1s" }
  dashboards:
    content: |
      apiVersion: 1
      providers: [{ name: tenko, type: file, options: { path: /etc/tenko/dashboards } }]

volumes: { nats: {}, hub: {}, grafana: {} }
