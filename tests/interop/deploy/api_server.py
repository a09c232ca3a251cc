"""A real Kubernetes API server on loopback. It validates, defaults and admits; with no controllers, nothing runs."""

import json
import secrets
import subprocess
from contextlib import contextmanager
from pathlib import Path

import requests
import yaml

from icewake.cli.processes import free_port
from tests.interop.deploy.programs import program
from tests.interop.peers.servers import running
from tests.support.waiting import wait_for


class Kubernetes:
    def __init__(self, url, token, folder):
        self.url, self.kubeconfig = url, folder / "kubeconfig"
        self._options = {"headers": {"Authorization": f"Bearer {token}"}, "verify": str(folder / "tls.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": "tls.crt"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))

    def ask(self, method, path, body=None):
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.url + path, json=body, timeout=30, **self._options)

    def __call__(self, method, path, body=None):
        reply = self.ask(method, path, body)
        assert reply.ok, reply.text
        return reply.json()

    def restricted_namespace(self):
        name, labels = f"test-{secrets.token_hex(4)}", {"pod-security.kubernetes.io/enforce": "restricted"}
        self("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        return name

    def try_pod(self, namespace, template):
        """Pod Security judges pods, and lets any Deployment in. So the pod that a controller would make is offered."""
        pod = {"metadata": template["metadata"] | {"name": "trial"}, "spec": template["spec"]}
        return self.ask("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All&fieldValidation=Strict", pod)

    def define_operators_kinds(self):
        for name, schema in yaml.safe_load(Path(__file__).with_name("operators.yaml").read_text()).items():
            group, version, kind = name.split("/")
            plural = f"{kind.lower()}s"
            whole = {"type": "object", "required": ["spec"], "properties": {"spec": schema}}
            spec = {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": whole}}],
            }
            definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
            self("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
            wait_for(lambda path=f"/apis/{group}/{version}/{plural}": self.ask("GET", path).ok, f"the kind {kind}")


@contextmanager
def api_server(folder):
    port, token, key, certificate = free_port(), secrets.token_hex(16), folder / "tls.key", folder / "tls.crt"
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens").write_text(f"{token},test,test,system:masters\n")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": clients,
        "advertise-client-urls": clients,
        "listen-peer-urls": peers,
        "initial-advertise-peer-urls": peers,
        "initial-cluster": f"default={peers}",
        "heartbeat-interval": 10,
        "election-timeout": 100,
        "unsafe-no-fsync": "true",
    }
    server = {
        "etcd-servers": clients,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.0.0.0/24",
        "tls-cert-file": certificate,
        "tls-private-key-file": key,
        "token-auth-file": folder / "tokens",
        "service-account-issuer": "test",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "watch-cache": "false",
    }

    def command(name, flags):
        return [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]

    cluster = Kubernetes(f"https://127.0.0.1:{port}", token, folder)
    with (
        running("etcd", command("etcd", etcd), folder / "etcd.log", lambda: True),
        running(
            "API server", command("kube-apiserver", server), folder / "log", lambda: cluster.ask("GET", "/readyz").ok
        ),
    ):
        cluster.define_operators_kinds()
        yield cluster
