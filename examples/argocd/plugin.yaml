# Mount this at /home/argocd/cmp-server/config/plugin.yaml in a sidecar of argocd-repo-server.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: holdfast
spec:
  generate:
    command: [holdfast]
    args: [argocd, --plugin]
