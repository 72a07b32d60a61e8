name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - {os: ubuntu-24.04, target: x86_64-unknown-linux-musl}
          - {os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {os: macos-26, target: x86_64-apple-darwin, cross: true}
          - {os: macos-26, target: aarch64-apple-darwin}
          - {os: windows-2025, target: x86_64-pc-windows-msvc, suffix: .exe}
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
      PROGRAM: holdfast${{ matrix.suffix }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal --target "$TARGET"
      - name: Install the C compiler for musl
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: cargo +1.95.0 build --release --locked --target "$TARGET"
      - name: Check that the binary is static
        if: runner.os == 'Linux'
        run: file "target/$TARGET/release/$PROGRAM" | grep -E 'static(ally|-pie) linked'
      - name: Run the bundled example
        if: ${{ !matrix.cross }}
        run: |
          "target/$TARGET/release/$PROGRAM" --live examples/live.yaml --on-change pin <examples/rendered.yaml >pinned.yaml
          grep -q holdfast/pinned pinned.yaml
      - run: tar -czf "holdfast-$TARGET.tar.gz" LICENSE README.md -C "target/$TARGET/release" "$PROGRAM"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: holdfast-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - run: sha256sum holdfast-*.tar.gz >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes holdfast-*.tar.gz SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
