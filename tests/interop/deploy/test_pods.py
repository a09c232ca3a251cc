"""The chart's pods as real processes, with the commands, variables, files and probes that ci/full-values.yaml gives.

The tests share one cluster, and the last one stops it.
"""

import json
import re
from types import SimpleNamespace

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.interop.deploy import pipeline
from tests.interop.deploy.node import Node
from tests.interop.deploy.programs import pod_templates, render
from tests.support.waiting import wait_for

ODD_PASSWORD = """-p@ss/w:rd%41 #?&$(HOME) "'\\ é"""
CHANGES = "SELECT * FROM sales.changes ORDER BY id, status, action"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, image, postgres, s3):
    properties = {
        "uri": f"postgresql://icewake@postgres.example.com:{postgres.port}/postgres",
        "s3.endpoint": f"http://storage.example.com:{s3.port}",
    }
    values = {"catalogs": {"lake": {"properties": properties}}, "ray": {"minBytes": "1B"}}
    secrets = {
        "lake": {"access-key-id": s3.user, "secret-access-key": s3.password, "postgres-password": postgres.password},
        "redis": {"password": ODD_PASSWORD},
    }
    hosts = dict.fromkeys(("postgres.example.com", "storage.example.com"), "127.0.0.1")
    node, objects = Node(tmp_path_factory.mktemp("node"), image, hosts, secrets), render("full", values)
    [etl] = [name for name in pod_templates(objects) if "nightly" in name]
    node.apply(objects)
    try:
        redis, head = node.start("icewake-redis"), node.start("ray-head")
        node.wait_until_ready(redis, head)
        names = ["ray-deltas", "icewake-coordinator", "icewake-coordinator", etl, "icewake-flower"]
        ray_worker, first, second, worker, flower = pods = [node.start(name) for name in names]
        node.wait_until_ready(*pods)
        token = pipeline.new_token(first)
        clients = [pipeline.Client(node.url(pod, "http"), token) for pod in (first, second)]
        for pod in (ray_worker, first, second, worker):
            pod.wait_for_ray()
        pipeline.build(clients[0], "sales", "nightly_etl")
        yield SimpleNamespace(
            node=node,
            values=values,
            objects=objects,
            redis=redis,
            coordinators=[first, second],
            worker=worker,
            flower=flower,
            clients=clients,
        )
    finally:
        node.stop()


def test_a_pipeline_runs_through_either_coordinator_and_on_ray(cluster):
    first, second = cluster.clients
    second.sql("UPDATE sales.orders SET status = 'paid'")
    first.wait_for_rows(CHANGES, [[1, "new", "DELETE"], [1, "new", "INSERT"], [1, "paid", "INSERT"]])
    assert second.sql("SELECT id FROM sales.unread")["stats"]["executor"] == "ray"
    for pod in (*cluster.coordinators, cluster.worker):
        lines = [json.loads(line) for line in pod.log.read_text().splitlines() if line.startswith("{")]
        assert lines
        assert [line for line in lines if line["level"].upper() != "INFO"] == []


def test_metrics_are_off_the_public_port_and_have_what_keda_asks_for(cluster):
    [scaled] = [each for (kind, _), each in cluster.objects.items() if kind == "ScaledObject"]
    query = scaled["spec"]["triggers"][0]["metadata"]["query"]
    name, service, warehouse = re.fullmatch(
        r'sum\((\w+){namespace="\w+",service="(.+)",warehouse="(.+)"}\)', query
    ).groups()
    assert cluster.objects["Service", service]["spec"]["selector"]["app.kubernetes.io/component"] == "coordinator"

    def warehouses():
        pages = [requests.get(cluster.node.url(pod, "metrics") + "/metrics").text for pod in cluster.coordinators]
        families = [family for page in pages for family in text_string_to_metric_families(page)]
        return {sample.labels["warehouse"] for family in families if family.name == name for sample in family.samples}

    wait_for(lambda: warehouse in warehouses(), f"{name} for {warehouse}", pause=0.3)
    assert "icewake_" in requests.get(cluster.node.url(cluster.worker, "metrics") + "/metrics").text
    assert requests.get(cluster.node.url(cluster.coordinators[0], "http") + "/metrics").status_code == 404


def test_flower_demands_its_generated_password(cluster):
    url = cluster.node.url(cluster.flower, "http") + "/workers?json=1"
    assert requests.get(url).status_code == 401
    login = ("admin", cluster.node.secret("icewake-generated", "flower-password"))
    wait_for(lambda: requests.get(url, auth=login).json()["data"], "Flower to see the worker", pause=0.3)


def test_pods_drain_and_a_backup_is_restored_in_maintenance(cluster):
    node = cluster.node
    backup = cluster.coordinators[0].execute("icewake", "state", "export", "-")
    assert backup.returncode == 0, backup.stderr
    cluster.clients[0].sql("DROP STREAM sales.unread")
    for pod in (*cluster.coordinators, cluster.worker):
        pod.processes("icewake")[0].terminate()
    for pod in (*cluster.coordinators, cluster.worker):
        assert pod.process.wait(60) == 0
        assert "SIGTERM received" not in pod.log.read_text()  # by Ray's crash handler, which cuts a drain short

    cluster.redis.kill()
    node.apply(render("full", cluster.values | {"maintenance": True, "ray": {"mode": "none"}}))
    node.wait_until_ready(node.start("icewake-redis"))
    pod = node.start("icewake-maintenance")

    def streams():
        done = pod.execute("icewake", "sql", "--format", "jsonl", "-q", "SHOW STREAMS IN SCHEMA sales")
        assert done.returncode == 0, done.stderr
        return {json.loads(line)["name"].lower() for line in done.stdout.splitlines()}

    assert streams() == {"order_changes"}  # Redis was killed outright
    restored = pod.execute("icewake", "state", "import", "--force", "-", stdin=backup.stdout)
    assert restored.returncode == 0, restored.stderr
    assert streams() == {"order_changes", "unread"}
