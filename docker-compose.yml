# A whole mesh on one machine. `make up` writes the secrets to .env and starts it; without them,
# PostgreSQL and the gateway refuse to start. See docs/deploying.md.
name: skillway

x-skillway: &skillway
  image: skillway:0.1.0
  # The gateway's service builds it. An image of this name in a registry would be a stranger's.
  pull_policy: never
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  CONSUL_HTTP_ADDR: consul:8500
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4317
  SKILLWAY_LOG_FORMAT: json

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 60s

x-skill: &skill
  <<: *skillway
  environment:
    <<: *environment
    SKILLWAY_LISTEN: 0.0.0.0:50100
    SKILLWAY_EXAMPLES_DIR: /data
  volumes: [examples:/data]
  depends_on:
    consul: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, python, -m, skillway.skill_services.probe, "127.0.0.1:50100"]
  # Lets the kernel end a process that is stuck with the GIL held.
  init: true
  # Longer than any write's timeout, so that calls in flight finish.
  stop_grace_period: 75s

services:
  consul:
    image: hashicorp/consul:1.22
    restart: unless-stopped
    # It has no ACLs here, so its port is not published.
    command: [agent, -server, -bootstrap-expect=1, -node=consul, -bind=127.0.0.1, -client=0.0.0.0]
    environment:
      # By default, a server that has been off for a week refuses to start.
      CONSUL_LOCAL_CONFIG: '{"server_rejoin_age_max": "87600h"}'
    volumes: [consul:/consul/data]
    healthcheck:
      <<: *health
      test: [CMD, consul, operator, raft, list-peers]

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: skillway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [store]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=skillway]

  jaeger:
    image: jaegertracing/jaeger:2.11.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:16686/"]

  gateway:
    <<: *skillway
    build: .
    command: [gateway, --http, "0.0.0.0:8080", --grpc, "0.0.0.0:50051", --advertise, gateway]
    environment:
      <<: *environment
      TMPDIR: /data
      SKILLWAY_CONFIG: /etc/skillway/gateway.yaml
      SKILLWAY_STORE: postgresql://skillway:${POSTGRES_PASSWORD:-}@postgres:5432/skillway
      OPERATOR_KEY: ${OPERATOR_KEY:-}
      APP_KEY: ${APP_KEY:-}
      METRICS_KEY: ${METRICS_KEY:-}
      # For chat, set these in .env.
      SKILLWAY_MODEL_URL: ${SKILLWAY_MODEL_URL:-}
      SKILLWAY_MODEL: ${SKILLWAY_MODEL:-}
      SKILLWAY_MODEL_API: ${SKILLWAY_MODEL_API:-}
      SKILLWAY_MODEL_PARAMS: ${SKILLWAY_MODEL_PARAMS:-}
      SKILLWAY_MODEL_API_KEY: ${SKILLWAY_MODEL_API_KEY:-}
    # Large replies wait in temporary files, which must not count as memory.
    volumes: ["./deploy/compose:/etc/skillway:ro", "spool:/data"]
    networks: [default, store]
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:50051:50051"]
    depends_on:
      consul: {condition: service_healthy}
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - from http.client import HTTPConnection as C; c = C('127.0.0.1:8080'); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)
    stop_grace_period: 130s

  weather-v1:
    <<: *skill
    command: [serve, skillway.skill_services.examples.weather_v1]

  weather-v2:
    <<: *skill
    command: [serve, skillway.skill_services.examples.weather_v2]
    # The version that registers first becomes the stable one.
    depends_on:
      weather-v1: {condition: service_healthy}

  calculator:
    <<: *skill
    command: [serve, skillway.skill_services.examples.calculator]

  mail:
    <<: *skill
    command: [serve, skillway.skill_services.examples.mail]

  meetings:
    <<: *skill
    command: [serve, skillway.skill_services.examples.meetings]

  orders:
    <<: *skill
    command: [serve, skillway.skill_services.examples.orders]

  travel:
    <<: *skill
    command: [serve, skillway.skill_services.examples.travel]

  # Sets get_weather to 90/10 once. A later start leaves your own route alone.
  first-split:
    <<: *skillway
    restart: "no"
    entrypoint: [sh, -c]
    command:
      - |
        test -e /data/first-split && exit
        for attempt in 1 2 3 4 5 6 7 8 9 10; do
          skillway split get_weather 1.0.0=90 2.0.0=10 && exec touch /data/first-split
          sleep 2
        done
        exit 1
    environment:
      SKILLWAY_URL: http://gateway:8080
      SKILLWAY_API_KEY: ${OPERATOR_KEY:-}
    volumes: [examples:/data]
    depends_on:
      gateway: {condition: service_healthy}
      weather-v2: {condition: service_healthy}

networks:
  # The store holds the key that gateways sign with, so no skill can reach it.
  store: {internal: true}

volumes:
  spool:
  consul:
  postgres:
  examples:
