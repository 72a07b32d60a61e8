- id: holdfast-chart
  name: holdfast chart
  description: Finds what will break the upgrades of the Helm charts that have changed
  entry: holdfast chart
  language: rust
  files: (^|/)(Chart\.(yaml|lock)|values\.yaml|templates/.*|ci/.*-values\.yaml)$
  require_serial: true
