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
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Flink, the CLIs and the compiled dependencies.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/terraform-provider-flink
          key: ${{ runner.os }}-${{ hashFiles('Cargo.lock', 'testbed/**') }}
          restore-keys: ${{ runner.os }}-
      - run: .ci/run
