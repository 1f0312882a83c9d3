name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      - uses: taiki-e/install-action@just
      - run: just test
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y netcat-openbsd wrk redis-tools nghttp2-client python3-websockets python3-statsd python3-prometheus-client && just clients

  miri:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@nightly
        with:
          components: miri
      - run: "cargo miri test -p bareloop --lib -- queue:: memory:: sync::"
        env:
          # proptest asks for the working directory.
          MIRIFLAGS: -Zmiri-disable-isolation
