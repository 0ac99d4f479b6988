# Start:   BOOTSTRAP_SERVER=kafka-1:9092 docker compose --file deploy/compose.yaml up --detach
# Reload:  docker kill --signal HUP flyball-flyball-1
name: flyball

services:
  flyball:
    build: { context: .., dockerfile: deploy/Containerfile }
    command: [run, --config, /etc/flyball/flyball.toml]
    environment:
      FLYBALL_BOOTSTRAP_SERVER: ${BOOTSTRAP_SERVER:?give it a broker as HOST:PORT}
      FLYBALL_LISTEN: 0.0.0.0:9469
    # The container sees only this one file, so an editor must write it in place for a reload.
    configs:
      - { source: settings, target: /etc/flyball/flyball.toml }
    ports: ["127.0.0.1:9469:9469"]
    restart: unless-stopped
    stop_grace_period: 30s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

configs:
  settings: { file: ../config/minimal.toml }
