name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    container: debian:12 # the versions of PoCL and clang that the project is tested with
    timeout-minutes: 45
    steps:
      - name: Install what the checkout and micromamba need
        run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates curl git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2 # for Intel's OpenCL runtime
        with:
          init-shell: none
      - run: scripts/test
