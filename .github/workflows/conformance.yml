# Shows each night whether the Hermes that its install script gives still works with this package.
name: Conformance

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  conformance:
    name: ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15]
    steps:
      - uses: actions/checkout@v4
        with:
          # Another project's script runs below.
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: npm ci --ignore-scripts
      - run: npm run build -- --debug
      - name: Install Hermes as its users do
        run: |
          curl -fsSL https://hermes-agent.nousresearch.com/install.sh | bash -s -- --skip-setup
          echo "$HOME/.local/bin" >>"$GITHUB_PATH"
      - name: Run it through each promise
        run: node bin/fusion-hermes.js doctor --conformance | tee conformance.txt
      - name: Put the result in the summary
        if: ${{ !cancelled() && hashFiles('conformance.txt') != '' }}
        run: sed 's/^/    /' conformance.txt >>"$GITHUB_STEP_SUMMARY"
