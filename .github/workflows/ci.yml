name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # The checked-in PTX is that of this Debian's clang, and the compile-fail tests expect this rustc.
    container:
      image: rust:1.95-bookworm
      # .ci/bundle mounts an empty folder over the checkout.
      options: --security-opt seccomp=unconfined --security-opt apparmor=unconfined --cap-add SYS_ADMIN
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          # .ci/released needs the released commit.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - run: apt-get update -qq && apt-get install -qqy python3-dev python3-pip python3-venv
      - run: .ci/run
