"""A private control plane, the relay in front of it, and commands timed against them."""
import contextlib
import http.client
import json
import os
import re
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import workload

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("HOLDFAST_TOOLS", ROOT / ".tools")).resolve()
HELM = {3: TOOLS / "helm3/bin/helm", 4: TOOLS / "kube/bin/helm"}
RELEASE = "load"

Word = str | Path


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    processor_seconds: float


def medians(runs: int, commands: dict[str, Callable[[], Cost]]) -> dict[str, Cost]:
    """Runs the commands in turns, so that a slow spell of the machine falls on all of them."""
    rounds = [{name: command() for name, command in commands.items()} for _ in range(runs)]
    return {name: Cost(*map(statistics.median, zip(*(costs[name] for costs in rounds)))) for name in commands}


@contextlib.contextmanager
def server(*command: Word, **variables: str) -> Iterator[str]:
    """Runs a program that ends when its stdin closes, and gives the line that it prints once it is ready."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          env={**os.environ, **variables}) as child:
        yield child.stdout.readline().strip() or sys.exit(f"bench: {command[0]} did not start")


class Rig:
    def __init__(self, stack: contextlib.ExitStack, binary: Path, round_trip: float, controllers: bool = False) -> None:
        self.dir = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="holdfast-bench-")))
        self.binary = binary
        # Controllers would spend the cores on the release's ReplicaSets and pods.
        cluster = server(ROOT / "scripts/cluster", "run", self.dir / "cluster", CONTROLLERS=str(int(controllers)))
        self.direct = Path(stack.enter_context(cluster))
        config = self.direct.read_text()
        self.port, self.authority, self.token = re.search(
            r':(\d+)", certificate-authority: "(.*?)".*token: "(.*?)"', config, re.DOTALL).groups()
        relay = server(sys.executable, Path(__file__).with_name("relay.py"), self.port, str(round_trip))
        self.relay_port = stack.enter_context(relay)
        self.relayed = self.dir / "kubeconfig"
        self.relayed.touch(0o600)
        self.relayed.write_text(config.replace(f':{self.port}"', f':{self.relay_port}"'))

    def run(self, *command: Word, stdin: Word = os.devnull, stdout: Word = os.devnull, direct: bool = False,
            status: int = 0) -> Cost:
        """Runs a command that must end with `status`, through the relay unless `direct`."""
        environment = {"HOME": str(self.dir), "KUBECONFIG": str(self.direct if direct else self.relayed),
                       "PATH": os.pathsep.join([str(self.binary.parent), str(TOOLS / "kube/bin"), os.environ["PATH"]])}
        with open(stdin) as source, open(stdout, "w") as sink:
            start = time.perf_counter()
            # A child of this process would inherit its peak memory; one of GNU time starts small.
            child = subprocess.run(["time", "--format", "%M %U %S", *command], stdin=source, stdout=sink,
                                   stderr=subprocess.PIPE, text=True, env=environment, cwd=self.dir)
            seconds = time.perf_counter() - start
        if child.returncode != status:
            sys.exit(f"bench: {' '.join(map(str, command))} failed:\n{child.stderr[-2000:]}")
        kibibytes, user, system = map(float, child.stderr.split()[-3:])
        return Cost(seconds, kibibytes * 1024 / 1e6, user + system)

    def manifests(self, count: int, version: int) -> Path:
        path = self.dir / f"{count}-v{version}.yaml"
        path.write_text(workload.manifests(count, version))
        return path

    def chart(self, count: int, version: int) -> Path:
        chart = self.dir / "chart"
        (chart / "templates").mkdir(parents=True, exist_ok=True)
        (chart / "Chart.yaml").write_text(f"{{apiVersion: v2, name: {RELEASE}, version: 1.{version}.0}}\n")
        self.manifests(count, version).replace(chart / "templates/all.yaml")
        return chart

    def install(self, namespace: str, count: int, helm: int = 4) -> None:
        self.run(HELM[helm], "install", RELEASE, self.chart(count, 0), "-n", namespace, "--create-namespace",
                 direct=True)

    def create(self, kind: str, namespace: str, objects: Iterable[workload.Object]) -> None:
        context = ssl.create_default_context(cafile=self.authority)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", int(self.port), context=context)) as connection:
            for each in objects:
                connection.request("POST", workload.collection(kind, namespace), json.dumps(each), headers)
                response = connection.getresponse()
                reply = response.read()
                if response.status != 201:
                    sys.exit(f"bench: cannot create a {kind}: {reply[:500]!r}")

    def list_floor(self, namespace: str) -> Cost:
        """One LIST for each kind, side by side on one HTTP/2 connection, parsing nothing."""
        selectors = {"Secret": "?fieldSelector=type!%3Dhelm.sh/release.v1"}
        urls = [f"https://127.0.0.1:{self.relay_port}{workload.collection(kind, namespace)}{selectors.get(kind, '')}"
                for kind in dict(workload.MIX)]
        return self.run("curl", "--no-progress-meter", "--fail", "--fail-early", "--parallel", "--compressed",
                        "--cacert", self.authority, "--oauth2-bearer", self.token, *urls)

    def bare_dry_runs(self, namespace: str, count: int) -> Callable[[], Cost]:
        """A dry-run apply of each object, 32 at a time on one HTTP/2 connection, with no lookup and no parsing."""
        requests = []
        for index, each in enumerate(workload.objects(count, 1)):
            body = self.dir / f"body-{index}.json"
            body.write_text(json.dumps(each))
            path = f"{workload.collection(each['kind'], namespace)}/{each['metadata']['name']}"
            requests.append(f"""url = "https://127.0.0.1:{self.relay_port}{path}?dryRun=All&fieldManager=helm&fieldValidation=Strict"
                request = PATCH
                header = "Content-Type: application/apply-patch+yaml"
                data-binary = "@{body}"
                cacert = "{self.authority}"
                oauth2-bearer = "{self.token}"
                fail
                """)
        config = self.dir / "dry-runs.curl"
        config.write_text("next\n".join(requests))
        return lambda: self.run("curl", "--no-progress-meter", "--fail-early", "--parallel", "--parallel-max", "32",
                                "--config", config)
