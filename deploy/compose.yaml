# docker compose --file deploy/compose.yaml up --build
#
# It runs on the embedded provider. For a real one, set TURNGATE_UPSTREAM and OPENAI_API_KEY.
# The page at http://127.0.0.1:8485 opens once TURNGATE_ADMIN_TOKEN is set: that is its password.
services:
  turngate:
    build: ..
    environment:
      TURNGATE_UPSTREAM: ${TURNGATE_UPSTREAM:-mock}
      TURNGATE_MODE: ${TURNGATE_MODE:-enforce}
      TURNGATE_ADMIN_TOKEN: ${TURNGATE_ADMIN_TOKEN:-}
      TURNGATE_ALLOWED_HOSTS: turngate
    ports:
      - 127.0.0.1:8484:8484
      - 127.0.0.1:8485:8485
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    volumes:
      - records:/data
    stop_grace_period: 35s # The drain takes up to 25 s, and flushing records up to 9.
    restart: unless-stopped

  agent:
    image: python:3.11-slim-bookworm
    command: ["sh", "-c", "pip install --quiet openai && python /agent.py"]
    environment:
      OPENAI_BASE_URL: http://turngate:8484/v1
      OPENAI_API_KEY: ${OPENAI_API_KEY:-unused}
    volumes:
      - ./agent.py:/agent.py:ro
    depends_on:
      turngate:
        condition: service_healthy

volumes:
  records:
