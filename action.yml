name: holdfast
description: Finds the changes to immutable Kubernetes fields, and the dropped data, in manifests or a GitOps repository
branding: {icon: anchor, color: blue}

inputs:
  command:
    description: "`check` for rendered manifests, `chart` for Helm charts, or `flux` or `argocd` for a repository"
    default: check
  path:
    description: For `check` and `chart`, files or folders, one on each line. For the others, the cluster's folder
    required: true
  repo:
    description: For `flux` and `argocd`, the top of the repository
    default: .
  args:
    description: More flags, such as `--previous base.yaml --strict`. Quotes group words, and nothing is expanded
    default: ""
  version:
    description: The release to install, such as v0.1.0 or latest. The default is the action's own tag, else latest
    default: ""
  releases:
    description: The OWNER/NAME whose releases to install from. The default is the action's own repository
    default: ""

outputs:
  status:
    description: holdfast's exit status
    value: ${{ steps.holdfast.outputs.status }}
  report:
    description: The path of the JSON report, if the check ran to its end
    value: ${{ steps.holdfast.outputs.report }}

runs:
  using: composite
  steps:
    - id: holdfast
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action"
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_REPO: ${{ inputs.repo }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_RELEASES: ${{ inputs.releases }}
        ACTION_REF: ${{ github.action_ref }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
