name: test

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
  linux:
    runs-on: ubuntu-24.04
    # .ci/run takes SwiftShader, Mesa's AMD, NVIDIA and Intel drivers, Clang, MinGW and Wine from Debian.
    container:
      image: python:3.11-bookworm
      options: --init --privileged  # some tests make a mount namespace, and `tools/dev ray` a network one
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: bash .ci/run
        env:
          # A variable of the repository: the index that has PyTorch's CPU builds.
          PIP_EXTRA_INDEX_URL: ${{ vars.PYTORCH_CPU_INDEX_URL }}

  conformance:
    name: conformance (${{ matrix.os }}, ${{ matrix.engine }})
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-15, engine: metal }
          - { os: macos-15, engine: dawn }
          # These machines have no GPU, so Dawn runs on Windows's software renderer.
          - { os: windows-2025, engine: dawn }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Build and install
        run: |
          python -m pip install "pip>=25.1"
          python -m pip install --verbose --group test -C cmake.define.GPULANE_TESTING=ON .
      - name: Run the probes
        run: gpulane --json
      - name: Run the demo and the conformance suite
        run: python tools/test_installed.py --driver=system --engine=${{ matrix.engine }}
      - name: Test the disk cache on this file system
        run: python -m pytest tests/shader/test_disk_cache_files.py
