name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  build:
    strategy:
      matrix:
        include:
          - {os: ubuntu-24.04, target: x86_64-unknown-linux-musl, image: amd64}
          - {os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl, image: arm64}
          - {os: macos-26, target: x86_64-apple-darwin, cross: true}
          - {os: macos-26, target: aarch64-apple-darwin}
          - {os: windows-2025, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Install the C compiler for musl
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes musl-tools
      - name: Build the binary
        run: |
          binary=$(scripts/build-binary "$TARGET")
          echo "BINARY=$binary" >>"$GITHUB_ENV"
      - name: Run the bundled example
        if: ${{ !matrix.cross }}
        run: |
          "$BINARY" --live examples/live.yaml --on-change pin <examples/rendered.yaml >pinned.yaml
          grep -q holdfast/pinned pinned.yaml
      - run: scripts/package archive dist "$TARGET" "$BINARY"
      - name: Build the image
        if: matrix.image
        run: scripts/build-image "$BINARY" "holdfast:$ARCH" "dist/image-$ARCH.tar"
        env:
          ARCH: ${{ matrix.image }}
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
          path: dist
      - name: Install Helm 4
        run: |
          PATH=$PATH:$CONDA/bin scripts/tools kube
          echo "$PWD/.tools/kube/bin" >>"$GITHUB_PATH"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
      - name: Sign the Helm plugin
        run: |
          gpg --batch --import <<<"$SIGNING_KEY"
          gpg --export-secret-keys >"$RUNNER_TEMP/secret.gpg"
          gpg --export >dist/holdfast.gpg
          scripts/package plugin dist holdfast "$RUNNER_TEMP/secret.gpg"
        env:
          SIGNING_KEY: ${{ secrets.PLUGIN_SIGNING_KEY }}
      - run: scripts/package krew dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - run: scripts/package gate dist "$IMAGE"
      - name: Push the image and the gate's chart
        run: |
          tag=$IMAGE:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            docker load --input "dist/image-$arch.tar"
            docker tag "holdfast:$arch" "$tag-$arch"
            docker push "$tag-$arch"
          done
          docker buildx imagetools create --tag "$tag" "$tag-amd64" "$tag-arm64"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push dist/holdfast-gate-*.tgz "oci://${IMAGE%/*}/charts"
      - name: Draft the release
        working-directory: dist
        run: |
          sha256sum holdfast-*.tar.gz holdfast-*.tgz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes holdfast* SHA256SUMS
