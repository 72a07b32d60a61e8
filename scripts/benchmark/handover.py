"""Deployments that all get a new selector, on a control plane that has its controllers."""
import contextlib
import json
import re
import time
from pathlib import Path
from typing import NamedTuple

from rig import Rig


class Handover(NamedTuple):
    requests: int
    processor_seconds: float
    # The longest time from the deletion of a Deployment to the creation of its successor.
    longest_gap: float


def manifests(count: int, app: str) -> str:
    objects = []
    for name in (f"web{index}" for index in range(count)):
        labels = {"name": name, "app": app}
        pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "example/web:1"}]}}
        objects.append({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
                        "spec": {"clusterIP": "None", "selector": labels, "ports": [{"port": 80}]}})
        objects.append({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
                        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": pod}})
    return "".join(f"---\n{json.dumps(each)}\n" for each in objects)


def await_pods(rig: Rig, namespace: str, count: int) -> None:
    listed = rig.dir / "pods"
    for _ in range(300):
        rig.run("kubectl", "get", "pods", "-n", namespace, "-o", "name", stdout=listed, direct=True)
        if len(listed.read_text().split()) == count:
            return
        time.sleep(1)
    raise SystemExit("bench: the pods were not created")


def measure(binary: Path, count: int) -> Handover:
    with contextlib.ExitStack() as stack:
        rig = Rig(stack, binary, 0, controllers=True)
        stream, log = rig.dir / "manifests.yaml", rig.dir / "log"
        stream.write_text(manifests(count, "old"))
        rig.run("kubectl", "apply", "-f", stream, direct=True)
        await_pods(rig, "default", 2 * count)
        stream.write_text(manifests(count, "new"))
        # Each line of the log gets the time at which it was written.
        stamp = 'while IFS= read -r line; do echo "$EPOCHREALTIME $line"; done'
        command = f'set -o pipefail; command time -o cost -f "%U %S" "$0" "$@" 2>&1 | {stamp}'
        rig.run("bash", "-c", command, binary, "recreate", "--on-change", "recreate", "--yes", "--verbose", stream,
                stdout=log, direct=True)
        text = log.read_text()
        times = {verb: {name: float(at) for at, name in re.findall(rf"^(\S+) {verb} Deployment default/(\w+)", text, re.M)}
                 for verb in ("deleted", "created")}
        return Handover(len(re.findall(r" (?:GET|POST|PATCH|PUT|DELETE) /", text)),
                        sum(map(float, (rig.dir / "cost").read_text().split())),
                        max(times["created"][name] - at for name, at in times["deleted"].items()))
