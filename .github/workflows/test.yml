name: test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
      - name: Install kpt
        run: |
          gh release download v1.0.0-beta.56 --repo kptdev/kpt --pattern kpt_linux_amd64 --output "$RUNNER_TEMP/kpt"
          sudo install "$RUNNER_TEMP/kpt" /usr/local/bin/kpt
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Run everything, as root for the real nodes
        run: sudo env "PATH=$PATH:$CONDA/bin" "HOME=$HOME" RUSTUP_TOOLCHAIN=1.95.0 .ci/run
