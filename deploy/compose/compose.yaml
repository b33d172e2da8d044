# A simulated plant, watched and monitored. In this folder:
#   ../make-secrets.sh secrets mosquitto localhost
#   docker compose up --build --detach
# For a real plant, remove `simulator`, `trainer` and the gateway's wait for it, and mount a model.

x-service: &service
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  logging: {driver: local}

x-forewarn: &forewarn
  <<: *service
  build: {context: ../.., dockerfile: deploy/container/Dockerfile}

services:
  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0.22
    user: "1883:1883"
    working_dir: /mosquitto/data
    command: [mosquitto, -c, /etc/mosquitto/mosquitto.conf]
    ports: ["127.0.0.1:8883:8883"] # drop the address to let the plant's sensors in
    volumes:
      - ../mosquitto/mosquitto.conf:/etc/mosquitto/mosquitto.conf:ro
      - ../mosquitto/acl:/etc/mosquitto/forewarn/acl:ro
      - mosquitto:/mosquitto/data
    secrets:
      - {source: passwords, target: /etc/mosquitto/forewarn/passwords}
      - {source: certificate, target: /etc/mosquitto/forewarn/server.pem}
      - {source: key, target: /etc/mosquitto/forewarn/server.key}
    stop_grace_period: 1m # to save a deep queue

  trainer:
    <<: *service
    build: {context: ../.., dockerfile: deploy/container/Dockerfile, args: {EXTRAS: "[train]"}}
    restart: "no"
    network_mode: none
    healthcheck: {disable: true}
    working_dir: /models
    entrypoint: [sh, -ec]
    command:
      - |
        if [ -e model.onnx ]; then exit; fi
        forewarn simulate --out past --machines 40 --days 100 --interval 1h
        forewarn train past/readings.csv --events past/events.csv --horizon 24h \
          --context load,speed,ambient --out model.onnx
    volumes: ["models:/models"]

  gateway:
    <<: *forewarn
    ports: ["127.0.0.1:9788:9788"]
    volumes:
      - ./gateway.toml:/etc/forewarn/forewarn.toml:ro
      - models:/models:ro
      - state:/var/lib/forewarn
    secrets: [ca, gateway]
    # Ready, not just alive: the broker keeps nothing that is sent before the first subscription.
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection('127.0.0.1:9788'); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)
      interval: 10s
      start_period: 10m
    stop_grace_period: 1m
    depends_on:
      mosquitto: {condition: service_started}
      trainer: {condition: service_completed_successfully}

  simulator:
    <<: *forewarn
    restart: "no"
    healthcheck: {disable: true}
    command: [simulate, --config, /etc/forewarn/simulator.toml, --seed, "1", --days, "360", --speed, "900"]
    volumes: ["./simulator.toml:/etc/forewarn/simulator.toml:ro"]
    secrets: [ca, simulator]
    depends_on:
      gateway: {condition: service_healthy}

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.listen-address=0.0.0.0:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager
    # secrets: [smtp_password]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true" # or it downloads apps that the dashboards do not use
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      # One by one, as Grafana logs errors if the folders beside them are missing.
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    secrets: [grafana]

volumes: {alertmanager: {}, grafana: {}, models: {}, mosquitto: {}, prometheus: {}, state: {}}

secrets:
  ca: {file: secrets/ca.pem}
  certificate: {file: secrets/server.pem}
  key: {file: secrets/server.key}
  passwords: {file: secrets/passwords}
  gateway: {file: secrets/gateway.password}
  simulator: {file: secrets/simulator.password}
  grafana: {file: secrets/grafana.password}
  # smtp_password: {file: secrets/smtp.password} # mode 644, like the rest: the folder is closed
