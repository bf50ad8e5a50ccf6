import json
import shutil
import subprocess
import sys

from tests.release.containers import CACHE, ROOT, Buildah, Docker, conda_forge, has_docker, output
from tests.support.bodies import BAD, GOOD

# 127.0.0.2 is loopback too, and only a listener on 0.0.0.0 answers there.
REQUEST = """
import http.client, sys
connection = http.client.HTTPConnection("127.0.0.2", int(sys.argv[1]), timeout=20)
connection.request("POST" if sys.argv[3:] else "GET", *sys.argv[2:])
reply = connection.getresponse()
print(reply.status, reply.getheader("x-turngate-rule"))
"""
STATE = "import os; print(os.getuid(), bool(os.statvfs('/').f_flag & os.ST_RDONLY))"


def test_the_image(tmp_path):
    container = (Docker if has_docker() else Buildah)(tmp_path)
    assert container.config["User"] == "10001:10001"
    with container.running() as process:

        def request(*arguments):
            return container.inside("python", "-c", REQUEST, *arguments)

        assert json.loads(process.stdout.readline())["event"] == "started"
        assert container.inside("python", "-c", STATE) == "10001 True"
        container.inside(*container.config["Healthcheck"]["Test"][1:])
        assert request("8484", "/v1/chat/completions", json.dumps(GOOD)) == "200 None"
        assert request("8484", "/v1/chat/completions", json.dumps(BAD)) == "400 interrupted_tool_group"
        assert (request("8485", "/metrics"), request("8485", "/")) == ("200 None", "403 None")
        assert json.loads(process.stdout.readline())["rule"] == "interrupted_tool_group"
        assert "interrupted_tool_group" in container.inside("turngate", "logs")
        container.terminate()
        assert process.wait(30) == 0
    shutil.rmtree(tmp_path)  # The layers are plain copies, of some gigabytes.


def test_the_compose_file():
    program = shutil.which("docker-compose") or CACHE / "compose/bin/docker-compose"
    if not shutil.which(program):
        conda_forge(CACHE / "compose", "docker-compose")
    services = json.loads(output(program, "--file", ROOT / "deploy/compose.yaml", "config", "--format", "json"))[
        "services"
    ]
    assert {port["host_ip"] for port in services["turngate"]["ports"]} == {"127.0.0.1"}
    assert services["agent"]["depends_on"]["turngate"]["condition"] == "service_healthy"


def test_the_manifests_fit_the_kubernetes_schema(tmp_path):
    output(sys.executable, "-m", "venv", tmp_path)
    output(tmp_path / "bin/pip", "install", "kubernetes-validate")
    manifests = sorted((ROOT / "deploy/kubernetes").glob("*.yaml"))
    said = output(tmp_path / "bin/kubernetes-validate", "--strict", *manifests, stderr=subprocess.STDOUT)
    assert said.count("passed for resource") == 3
