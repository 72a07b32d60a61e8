apiVersion: v2
name: holdfast-gate
description: Stops a Helm upgrade that would fail halfway or drop data, before its first write
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
