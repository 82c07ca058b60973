# Needs POSTGRES_PASSWORD and FUZZ_TOKEN, from the environment or a .env file. See docs/service.md.
name: hlofuzz

x-hlofuzz: &hlofuzz
  build: .
  init: true # reaps the sandboxes of a worker that dies
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local } # which rotates
  depends_on:
    db: { condition: service_healthy }
  environment:
    # The driver takes the rest from the PG variables, so the password needs no URL escaping.
    FUZZ_DB: postgresql:///hlofuzz
    PGHOST: db
    PGUSER: hlofuzz
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a password of your own}
    FUZZ_TOKEN: ${FUZZ_TOKEN:?set FUZZ_TOKEN to 16 or more random characters}
    FUZZ_WEBHOOK: ${FUZZ_WEBHOOK:-}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=8)"]
    interval: 30s
    timeout: 10s
    start_period: 60s

services:
  db:
    image: postgres:15
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: hlofuzz
      POSTGRES_PASSWORD: *password
    volumes: ["findings:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, hlofuzz]
      interval: 5s
      retries: 12

  api:
    <<: *hlofuzz
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["${FUZZ_PUBLISH:-127.0.0.1:8000}:8000"]

  daemon:
    <<: *hlofuzz
    command: >-
      daemon --host 0.0.0.0 --port 8000
      ${FUZZ_TARGETS:---target llvm:23 --target llvm --target xla --target iree}

volumes:
  findings:
