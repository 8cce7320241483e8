# Builds and tests the addon on each platform, and packs it. A tag `vX.Y.Z` publishes it.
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
        include:
          - { target: aarch64-apple-darwin, runner: macos-15 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: x86_64-pc-windows-msvc, runner: windows-2022 }
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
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
      - run: rustup target add ${{ matrix.target }}
      - run: npm run package -- ${{ matrix.target }}
      - name: Run the Rust tests, install the tarball, and work a task with a real Hermes
        if: ${{ !endsWith(matrix.target, 'musl') }}
        run: |
          cargo test --locked --target ${{ matrix.target }}
          npx vitest run --mode platforms packed
      - name: Install the tarball on Alpine, and load the addon
        if: ${{ endsWith(matrix.target, 'musl') }}
        run: |
          docker run --rm --volume "$PWD/target/tarballs:/tarballs" node:20-alpine \
            sh -c 'npm install --global /tarballs/*.tgz && fusion-hermes --version'
      - uses: actions/upload-artifact@v4
        with:
          name: tarball-${{ matrix.target }}
          path: target/tarballs/*.tgz
          if-no-files-found: error
          overwrite: true

  release:
    needs: [check, build]
    # A platform whose build has failed does not hold back the tarballs of the others.
    if: ${{ !cancelled() && github.ref_type == 'tag' && needs.check.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      # For npm's trusted publishing, which takes no token.
      id-token: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          # Trusted publishing needs npm 11.5.1 or later.
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          pattern: tarball-*
          path: target/tarballs
          merge-multiple: true
      - run: node scripts/release.js target/tarballs
        env:
          GITHUB_TOKEN: ${{ github.token }}
          NPM_PACKAGE: ${{ vars.NPM_PACKAGE }}
