name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: rust:1.100-trixie
      # The real agents run in network namespaces of their own.
      options: --privileged
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 26
      - run: rustup component add clippy rustfmt
      # The other systems are tested for real below, so nothing needs to stand in for them.
      - run: .ci/run --only-linux

  native:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest, ubuntu-24.04-arm]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    defaults:
      run:
        # On Windows this is Git's, which puts the sh that the tests use on PATH.
        shell: bash
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.100 --profile minimal --component clippy && rustup default 1.100
      - run: cargo clippy --locked --lib --bins --tests --examples -- -D warnings
      - run: cargo test --locked --no-fail-fast
      - run: cargo run --locked --profile test --example tour
