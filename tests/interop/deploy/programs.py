"""The programs that scripts/ensure-kubernetes installs, and Helm."""

import json
import os
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[3]
CHART = ROOT / "helm"
VALUES = {path.name.removesuffix("-values.yaml"): path for path in sorted(CHART.glob("ci/*-values.yaml"))}


def program(name):
    path = (ROOT / ".tools/kubernetes/bin" / name).resolve()
    assert path.exists(), f"{name} is not installed: run scripts/ensure-kubernetes"
    return str(path)


class RefusedError(Exception):
    pass


def helm(*arguments, values=None, kubeconfig=os.devnull, chart_values="minimal"):
    """`values` go on top of a set from ci/. It never sees a cluster of the user's."""
    files = ["--values", VALUES[chart_values], "--values", "-"] if chart_values else []
    done = subprocess.run(
        [program("helm"), *arguments, *files],
        input=json.dumps(values or {}),
        env={"KUBECONFIG": str(kubeconfig), "HOME": str(Path(kubeconfig).parent)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RefusedError(done.stderr + done.stdout)
    return done.stdout


def objects_in(manifest):
    """By kind and name."""
    found = [each for each in yaml.load_all(manifest, yaml.CSafeLoader) if each]
    objects = {(each["kind"], each["metadata"]["name"]): each for each in found}
    assert len(objects) == len(found), "two objects have one name"
    return objects


def render(chart_values="minimal", values=None, release="icewake", chart=CHART):
    return objects_in(helm("template", release, chart, values=values, chart_values=chart_values))


def pod_templates(objects):
    """By the name of what makes the pods. Ray's are `ray-head`, and `ray-` with their group's name."""
    templates = {}
    for (kind, name), each in objects.items():
        if kind in ("Deployment", "StatefulSet"):
            templates[name] = each["spec"]["template"]
        elif kind == "RayCluster":
            for group in (each["spec"]["headGroupSpec"], *each["spec"]["workerGroupSpecs"]):
                templates[f"ray-{group.get('groupName', 'head')}"] = group["template"]
    return templates
