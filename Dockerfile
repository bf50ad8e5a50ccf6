# Any image with Python 3.11 or later, as python3, and its venv module.
ARG BASE_IMAGE=python:3.15-slim-trixie

FROM ${BASE_IMAGE} AS build
# Set it to 1 to build from the wheels in deploy/wheels alone.
ARG PIP_NO_INDEX=0
ENV PIP_FIND_LINKS=/source/deploy/wheels PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY deploy deploy
RUN python3 -m venv /opt/builder \
 && /opt/builder/bin/pip install --requirement deploy/build-requirements.txt \
 && python3 -m venv --without-pip /opt/turngate \
 && /opt/builder/bin/pip --python /opt/turngate/bin/python install --no-deps --requirement deploy/requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN /opt/builder/bin/python -m hatchling build --target wheel \
 && /opt/builder/bin/pip --python /opt/turngate/bin/python install --no-deps dist/turngate-*.whl \
 && /opt/builder/bin/pip --python /opt/turngate/bin/python check

FROM ${BASE_IMAGE}
COPY --from=build /opt/turngate /opt/turngate
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data turngate \
 && install --directory --owner 10001 --group 0 --mode 0770 /data
# /data is the only place that is written to: the store, and SQLite's scratch files.
ENV PATH=/opt/turngate/bin:/usr/local/bin:/usr/bin:/bin \
    TURNGATE_HOST=0.0.0.0 \
    TURNGATE_ADMIN_HOST=0.0.0.0 \
    XDG_STATE_HOME=/data \
    TMPDIR=/data
USER 10001:10001
VOLUME /data
EXPOSE 8484 8485
HEALTHCHECK --interval=10s --timeout=3s --start-period=5s CMD ["python", "-S", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('TURNGATE_PORT') or 8484), 2); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
# No shell stands in between, so SIGTERM reaches the server.
ENTRYPOINT ["turngate"]
CMD ["serve"]
