# docker compose --file deploy/compose.yaml up --build
#
# This uses the built-in mock provider. For a real one, set TURNGATE_UPSTREAM and OPENAI_API_KEY.
# To open the web page at http://127.0.0.1:8485, set TURNGATE_ADMIN_TOKEN, which is its password.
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
    stop_grace_period: 35s # Up to 25 s for open requests, and 9 s to flush records.
    restart: unless-stopped

  agent:
    image: python:3.15-slim-trixie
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
