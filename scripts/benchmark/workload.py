"""A chart-like release of any size. An object averages 2 kB, and a new version changes every one of them."""
import base64
import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

Object = dict[str, Any]

RBAC = "rbac.authorization.k8s.io"
API_VERSIONS = {"Deployment": "apps/v1", "StatefulSet": "apps/v1", "Job": "batch/v1",
                "Role": f"{RBAC}/v1", "RoleBinding": f"{RBAC}/v1"}
# One subchart, as kinds and components.
MIX = [("Deployment", "api"), ("Service", "api"), ("ConfigMap", "api"), ("Secret", "api"),
       ("StatefulSet", "db"), ("PersistentVolumeClaim", "uploads"), ("Job", "migrate"),
       ("RoleBinding", "api"), ("Role", "api"), ("ServiceAccount", "api"),
       ("Deployment", "web"), ("Service", "web"), ("ConfigMap", "schema"), ("Secret", "tls"),
       ("Deployment", "worker"), ("Service", "db"), ("ConfigMap", "dashboard"),
       ("ServiceAccount", "worker"), ("Deployment", "cache"), ("Service", "cache")]
CLAIM = {"accessModes": ["ReadWriteOnce"], "storageClassName": "standard",
         "resources": {"requests": {"storage": "8Gi"}}}


def noise(seed: str, size: int) -> str:
    """Base64 of bytes that do not compress."""
    return base64.b64encode(hashlib.shake_128(seed.encode()).digest(size)).decode()


def selector(app: str, part: str) -> Object:
    return {"app.kubernetes.io/name": app, "app.kubernetes.io/component": part}


def labels(app: str, part: str, version: int) -> Object:
    return {**selector(app, part), "app.kubernetes.io/version": f"1.{version}.0",
            "app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": f"{app}-1.{version}.0"}


def pod(app: str, part: str, version: int) -> Object:
    env: list[Object] = [{"name": f"APP_OPTION_{i}", "value": f"{app}-{part}.internal:{9000 + i}"} for i in range(10)]
    env.append({"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": f"{app}-api", "key": "key-0"}}})
    probe = {"httpGet": {"path": "/healthz", "port": "http"}, "initialDelaySeconds": 5}
    container = {
        "name": part, "image": f"registry.example/{app}/{part}:1.{version}.0", "env": env,
        "ports": [{"name": "http", "containerPort": 8080}], "livenessProbe": probe, "readinessProbe": probe,
        "resources": {"requests": {"cpu": "0.1", "memory": "128Mi"}, "limits": {"memory": "1024Mi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app", "readOnly": True}]}
    return {"metadata": {"labels": labels(app, part, version)},
            "spec": {"serviceAccountName": f"{app}-api", "securityContext": {"runAsNonRoot": True},
                     "containers": [container], "volumes": [{"name": "config", "configMap": {"name": f"{app}-api"}}]}}


def body(kind: str, app: str, part: str, version: int) -> Object:
    workload = {"replicas": 1, "selector": {"matchLabels": selector(app, part)}, "template": pod(app, part, version)}
    match kind:
        case "Deployment":
            return {"spec": workload}
        case "StatefulSet":
            claims = [{"metadata": {"name": "data"}, "spec": CLAIM}]
            return {"spec": {**workload, "serviceName": f"{app}-db", "volumeClaimTemplates": claims}}
        case "Job":  # Its template is immutable, so a new version leaves that alone.
            template = pod(app, part, 0)
            template["spec"]["restartPolicy"] = "Never"
            return {"spec": {"backoffLimit": 2, "template": template}}
        case "Service":
            return {"spec": {**({"clusterIP": "None"} if part == "db" else {}), "selector": selector(app, part),
                             "ports": [{"name": "http", "port": 80, "targetPort": "http"}]}}
        case "ConfigMap":
            lines = range(300 if part == "dashboard" else 25)
            text = "".join(f"{part}.panel_{i // 10}.limit_{i % 10} = {i % 7}0\n" for i in lines)
            return {**({"immutable": True} if part == "schema" else {}), "data": {"app.conf": text}}
        case "Secret":
            size = 900 if part == "tls" else 24
            return {"type": "Opaque", "data": {f"key-{i}": noise(f"{app}{part}{i}", size) for i in range(3)}}
        case "PersistentVolumeClaim":
            return {"spec": CLAIM}
        case "Role":
            return {"rules": [{"apiGroups": [""], "resources": [resource], "verbs": ["get", "list", "watch"]}
                              for resource in ("pods", "configmaps", "services")]}
        case "RoleBinding":
            return {"roleRef": {"apiGroup": RBAC, "kind": "Role", "name": f"{app}-api"},
                    "subjects": [{"kind": "ServiceAccount", "name": f"{app}-api"}]}
    return {"automountServiceAccountToken": False}


def objects(count: int, version: int) -> Iterator[Object]:
    for index in range(count):
        (kind, part), app = MIX[index % len(MIX)], f"app{index // len(MIX)}"
        yield {"apiVersion": API_VERSIONS.get(kind, "v1"), "kind": kind,
               "metadata": {"name": f"{app}-{part}", "labels": labels(app, part, version)},
               **body(kind, app, part, version)}


def yaml(value: Object | list[Any], pad: str = "") -> Iterator[str]:
    """The lines of a mapping or list in block style, as charts write them."""
    is_map = isinstance(value, dict)
    for key, item in value.items() if is_map else enumerate(value):
        lead = f"{pad}{key}:" if is_map else f"{pad}-"
        if isinstance(item, (dict, list)):
            first, *rest = yaml(item, pad + "  ")
            yield from [lead, first, *rest] if is_map else [f"{lead} {first.lstrip()}", *rest]
        elif isinstance(item, str) and "\n" in item:
            yield from [f"{lead} |", *(f"{pad}  {line}" for line in item.splitlines())]
        else:
            plain = isinstance(item, str) and re.fullmatch(r"[A-Za-z/][\w./-]*", item)
            yield f"{lead} {item if plain else json.dumps(item)}"


def manifests(count: int, version: int) -> str:
    return "".join("\n".join(["---", *yaml(each), ""]) for each in objects(count, version))


def collection(kind: str, namespace: str) -> str:
    """The URL path of a kind's objects."""
    prefix = f"apis/{API_VERSIONS[kind]}" if kind in API_VERSIONS else "api/v1"
    return f"/{prefix}/namespaces/{namespace}/{kind.lower()}s"


def small_object(index: int, data: str) -> str:
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: map-{index}\nimmutable: true\ndata:\n{data}"


def keys(count: int, length: int) -> str:
    return "".join(f"  key{n}: {'x' * length}\n" for n in range(count))


def crowd(count: int, data: str, kind: str | None) -> str:
    """Small objects as a stream, or as the items of a list of this kind."""
    each = (small_object(index, data) for index in range(count))
    if kind is None:
        return "".join(f"---\n{text}" for text in each)
    items = "".join("- " + text[:-1].replace("\n", "\n  ") + "\n" for text in each)
    return f"apiVersion: config.kubernetes.io/v1\nkind: {kind}\nitems:\n{items}"


# How many small objects, their data, their list's kind, and the status that they get. All but the last are just within
# the limits.
CROWDS = {
    "50,000 objects of 12 keys": (50_000, keys(12, 5), None, 0),
    "50,000 objects of 2.6 kB": (50_000, keys(3, 845), None, 0),
    "the same in a ResourceList": (50_000, keys(3, 845), "ResourceList", 0),
    "1,300,000 objects": (1_300_000, keys(1, 5), None, 2),
}
