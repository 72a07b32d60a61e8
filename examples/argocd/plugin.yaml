# Mount this at /home/argocd/cmp-server/config/plugin.yaml in a sidecar of argocd-repo-server.
apiVersion: argoproj.io/v1alpha1
kind: ConfigManagementPlugin
metadata:
  name: holdfast
spec:
  generate:
    command: [sh, -euc]
    args:
      # No pipe, so that a failed render never reaches holdfast as an empty application.
      - |
        rendered=$(mktemp)
        trap 'rm -f "$rendered"' EXIT
        if [ -f Chart.yaml ]; then
          helm template "${ARGOCD_ENV_RELEASE:-$ARGOCD_APP_NAME}" . --namespace "$ARGOCD_APP_NAMESPACE" \
            --include-crds --kube-version "$KUBE_VERSION" --api-versions "$KUBE_API_VERSIONS" \
            --values "${ARGOCD_ENV_VALUES:-/dev/null}" >"$rendered"
        else
          kustomize build . >"$rendered"
        fi
        holdfast --namespace "$ARGOCD_APP_NAMESPACE" --field-manager argocd-controller \
          --applier "${ARGOCD_ENV_APPLIER:-client}" --on-change "${ARGOCD_ENV_ON_CHANGE:-abort}" <"$rendered"
