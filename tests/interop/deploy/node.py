"""Does with rendered objects what a kubelet, the cluster's DNS and KubeRay would."""

import base64
import itertools
import re
import socket
from contextlib import suppress

import requests

from icewake.cli.processes import free_port
from tests.interop.deploy.containers import Container, Pod, loopback_address
from tests.interop.deploy.programs import pod_templates
from tests.support.waiting import wait_for


class Node:
    def __init__(self, folder, image, hosts, secrets):
        """`hosts` and `secrets` are those that the user brings."""
        self._folder, self._image, self._numbers = folder, image, itertools.count()
        self._hosts, self._secrets, self._files = {"localhost": "127.0.0.1"} | hosts, secrets, {}
        self._ray_ports, self._addresses, self._specs, self.pods = {}, {}, {}, []

    def apply(self, objects):
        self._templates = pod_templates(objects)
        for (kind, name), each in objects.items():
            if kind == "Secret":
                self._secrets[name] = {key: base64.b64decode(text).decode() for key, text in each["data"].items()}
            elif kind == "ConfigMap":
                self._files[name] = each["data"]
            elif kind == "Service":
                self._hosts.setdefault(name, loopback_address())
            elif kind == "RayCluster":
                self._apply_ray(name, each["spec"])
        self._services = {name: each["spec"] for (kind, name), each in objects.items() if kind == "Service"}

    def _apply_ray(self, name, spec):
        """On loopback Ray binds 127.0.0.1 alone, so its ports are moved."""
        head = spec["headGroupSpec"]
        for group in (head, *spec["workerGroupSpecs"]):
            container = group["template"]["spec"]["containers"][0]
            stated = container["ports"][0]["containerPort"]
            port = self._ray_ports.setdefault(stated, free_port())
            flags = [
                f"--{key}={port if value == str(stated) else value}" for key, value in group["rayStartParams"].items()
            ]
            if group is head:
                self._ray_head = (f"{name}-head-svc:{stated}", f"127.0.0.1:{port}")
                flags += ["--head"]
            else:
                flags += [f"--address={self._ray_head[1]}", "--num-cpus=1"]
            steps = [*container.pop("args", []), " ".join(["ray start --block", *flags])]
            # On a busy machine a node may time out as it starts. A kubelet would start it again.
            container["command"] = ["bash", "-c", f"until {' && '.join(steps)}; do sleep 1; done"]

    def secret(self, name, key):
        return self._secrets[name][key]

    def start(self, name):
        """The first pod that a Service selects gets that Service's address."""
        template, folder = self._templates[name], self._folder / f"{name}-{next(self._numbers)}"
        spec, labels = template["spec"], template["metadata"]["labels"]
        folder.mkdir()
        taken = {address for pod, address in self._addresses.items() if pod.process.poll() is None}
        served = [self._hosts[it] for it, each in self._services.items() if each["selector"].items() <= labels.items()]
        address = served[0] if served and served[0] not in taken else loopback_address()
        hosts = self._hosts | {socket.gethostname(): "127.0.0.1"}
        (folder / "hosts").write_text("".join(f"{ip} {host}\n" for host, ip in hosts.items()))
        volumes = {each["name"]: self._volume(each, folder, address) for each in spec["volumes"]}
        containers = [
            self._container(each, volumes, address) for each in spec.get("initContainers", []) + spec["containers"]
        ]
        pod = Pod(self._image, folder / "hosts", folder / "log", containers, spec.get("shareProcessNamespace", False))
        self._addresses[pod], self._specs[pod] = address, spec["containers"][0]
        self.pods.append(pod)
        return pod

    def _volume(self, volume, folder, address):
        claim = volume.get("persistentVolumeClaim")
        path = self._folder / claim["claimName"] if claim else folder / volume["name"]
        path.mkdir(exist_ok=True)
        if source := volume.get("secret"):
            data = self._secrets[source["secretName"]]
            for item in source.get("items") or [{"key": key, "path": key} for key in data]:
                (path / item["path"]).write_text(data[item["key"]])
        if source := volume.get("configMap"):
            for key, text in self._files[source["name"]].items():
                (path / key).write_text(re.sub(r"(?m)^bind .*", f"bind {address}", text))
        return path

    def _container(self, container, volumes, address):
        variables = {}

        def expand(text):
            text = text.replace("0.0.0.0", address)
            text = text.replace(*self._ray_head) if self._ray_ports else text
            return re.sub(r"\$\((\w+)\)", lambda found: variables.get(found[1], found[0]), text)

        for each in container["env"]:
            given = each.get("valueFrom")
            variables[each["name"]] = self.secret(**given["secretKeyRef"]) if given else expand(each["value"])
        mounts = {
            each["mountPath"]: (volumes[each["name"]], each.get("readOnly")) for each in container["volumeMounts"]
        }
        return Container([expand(word) for word in container["command"] + container.get("args", [])], variables, mounts)

    def url(self, pod, port):
        [number] = [each["containerPort"] for each in self._specs[pod]["ports"] if each["name"] == port]
        return f"http://{self._addresses[pod]}:{number}"

    def passes(self, pod, probe):
        pod.check()
        probe = self._specs[pod][probe]
        if "exec" in probe:
            words = [
                word.replace("redis-cli", f"redis-cli -h {self._addresses[pod]}") for word in probe["exec"]["command"]
            ]
            return pod.execute(*words).returncode == 0
        with suppress(OSError):
            if get := probe.get("httpGet"):
                return requests.get(self.url(pod, get["port"]) + get["path"], timeout=30).ok
            port = probe["tcpSocket"]["port"]
            if port in self._ray_ports:
                socket.create_connection(("127.0.0.1", self._ray_ports[port])).close()
            else:
                host, _, number = self.url(pod, port).removeprefix("http://").partition(":")
                socket.create_connection((host, number)).close()
            return True
        return False

    def wait_until_ready(self, *pods):
        for pod in pods:
            wait_for(lambda pod=pod: self.passes(pod, "readinessProbe"), f"{pod.log} to be ready", 180, 0.2)
            assert all(
                self.passes(pod, probe) for probe in ("startupProbe", "livenessProbe") if probe in self._specs[pod]
            )

    def stop(self):
        for pod in reversed(self.pods):
            pod.kill()
            print(pod.log, pod.log.read_text()[-4000:], sep="\n")
