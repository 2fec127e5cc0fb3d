name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  cpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - name: Add LLVM's packages
        run: |
          curl -fsS https://apt.llvm.org/llvm-snapshot.gpg.key | sudo tee /etc/apt/trusted.gpg.d/llvm.asc >/dev/null
          echo 'deb https://apt.llvm.org/noble/ llvm-toolchain-noble-22 main' | sudo tee /etc/apt/sources.list.d/llvm.list
      - run: .ci/run

  # Pull requests never reach these, since they would run a stranger's code on the runner.
  nvidia:
    if: vars.NVIDIA_RUNNER == 'true' && github.event_name != 'pull_request'
    runs-on: [self-hosted, linux, nvidia]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: scripts/doctor cuda
      - run: scripts/test

  amd:
    if: vars.AMD_RUNNER == 'true' && github.event_name != 'pull_request'
    runs-on: [self-hosted, linux, amd]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: scripts/doctor hip
      - run: scripts/test
