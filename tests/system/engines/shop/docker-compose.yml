# Nothing here knows of Alcove.
services:
  web:
    image: services
    command: busybox httpd -f -p 80 -h /site
    init: true
    ports: ["127.0.0.1:8080:80"]
    volumes: ["./site:/site:ro"]
    depends_on:
      db: {condition: service_healthy}
      cache: {condition: service_healthy}
    healthcheck:
      test: busybox nc localhost 80 </dev/null
      interval: 5s
      start_period: 10m
  db:
    image: services
    user: postgres
    command: postgres -D /var/lib/postgresql/15/main -c config_file=/etc/postgresql/15/main/postgresql.conf
      -c hba_file=/etc/hba.conf -c listen_addresses=* -c ssl=off -c jit=off
    tmpfs: [/run/postgresql]
    stop_signal: SIGINT
    stop_grace_period: 2m
    volumes: ["data:/var/lib/postgresql", "./hba.conf:/etc/hba.conf:ro"]
    healthcheck:
      test: [CMD, pg_isready, -h, localhost]
      interval: 5s
      start_period: 10m
  cache:
    image: services
    command: redis-server --protected-mode no --save ""
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
      start_period: 10m
volumes:
  data:
