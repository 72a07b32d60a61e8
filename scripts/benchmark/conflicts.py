"""Releases in which everything conflicts, in the shapes whose cost could grow with the square of their size."""
import hashlib
import json
from collections.abc import Callable, Iterator
from typing import Any

from workload import Object


def make(api_version: str, kind: str, name: str, **rest: Any) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **rest}


def pod(version: int) -> Object:
    return {"containers": [{"name": "main", "image": "app:1", "args": [f"v{version}"]}]}


def selectors(count: int, version: int) -> Iterator[Object]:
    """Workloads whose selector changes, each with a Service that must follow its pin."""
    for index in range(count):
        labels = {"app" if version else "name": f"app{index}", "release": "load"}
        template = {"metadata": {"labels": labels}, "spec": pod(version)}
        yield make("apps/v1", "Deployment", f"app{index}", spec={"selector": {"matchLabels": labels}, "template": template})
        yield make("v1", "Service", f"app{index}", spec={"selector": labels, "ports": [{"port": 80}]})


def secrets(count: int, version: int) -> Iterator[Object]:
    """Jobs whose template changes, beside as many Secrets whose values must not be shown."""
    for index in range(count):
        values = {key: hashlib.sha256(f"{index}{key}".encode()).hexdigest() for key in "abc"}
        yield make("v1", "Secret", f"keys{index}", stringData=values)
        yield make("batch/v1", "Job", f"job{index}", spec={"template": {"spec": {"restartPolicy": "Never", **pod(version)}}})


def keys(count: int, version: int) -> Iterator[Object]:
    """One immutable ConfigMap, all of whose keys change."""
    yield make("v1", "ConfigMap", "all", immutable=True, data={f"key{index}": str(version) for index in range(count)})


# Each with the size of its smaller run, in tens, which must take long enough to be timed in hundredths of a second.
SHAPES: dict[Callable[[int, int], Iterator[Object]], int] = {selectors: 50, secrets: 50, keys: 500}


def manifests(shape: Callable[[int, int], Iterator[Object]], count: int, version: int) -> str:
    return "".join(f"---\n{json.dumps(each)}\n" for each in shape(count, version))
