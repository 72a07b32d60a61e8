# The application, as a kustomize base and a kpt package. Without the snapshot, holdfast reads the cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
metadata:
  name: shop
  annotations:
    config.kubernetes.io/local-config: "true"
resources:
  - claims.yaml
  - deployment.yaml
  - snapshot.yaml
