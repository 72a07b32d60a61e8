"""A folder of charts for `holdfast chart`, and the bare renders that it needs."""
import shlex
from pathlib import Path

import workload

SET = """{{- if .Values.persistence.enabled }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db} }
  template:
    metadata: {labels: {app: db} }
    spec:
      containers: [{name: db, image: "db:{{ .Chart.AppVersion }}", volumeMounts: [{name: data, mountPath: /data}]}]
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } } }]
{{- end }}
"""


def write(folder: Path, count: int, objects: int) -> Path:
    """Each chart has one file of values for its tests, and one switch. Gives a file with the arguments of each render."""
    renders = []
    for number in range(count):
        chart = folder / f"chart-{number}"
        for name, text in {
            "Chart.yaml": f"{{apiVersion: v2, name: {chart.name}, version: 1.0.0, appVersion: '1.0'}}\n",
            "values.yaml": "persistence: {enabled: false}\n",
            "ci/other-values.yaml": "other: true\n",
            "templates/all.yaml": workload.manifests(objects, 1),
            "templates/set.yaml": SET,
        }.items():
            (chart / name).parent.mkdir(parents=True, exist_ok=True)
            (chart / name).write_text(text)
        for values in ([], [f"--values={chart}/ci/other-values.yaml"], ["--set=persistence.enabled=true"]):
            renders += [shlex.join([str(chart), *values, *action]) for action in ([], ["--is-upgrade"])]
    listed = folder / "renders"
    listed.write_text("\n".join(renders) + "\n")
    return listed
