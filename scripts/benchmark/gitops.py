"""A Flux repository of many releases, and many upgrades at the gate at once."""
import base64
import gzip
import http.client
import json
import re
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import workload
from rig import HELM, RELEASE, Cost, Rig

SOURCE = {"kind": "GitRepository", "name": "flux-system", "namespace": "flux-system"}
KINDS = {"Kustomization": "kustomize.toolkit.fluxcd.io/v1", "HelmRelease": "helm.toolkit.fluxcd.io/v2"}


def flux_object(kind: str, name: str, namespace: str, spec: workload.Object) -> str:
    metadata = {"name": name, "namespace": namespace}
    return f"---\n{json.dumps({'apiVersion': KINDS[kind], 'kind': kind, 'metadata': metadata, 'spec': spec})}\n"


def repository(rig: Rig, releases: int) -> tuple[Path, list[str]]:
    """Installs releases of `helm create`'s chart, each in a namespace, and writes a repository that upgrades them."""
    top, names = rig.dir / "fleet", [f"fleet-{index}" for index in range(releases)]
    for folder in ("charts", "clusters/prod", "apps/base", "apps/prod"):
        (top / folder).mkdir(parents=True)
    rig.run(HELM[4], "create", top / "charts/app")
    for name in names:
        rig.run(HELM[4], "install", name, top / "charts/app", "-n", name, "--create-namespace", direct=True)
    spec = {"chart": {"spec": {"chart": "./charts/app", "sourceRef": SOURCE}}, "values": {"image": {"tag": "${TAG}"}}}
    apps = {"path": "./apps/prod", "prune": True, "sourceRef": SOURCE, "postBuild": {"substitute": {"TAG": "next"}}}
    (top / "clusters/prod/apps.yaml").write_text(flux_object("Kustomization", "apps", "default", apps))
    (top / "apps/prod/kustomization.yaml").write_text("resources: [../base]\n")
    (top / "apps/base/kustomization.yaml").write_text("resources: [all.yaml]\n")
    (top / "apps/base/all.yaml").write_text("".join(flux_object("HelmRelease", name, name, spec) for name in names))
    return top, names


def bare_renders(rig: Rig, top: Path, names: list[str]) -> Cost:
    listed = rig.dir / "names"
    listed.write_text("\n".join(names))
    return rig.run("xargs", "-P2", "-I{}", HELM[4], "template", "{}", top / "charts/app", "-n", "{}",
                   "--set=image.tag=next", stdin=listed)


def review(namespace: str, count: int) -> bytes:
    record = {"namespace": namespace, "manifest": workload.manifests(count, 1), "apply_method": "ssa"}
    packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(record).encode()))).decode()
    labels = {"owner": "helm", "name": RELEASE, "status": "pending-upgrade", "version": "2"}
    request = {
        "uid": namespace, "operation": "CREATE", "namespace": namespace,
        "userInfo": {"username": "admin", "groups": ["system:masters"]},
        "kind": {"group": "", "version": "v1", "kind": "Secret"},
        "resource": {"group": "", "version": "v1", "resource": "secrets"},
        "object": {"apiVersion": "v1", "kind": "Secret", "metadata": {"labels": labels}, "data": {"release": packed}},
    }
    return json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).encode()


def gate(rig: Rig, runs: int, upgrades: int, count: int) -> tuple[list[float], float]:
    """The slowest answer of each round in seconds, and the gate's peak memory in MB. A pod has no relay to cross."""
    namespaces = [f"gate-{index}" for index in range(upgrades)]
    for namespace in namespaces:
        rig.install(namespace, count)
    bodies = [review(namespace, count) for namespace in namespaces]
    rig.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "tls.key", "-out", "tls.crt",
            "-subj", "/CN=gate", "-addext", "subjectAltName=IP:127.0.0.1")
    context = ssl.create_default_context(cafile=rig.dir / "tls.crt")
    token = "0" * 32
    (rig.dir / "token").write_text(token)
    command = [rig.binary, "gate", "--listen=127.0.0.1:0", "--tls-cert=tls.crt", "--tls-key=tls.key", "--token-file=token"]
    with subprocess.Popen(command, cwd=rig.dir, env={"KUBECONFIG": rig.direct}, stderr=subprocess.PIPE, text=True) as child:
        def ask(body: bytes) -> float:
            start = time.perf_counter()
            connection = http.client.HTTPSConnection(address, context=context, timeout=30)
            connection.request("POST", f"/validate/{token}?timeout=10s", body, {"Content-Type": "application/json"})
            response = json.load(connection.getresponse())["response"]
            if not response["allowed"] or response.get("warnings"):
                raise SystemExit(f"bench: the gate did not pass an upgrade: {response}")
            return time.perf_counter() - start

        try:
            address = child.stderr.readline().split()[-1]
            with ThreadPoolExecutor(upgrades) as pool:
                slowest = [max(pool.map(ask, bodies)) for _ in range(runs)]
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())[1]
        finally:
            child.terminate()
    return slowest, int(peak) * 1024 / 1e6


def fleet_of_applications(rig: Rig, applier: str, count: int) -> tuple[Path, list[Path]]:
    """A committed repository whose applications share `helm create`'s chart, and the file of each one's values."""
    top = rig.dir / f"pull-{applier}"
    (top / "cluster").mkdir(parents=True)
    rig.run(HELM[4], "create", top / "chart")
    appliers, files = [], []
    for name in (f"app-{index}" for index in range(count)):
        file = top / "apps" / name / "app.yaml"
        file.parent.mkdir(parents=True)
        values = {"image": {"tag": "old"}}
        if applier == "flux":
            chart = {"spec": {"chart": "./chart", "sourceRef": SOURCE}}
            file.write_text(flux_object("HelmRelease", name, name, {"chart": chart, "values": values}))
            spec = {"path": f"./apps/{name}", "prune": True, "sourceRef": SOURCE}
            appliers.append(flux_object("Kustomization", name, "flux-system", spec))
        else:
            file.write_text(json.dumps(values))
            source = {"repoURL": "https://git.example.com/fleet", "path": "chart",
                      "helm": {"valueFiles": [f"/apps/{name}/app.yaml"]}}
            spec = {"source": source, "destination": {"name": "in-cluster", "namespace": name}}
            application = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name}}
            appliers.append(f"---\n{json.dumps(application | {'spec': spec})}\n")
        files.append(file)
    (top / "cluster/all.yaml").write_text("".join(appliers))
    for words in (["init", "--quiet"], ["add", "--all"], ["commit", "--quiet", "--message=start"]):
        rig.run("git", "-C", top, "-c", "user.name=bench", "-c", "user.email=bench@example.com", *words)
    return top, files
