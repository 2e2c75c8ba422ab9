# A tag such as v0.1.0 drafts a release in the form that the Terraform and OpenTofu registries read.
# It needs the secrets GPG_PRIVATE_KEY and GPG_PASSPHRASE, of the key that the registries know.
name: Release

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
          # musl, because a static glibc still loads the name service modules of the machine that it runs on.
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04, packages: musl-tools }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm, packages: musl-tools }
          - { target: x86_64-apple-darwin, runner: macos-15 }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          # Built on Linux, because xtask needs Unix.
          - { target: x86_64-pc-windows-gnu, runner: ubuntu-24.04, packages: gcc-mingw-w64-x86-64 nasm }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      RUSTUP_TOOLCHAIN: "1.95"
      CC_x86_64_unknown_linux_musl: musl-gcc
      CC_aarch64_unknown_linux_musl: musl-gcc
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - if: matrix.packages
        run: sudo apt-get update && sudo apt-get install --yes ${{ matrix.packages }}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - run: cargo xtask dist --target "$TARGET"
      - name: Check that the tag is the version in Cargo.toml
        run: test -f "dist/terraform-provider-flink_${GITHUB_REF_NAME#v}_manifest.json"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  start:
    needs: build
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: x86_64-pc-windows-gnu, runner: windows-2025 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: ${{ matrix.target }}
      - name: Check that the program starts
        env:
          SUFFIX: ${{ runner.os == 'Windows' && '.exe' || '' }}
        run: |
          unzip ./*.zip -d unpacked
          "unpacked/terraform-provider-flink_$GITHUB_REF_NAME$SUFFIX" --version

  release:
    needs: start
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Sign the checksums of all platforms
        env:
          GPG_PRIVATE_KEY: ${{ secrets.GPG_PRIVATE_KEY }}
          GPG_PASSPHRASE: ${{ secrets.GPG_PASSPHRASE }}
        run: |
          checksums="terraform-provider-flink_${GITHUB_REF_NAME#v}_SHA256SUMS"
          sha256sum -- *.zip *_manifest.json > "$checksums"
          gpg --batch --import <<< "$GPG_PRIVATE_KEY"
          gpg --batch --pinentry-mode loopback --passphrase-fd 0 --detach-sign "$checksums" <<< "$GPG_PASSPHRASE"
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --generate-notes ./*
