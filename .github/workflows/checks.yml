name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    name: .ci/${{ matrix.script }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        script: [run, full]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: tests/servers/otelcol/go.mod
          cache: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup update --no-self-update stable
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/tracing-llm
            ~/.cargo/registry
          key: ${{ matrix.script }}-${{ hashFiles('Cargo.lock', 'tests/servers/*/go.sum') }}
      - run: .ci/${{ matrix.script }}
