name: action

on:
  release:
    types: [published]

permissions:
  contents: read

jobs:
  install:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-26, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Check the bundled example with the new release
        uses: ./
        with:
          version: ${{ github.event.release.tag_name }}
          path: examples/rendered.yaml
          args: --live examples/live.yaml --on-change pin
