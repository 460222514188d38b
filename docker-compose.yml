# docs/deployment.md says what to put in .env.
name: otofleet

x-environment: &environment
  OTOFLEET_KAFKA: kafka:9092
  OTOFLEET_DATA_DIR: /data
  OTOFLEET_METRICS_HOST: 0.0.0.0
  OTOFLEET_AUDIO_PARTITIONS: ${AUDIO_PARTITIONS:-2}

x-public-environment: &public-environment
  <<: *environment
  OTOFLEET_HOST: 0.0.0.0
  OTOFLEET_TLS_CERTIFICATE: /run/secrets/tls_certificate
  OTOFLEET_TLS_KEY: /run/secrets/tls_key

x-container: &container
  restart: unless-stopped
  networks: [inside]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-service: &service
  <<: *container
  build: .
  user: "10001"
  init: true
  read_only: true
  tmpfs: [/tmp]
  environment: *environment
  depends_on:
    kafka: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://localhost:8710/readyz')"]
    interval: 10s
    timeout: 5s
    start_period: 60s

services:
  ingest:
    <<: *service
    command: [serve, ingest]
    environment: *public-environment
    secrets: [tls_certificate, tls_key]
    networks: [inside, outside]
    ports: ["8701:8701"]
    ulimits:
      nofile: 65536

  encoder:
    <<: *service
    command: [serve, encoder]

  denoiser:
    <<: *service
    command: [serve, denoiser]
    volumes: ["data:/data:ro"]

  classifier:
    <<: *service
    command: [serve, classifier]
    volumes: ["data:/data:ro"]

  recommender:
    <<: *service
    command: [serve, recommender]
    volumes: ["data:/data:ro"]

  trainer:
    <<: *service
    build:
      context: .
      args: {EXTRAS: "postgres,train"}
    command: [serve, trainer]
    volumes: ["data:/data"]

  console:
    <<: *service
    command: [serve, console]
    environment:
      <<: *public-environment
      OTOFLEET_DATABASE_URL: postgresql://otofleet@postgres:5432/otofleet
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    secrets: [tls_certificate, tls_key]
    volumes: ["data:/data"]
    networks: [inside, outside]
    ports: ["8700:8700"]
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}

  kafka:
    <<: *container
    image: apache/kafka:4.0.2
    user: appuser
    environment:
      KAFKA_NODE_ID: 0
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://kafka:9092,CONTROLLER://kafka:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 0@kafka:9093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 4
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # The default would keep audio on disk for five minutes more.
      KAFKA_LOG_RETENTION_CHECK_INTERVAL_MS: 10000
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, nc, -z, kafka, "9092"]
      interval: 5s
      start_period: 60s

  postgres:
    <<: *container
    image: postgres:17.6-bookworm
    user: postgres
    environment:
      POSTGRES_USER: otofleet
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, localhost, -U, otofleet]
      interval: 5s
      start_period: 60s

  prometheus:
    <<: *container
    image: prom/prometheus:v3.5.0
    user: nobody
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://localhost:9090/-/ready"]
      interval: 10s

  grafana:
    <<: *container
    image: grafana/grafana:12.1.1
    user: "472"
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./deploy/grafana/datasources.yml:/etc/grafana/provisioning/datasources/otofleet.yml:ro
      - ./deploy/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/otofleet.yml:ro
      - ./deploy/grafana/otofleet.json:/etc/grafana/dashboards/otofleet.json:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://localhost:3000/api/health"]
      interval: 10s

networks:
  inside: {internal: true}
  outside: {}

secrets:
  tls_certificate:
    file: ${TLS_CERTIFICATE:?set TLS_CERTIFICATE in .env to the certificate chain}
  tls_key:
    file: ${TLS_KEY:?set TLS_KEY in .env to the private key}

volumes:
  data: {}
  kafka: {}
  postgres: {}
  prometheus: {}
  grafana: {}
