# Builds and tests the addon on each platform, and packs a release. A tag `vX.Y.Z` publishes it.
name: Release

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  # Users then need no Visual C++ runtime.
  CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
  MACOSX_DEPLOYMENT_TARGET: "11.0"

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      - run: bash .ci/run
      - run: npm run lint:platforms

  build:
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # Each runner builds for itself. The oldest Ubuntu asks for the oldest glibc.
        include:
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-22.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: x86_64-pc-windows-msvc, runner: windows-2022 }
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-22.04 }
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: npm ci --ignore-scripts
      - run: npm run build
      - run: cargo test --locked
      - name: Install this platform's package, and talk to a real Hermes through it
        env:
          TEST_MATRIX: full
        run: npx vitest run __test__/release/platforms.full.ts
      - uses: actions/upload-artifact@v4
        with:
          name: addon-${{ matrix.target }}
          path: native/*.node
          if-no-files-found: error

  package:
    needs: [check, build]
    runs-on: ubuntu-22.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: npm ci --ignore-scripts
      - name: Generate the loader, the types and the JavaScript
        run: npm run build -- --debug && rm native/*.node
      - uses: actions/download-artifact@v4
        with:
          pattern: addon-*
          path: native
          merge-multiple: true
      - run: npm run package -- packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: packages
      - name: Publish the platform packages, and then the one that depends on them
        if: github.ref_type == 'tag'
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          main="./packages/fusion-plugin-examples-hermes-runtime-${GITHUB_REF_NAME#v}.tgz"
          test -f "$main" # The tag names the version in package.json.
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          for tarball in ./packages/*-runtime-{darwin,linux,win32}-*.tgz "$main"; do
            npm publish --access public "$tarball"
          done
