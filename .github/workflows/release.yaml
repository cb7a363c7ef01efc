# Pushing a tag such as v0.1.0 publishes the image, the chart, the plugin and the files in deploy/.
#
# Repository variables: REGISTRY (a host), REGISTRY_PATH (such as acme, in lower case), and
# optionally REGISTRY_USER. Secret: REGISTRY_PASSWORD. Without the last two, the workflow's own
# identity logs in, which suits only GitHub's registry.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_PATH: ${{ vars.REGISTRY_PATH }}

jobs:
  check:
    runs-on: ubuntu-24.04
    outputs:
      rust: ${{ steps.versions.outputs.rust }}
    steps:
      - uses: actions/checkout@v5
      - name: Check the variables and the versions
        id: versions
        run: |
          : "${REGISTRY:?set this repository variable}" "${REGISTRY_PATH:?set this repository variable}"
          expect() { grep -qxF "$1" "$2" || { echo "$2 must say: $1" >&2; exit 1; }; }
          version=${GITHUB_REF_NAME#v}
          expect "version = \"$version\"" Cargo.toml
          expect "version: $version" charts/hostconfig/Chart.yaml
          expect "appVersion: $version" charts/hostconfig/Chart.yaml
          sed -n 's/^rust-version = "\(.*\)"/rust=\1/p' Cargo.toml >>"$GITHUB_OUTPUT"

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {os: linux, arch: amd64, runner: ubuntu-24.04}
          - {os: linux, arch: arm64, runner: ubuntu-24.04-arm}
          - {os: darwin, arch: arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: ${{ needs.check.outputs.rust }}
      PLATFORM: ${{ matrix.os }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Build the image
        if: matrix.os == 'linux'
        run: |
          make image BUILDER=docker ARCHES=native
          mkdir -p dist/release
          mv dist/hostconfig.tar "dist/release/image-$PLATFORM.tar"
      # The container's glibc is the oldest that the plugin then works with.
      - name: Build the plugin for Linux
        if: matrix.os == 'linux'
        run: |
          docker run --rm --user "$(id -u)" --volume "$PWD:/source" --workdir /source \
            --env CARGO_TARGET_DIR=/tmp/target "rust:$RUSTUP_TOOLCHAIN-bullseye" make plugin-archive
      - name: Build the plugin for macOS
        if: matrix.os == 'darwin'
        run: make plugin-archive
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.PLATFORM }}
          path: dist/release

  publish:
    needs: [check, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
      - uses: azure/setup-helm@v4
      - uses: actions/download-artifact@v5
        with:
          path: dist/release
          merge-multiple: true
      - name: Log in
        env:
          LOGIN: ${{ vars.REGISTRY_USER || github.actor }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "$REGISTRY" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
          helm registry login "$REGISTRY" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
          echo "IMAGE=$REGISTRY/$REGISTRY_PATH/hostconfig" >>"$GITHUB_ENV"
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
      - name: Push the image
        run: |
          for arch in amd64 arm64; do
            docker load --input "dist/release/image-linux-$arch.tar"
            docker tag hostconfig:dev "$IMAGE:$VERSION-$arch"
            docker push "$IMAGE:$VERSION-$arch"
          done
          rm dist/release/image-*.tar
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION-amd64" "$IMAGE:$VERSION-arm64"
      - name: Push the chart
        run: tools/release chart "$REGISTRY/$REGISTRY_PATH"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
          RUSTUP_TOOLCHAIN: ${{ needs.check.outputs.rust }}
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          make release-files REGISTRY="$REGISTRY/$REGISTRY_PATH" \
            URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/release/*
