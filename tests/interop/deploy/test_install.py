"""Installing and upgrading the chart, against a real API server that enforces the restricted Pod Security level."""

import json
import re
import shutil

import pytest

from tests.interop.deploy.api_server import api_server
from tests.interop.deploy.programs import CHART, VALUES, helm, objects_in, pod_templates


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server


@pytest.fixture(scope="module")
def next_chart(tmp_path_factory):
    """A later release of the chart."""
    later = shutil.copytree(CHART, tmp_path_factory.mktemp("next") / "icewake")
    (later / "Chart.yaml").write_text(
        re.sub(r"(?m)^(version|appVersion): .*", r"\1: 99.0.0", (CHART / "Chart.yaml").read_text())
    )
    return later


class Release:
    def __init__(self, cluster, chart_values, name="icewake"):
        self.cluster, self.chart_values, self.name = cluster, chart_values, name
        self.namespace = cluster.restricted_namespace()

    def apply(self, values=None, chart=CHART):
        arguments = ["upgrade", "--install", self.name, chart, "--namespace", self.namespace, "--output", "json"]
        output = helm(*arguments, values=values, kubeconfig=self.cluster.kubeconfig, chart_values=self.chart_values)
        return objects_in(json.loads(output)["manifest"])

    def path(self, plural, name, api="api/v1"):
        return f"/{api}/namespaces/{self.namespace}/{plural}/{name}"

    def passwords(self):
        return self.cluster.ask("GET", self.path("secrets", "icewake-generated")).json().get("data")

    def refused_pods(self, objects):
        replies = {name: self.cluster.try_pod(self.namespace, each) for name, each in pod_templates(objects).items()}
        assert replies
        return {name: reply.json()["message"] for name, reply in replies.items() if not reply.ok}


@pytest.mark.parametrize("chart_values", VALUES)
def test_each_set_of_values_installs_and_upgrades(cluster, next_chart, chart_values):
    release = Release(cluster, chart_values)
    assert release.refused_pods(release.apply()) == {}
    passwords = release.passwords()
    assert bool(passwords) == (chart_values != "external")

    changes = {"pods": {"labels": {"cost": "lake"}}, "redis": {"image": "redis:9"}, "settings": {"leaseSeconds": 45}}
    assert release.refused_pods(release.apply(changes, next_chart)) == {}
    assert release.passwords() == passwords
    coordinator = cluster("GET", release.path("deployments", "icewake-coordinator", "apis/apps/v1"))
    variables = coordinator["spec"]["template"]["spec"]["containers"][0]["env"]
    assert {"name": "ICEWAKE_LEASE_SECONDS", "value": "45"} in variables


def test_the_namespace_would_refuse_a_pod_that_is_not_restricted(cluster):
    release = Release(cluster, "minimal")
    refused = release.refused_pods(release.apply({"pods": {"securityContext": {"runAsUser": 0}}}))
    assert len(refused) == 3
    assert all('violates PodSecurity "restricted' in message for message in refused.values())


def test_maintenance_leaves_one_pod_beside_redis(cluster):
    release = Release(cluster, "minimal")
    release.apply()
    assert release.refused_pods(release.apply({"maintenance": True})) == {}
    deployments = cluster("GET", release.path("deployments", "", "apis/apps/v1"))["items"]
    assert [each["metadata"]["name"] for each in deployments] == ["icewake-maintenance"]


def test_redis_keeps_its_password_and_its_volume_which_can_grow(cluster):
    growing = {"metadata": {"name": "growing"}, "provisioner": "example.com/disk", "allowVolumeExpansion": True}
    cluster("POST", "/apis/storage.k8s.io/v1/storageclasses", growing)
    release = Release(cluster, "minimal")
    release.apply({"redis": {"storage": {"className": "growing"}}})
    claim, before = release.path("persistentvolumeclaims", "icewake-redis"), release.passwords()
    cluster("PUT", f"{claim}/status", cluster("GET", claim) | {"status": {"phase": "Bound"}})

    release.apply({"redis": {"storage": {"className": "growing", "size": "20Gi"}}, "flower": {"enabled": True}})
    assert release.passwords().keys() == {"redis-password", "flower-password"}
    assert release.passwords()["redis-password"] == before["redis-password"]

    helm("uninstall", "icewake", "--namespace", release.namespace, kubeconfig=cluster.kubeconfig, chart_values=None)
    kept = cluster("GET", claim)
    assert (kept["spec"]["resources"]["requests"]["storage"], kept["metadata"].get("deletionTimestamp")) == (
        "20Gi",
        None,
    )


def test_long_and_odd_names_make_valid_objects(cluster):
    names = ["a_b", "a-b", "_", "007", "no", "x" * 63, "x" * 62 + "-"]
    scaled = {"autoscaling": {"enabled": True}}
    release = Release(cluster, "full", "2026.analytics-" + "platform" * 4 + "-north")
    objects = release.apply({"warehouses": dict.fromkeys(names, scaled)})
    assert release.refused_pods(objects) == {}
    longest = {"StatefulSet": 52, "RayCluster": 53}  # their controllers add to the name, in a label or a Service
    assert [name for kind, name in objects if len(name) > longest.get(kind, 63)] == []
    arguments = [each["spec"]["containers"][0].get("args", [""])[0] for each in pod_templates(objects).values()]
    assert {f"--warehouse={name}" for name in names} <= set(arguments)
