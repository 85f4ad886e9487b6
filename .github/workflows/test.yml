name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # Most of the suite needs fork, POSIX signals or /proc, so the whole of it runs only on Linux.
  linux:
    runs-on: ubuntu-24.04
    # The Makefile installs Chromium, Wine and WebKit's driver by itself as root on Debian.
    container:
      image: python:3.11-bookworm
      options: --init --shm-size 2g
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        target: [test, platforms]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The container runs as root, and git refuses to read a checkout that another user owns.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
        if: matrix.target == 'platforms'
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: make ${{ matrix.target }}

  # On macOS and Windows, only the main jobs on one machine run, with payonce installed as a user would.
  main-jobs:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
        python: ["3.11", "3.15"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install . pytest pytest-timeout pytest-xdist hypothesis
      - run: python -m pytest tests/platforms/main_jobs.py
