"""The Compose stack and the Dockerfile, as far as they can be checked with no container engine."""

import json
import re
import shutil
import socket
import subprocess
import tomllib

import pytest
import requests
import yaml

from icewake.cli.processes import free_port
from tests.interop.deploy import pipeline
from tests.interop.deploy.containers import Container, Pod, dockerfile, loopback_address
from tests.interop.deploy.programs import ROOT, program
from tests.support.waiting import wait_for

DEPLOY = ROOT / "deploy"


def compose_config(folder, passwords, **variables):
    command = [program("docker-compose"), "--file", DEPLOY / "compose.yaml", "--env-file", passwords]
    environment = {"HOME": str(folder)} | variables
    return subprocess.run([*command, "config", "--format", "json"], env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def passwords(tmp_path_factory):
    folder = tmp_path_factory.mktemp("passwords")
    subprocess.run([shutil.copy(DEPLOY / "make-passwords", folder)], check=True)
    return folder / ".env"


@pytest.fixture(scope="module")
def services(passwords, postgres, s3):
    done = compose_config(
        passwords.parent, passwords, POSTGRES_PASSWORD=postgres.password, STORAGE_PASSWORD=s3.password
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))["services"]


def test_the_stack_has_no_password_until_they_are_made_and_then_keeps_them(tmp_path, passwords):
    (tmp_path / "none").touch()
    assert "run deploy/make-passwords" in compose_config(tmp_path, tmp_path / "none").stderr
    before = passwords.read_text()
    subprocess.run([passwords.with_name("make-passwords")], check=True)
    assert passwords.read_text() == before
    assert passwords.stat().st_mode & 0o077 == 0


def test_it_publishes_only_on_loopback_and_mounts_what_exists(services):
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    binds = [it["source"] for each in services.values() for it in each.get("volumes", []) if it["type"] == "bind"]
    assert binds
    assert [source for source in binds if not (DEPLOY / source).exists()] == []


def test_prometheus_scrapes_the_ports_that_serve_metrics(services):
    coordinator, worker = yaml.safe_load((DEPLOY / "compose/prometheus.yml").read_text())["scrape_configs"]
    [found] = worker["dns_sd_configs"]
    for name, port in (coordinator["static_configs"][0]["targets"][0].split(":"), (*found["names"], found["port"])):
        assert f"--metrics-port={port}" in services[name]["command"]


def test_a_pipeline_runs_through_the_services(tmp_path, image, services, postgres, s3):
    """PostgreSQL and the S3 server are the tests' own."""
    addresses = {name: loopback_address() for name in services} | dict.fromkeys(
        ("localhost", socket.gethostname()), "127.0.0.1"
    )
    hosts, ray_port, pods = tmp_path / "hosts", free_port(), []
    hosts.write_text("".join(f"{address} {name}\n" for name, address in addresses.items()))
    redis_config = (DEPLOY / "compose/redis.conf").read_text()
    (tmp_path / "redis.conf").write_text(re.sub(r"(?m)^bind .*", f"bind {addresses['redis']}", redis_config))

    def mapped(name, text):
        moves = {
            "0.0.0.0": addresses[name],
            "127.0.0.1:8481": f"{addresses[name]}:8481",
            "redis-cli": f"redis-cli -h {addresses[name]}",
            "ray:6379": f"127.0.0.1:{ray_port}",
            "--port=6379": f"--port={ray_port}",
            "postgres:5432": f"127.0.0.1:{postgres.port}",
            "storage:8333": f"127.0.0.1:{s3.port}",
        }
        return re.sub("|".join(map(re.escape, moves)), lambda found: moves[found[0]], text)

    def start(name, **mounts):
        service = services[name]
        for path in ("/tmp", "/home/icewake", "/data"):
            mounts[path] = (tmp_path / name / path[1:], False)
            mounts[path][0].mkdir(parents=True)
        command = [mapped(name, word) for word in (service.get("entrypoint") or []) + service["command"]]
        variables = {key: mapped(name, value) for key, value in service["environment"].items()}
        container = Container(command, variables | {"ICEWAKE_RAY_MIN_BYTES": "1B"}, mounts)
        pods.append(Pod(image, hosts, tmp_path / f"{name}.log", [container]))
        return pods[-1]

    def wait_until_healthy(name, pod):
        form, *words = (mapped(name, word) for word in services[name]["healthcheck"]["test"])
        words = ["sh", "-c", *words] if form == "CMD-SHELL" else words
        wait_for(lambda: pod.check() or pod.execute(*words).returncode == 0, f"{name} to be healthy", pause=0.5)

    try:
        ray, bucket = start("ray"), start("bucket")
        wait_until_healthy("redis", start("redis", **{"/etc/redis/redis.conf": (tmp_path / "redis.conf", True)}))
        assert bucket.process.wait(60) == 0
        coordinator, worker, _ = start("coordinator"), start("worker"), start("flower")
        wait_until_healthy("coordinator", coordinator)
        wait_until_healthy("worker", worker)
        client = pipeline.Client(f"http://{addresses['coordinator']}:8480", pipeline.new_token(coordinator))
        for pod in (ray, coordinator, worker):
            pod.wait_for_ray()
        pipeline.build(client, "shop", "etl")
        assert client.sql("SELECT id FROM shop.unread")["stats"]["executor"] == "ray"
        assert requests.get(f"http://{addresses['flower']}:5555/").status_code == 401
    finally:
        for pod in pods:
            pod.kill()
            print(pod.log, pod.log.read_text()[-4000:], sep="\n")


def test_the_image_copies_only_what_its_build_is_given():
    allowed = {line[1:] for line in (DEPLOY / "Dockerfile.dockerignore").read_text().splitlines() if line[0] == "!"}
    copies = [words[1:-1] for words in dockerfile() if words[0] == "COPY" and not words[1].startswith("--from")]
    assert {source for sources in copies for source in sources} == allowed
    assert all((ROOT / source).exists() for source in allowed)
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"][
        "packages"
    ]
    assert {package.partition("/")[0] for package in packages} <= allowed


def test_the_image_has_the_versions_that_are_tested():
    def pins(path):
        return set(re.findall(r"(?m)^[a-z]\S+", (ROOT / path).read_text()))

    assert pins("requirements.lock") < pins("deploy/requirements.lock") < pins("requirements-dev.lock"), "run make lock"
