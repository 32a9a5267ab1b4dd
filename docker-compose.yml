# docker compose up                                    serves the shipped model
# docker compose run --rm train                        fits lab/cells.csv into lab/models/1.0.0
# MLATTICE_MODELS=/lab/models docker compose up        serves the lab's newest model
services:
  mlattice:
    build:
      context: .
      target: serve
    image: mlattice:2.0.0
    ports:
      - "${BIND_ADDRESS:-127.0.0.1}:${PORT:-8000}:8000"
    environment:
      MLATTICE_MODELS: ${MLATTICE_MODELS:-}
      MLATTICE_API_KEY: ${MLATTICE_API_KEY:-}
      MLATTICE_WORKERS: ${MLATTICE_WORKERS:-}
    volumes:
      - ${LAB_DIR:-./lab}:/lab:ro
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    cpus: ${CPUS:-2}
    stop_grace_period: 70s
    restart: unless-stopped
    logging:  # every request is a line
      driver: local

  train:
    profiles: [train]
    build:
      context: .
      target: train
    image: mlattice-train:2.0.0
    command: [fit, cells.csv, -o, models/1.0.0]
    user: "${LAB_USER:-1000:1000}"  # the owner of the lab folder
    environment:
      MP_API_KEY: ${MP_API_KEY:-}
    volumes:
      - ${LAB_DIR:-./lab}:/lab
    shm_size: 1gb
