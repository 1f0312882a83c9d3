bare := "--manifest-path examples/bare/Cargo.toml"
guide_bare := "--manifest-path examples/guide/bare/Cargo.toml"
axum := "--manifest-path tests/axum/Cargo.toml"
bench := "--manifest-path tests/bench/Cargo.toml"
fuzz := "--manifest-path tests/fuzz/Cargo.toml"
target := env("CARGO_TARGET_DIR", "target")
wasm := target / "wasm32-unknown-unknown/web"
mutants := "cargo mutants -p bareloop -o target --baseline skip --timeout 120 -E 'tests::|interleavings::|property_config|List::check'"

# List the recipes.
default:
    @just --list

# Run every test: the workspace, loom, and each set of features.
test: test-workspace
    RUSTFLAGS="--cfg loom" cargo test -p bareloop --lib --features sim --profile loom --target-dir "{{ target }}/loom"
    cargo test -p bareloop --lib --no-default-features
    cargo test -p bareloop --test without_std --no-default-features --features services
    cargo test -p bareloop --lib --no-default-features --features alloc,pipeline,task,port,file,record
    cargo test -p bareloop --lib --no-default-features --features sim
    cargo test -p bareloop --lib

# Run the workspace's tests, and those for kqueue again on simulated macOS.
test-workspace:
    cargo test --workspace
    SIMULATE_MACOS=1 cargo test --workspace --test conformance --test behaviour --test daemon simulated_kqueue

# Check formatting, lints and API docs.
lint:
    cargo fmt --all --check
    cargo fmt {{ bare }} --check
    cargo fmt {{ guide_bare }} --check
    cargo fmt {{ bench }} -p bareloop-bench -p bareloop-contestants -p bareloop-simulators --check
    cargo fmt {{ fuzz }} --check
    cargo fmt {{ axum }} --check
    cargo clippy --workspace --all-targets --all-features -- -D warnings
    cargo clippy -p bareloop -- -D warnings
    for feature in "" alloc std pipeline task port file record sim completion datagram dial group transport services boss process; do \
        cargo clippy -p bareloop --no-default-features --features "$feature" -- -D warnings || exit; \
    done
    cargo clippy -p bareloop-interop --features embedded-io-async -- -D warnings
    RUSTFLAGS="--cfg loom" cargo clippy -p bareloop --tests --features sim --target-dir "{{ target }}/loom" -- -D warnings
    {{ if os() == "linux" { "cargo clippy " + bare + " -- -D warnings" } else { "" } }}
    {{ if os() == "linux" { "cargo clippy " + bench + " --workspace -- -D warnings" } else { "" } }}
    cargo clippy {{ guide_bare }} --target-dir "{{ target }}" -- -D warnings
    cargo clippy {{ fuzz }} --target-dir "{{ target }}" -- -D warnings
    RUSTDOCFLAGS="-D warnings" cargo doc -p bareloop --no-deps --all-features

# Lint for macOS and wasm32. What needs a crypto provider is left out.
cross:
    @command -v rustup >/dev/null && [ -z "${CONDA_PREFIX:-}" ] && rustup target add aarch64-apple-darwin wasm32-unknown-unknown || true
    cargo clippy --workspace --all-targets --no-default-features --features bareloop-interop/rustls --target aarch64-apple-darwin -- -D warnings
    cargo clippy -p bareloop --no-default-features --target wasm32-unknown-unknown -- -D warnings
    cargo clippy -p bareloop --all-features --target wasm32-unknown-unknown -- -D warnings
    cargo clippy -p bareloop-playground --lib --target wasm32-unknown-unknown -- -D warnings
    cargo clippy -p bareloop-playground --lib --features reader --target wasm32-unknown-unknown -- -D warnings

# Check the core for the other supported targets, and that an unsupported one gets a single error.
targets:
    #!/usr/bin/env bash
    set -euo pipefail
    check() { RUSTC_BOOTSTRAP=1 cargo check -p bareloop --no-default-features --features pipeline,task,port,file,record,group,services,boss -Zbuild-std=core --target "$@"; }
    for name in x86_64-unknown-freebsd aarch64-linux-android aarch64-apple-ios riscv32gc-unknown-linux-gnu mipsel-unknown-linux-gnu; do
        check "$name"
    done
    refusal=$(check x86_64-unknown-netbsd 2>&1 || true)
    [[ $refusal == *"bareloop runs on"* && $refusal != *"error["* ]] || { echo "$refusal"; exit 1; }

# Run the tests under qemu. Needs qemu-user, and Debian's gcc for each processor.
emulated *processors="aarch64 armv7 mipsel":
    tests/emulated.sh {{ processors }}

# Run curl, wrk and openssl against http, https and the proxy, Redis's clients against the cache, Python's StatsD client and Prometheus parser against the gateway, and the guide's commands. Then build the manual's no_std program.
clients:
    cargo test --workspace --test examples -- --ignored --nocapture
    tests/no_std_page.sh

# Lint and run the tests of axum routers that were written for tokio. Needs redis-server.
axum:
    cargo clippy {{ axum }} --target-dir "{{ target }}" --all-targets -- -D warnings
    cargo test {{ axum }} --target-dir "{{ target }}"

# Load `cache` over real links between network namespaces, beside their simulated twins. Needs root, iproute2, nftables and vde2.
links *names:
    @unshare --net true || { echo "just links needs the privilege to make network namespaces: run it as root" >&2; exit 1; }
    cargo test --release -p bareloop-tests --no-default-features --test links -- --ignored --nocapture --test-threads 1 {{ names }}

# Package both crates, and run a TLS server and the manual's no_std program outside the checkout.
package:
    tests/package.sh
    tests/no_std_page.sh

# Run the faulty workloads in the simulator, or those that are named.
sweep seeds="10000" *workloads:
    cargo run --profile sweep -p bareloop-sweep --bin sweep -- {{ seeds }} {{ workloads }}

# Load every example on loopback, with bad habits, signals and few descriptors. Linux only.
soak seconds="600":
    SOAK_SECONDS={{ seconds }} cargo test --workspace --test examples soak:: -- --nocapture

# Fuzz each target, or those that are named. Needs a C++ compiler.
fuzz seconds="60" *targets="lines length http scenario recording":
    #!/usr/bin/env bash
    set -euo pipefail
    out="{{ target }}/fuzz"
    export RUSTFLAGS="-Cpasses=sancov-module $(printf -- '-Cllvm-args=-sanitizer-coverage-%s ' level=4 inline-8bit-counters pc-table trace-compares)"
    for name in {{ targets }}; do
        mkdir -p "$out/corpus/$name"
        [ "$name" != scenario ] || cp playground/lessons/*.json playground/tests/fixtures/*.json "$out/corpus/$name"
        # With --target, build scripts are left without the coverage flags.
        cargo run {{ fuzz }} --features engine --target host-tuple --target-dir "$out" --bin "$name" -- \
            "$out/corpus/$name" -artifact_prefix="$out/$name-" -dict=tests/fuzz/words.dict \
            -max_total_time={{ seconds }} -max_len=10000 -rss_limit_mb=1024 -timeout=30 -verbosity=0 -print_funcs=0 -print_final_stats=1
    done

# Run the tests that start no other program under AddressSanitizer.
sanitize:
    @# Two tests measure the stack's depth, so locals must stay on the real stack.
    ASAN_OPTIONS=detect_stack_use_after_return=0 LSAN_OPTIONS="suppressions=$PWD/tests/known-leaks.txt" \
        RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=address cargo test --target host-tuple --target-dir "{{ target }}/sanitize" \
        --no-fail-fast -p bareloop -p bareloop-tests --lib \
        $(printf -- '--test %s ' allocation behaviour completion conformance broadcasts ecosystem misuse pipelines pressure simulator workers) \
        -- --skip clients::

# Mutate the queues, the wake gate and the outbound path, and list what no test notices. Slow.
mutants *arguments:
    -{{ mutants }} -f 'core/src/queue/*.rs' -f mpsc.rs -f inbox.rs -f index_pool.rs -f pooled.rs -f chunks.rs {{ arguments }} -C --lib -- -- queue:: sync:: channel::
    {{ mutants }} -f gate.rs -f 'core/src/channel/output/*.rs' -f 'core/src/channel/completions/*.rs' {{ arguments }} --test-package bareloop-tests -C --test=behaviour -C --test=simulator -- -- simulated_epoll output:: faults:: inspection::

# Measure beside the peers. `just bench --help` lists the rows. Linux only.
bench *arguments:
    @cargo run --release {{ bench }} -- {{ arguments }}

# Echo on 10,000 connections at once, checking every byte, and report their memory. Linux only.
load: (bench "echo-10000-64" "memory" "--peers=")

# Check the seccomp table of docs/embedding.md against strace. Needs x86-64 Linux.
syscalls:
    cargo run -p bareloop-tests --bin syscalls

# Print a request's syscalls and instructions. Needs strace, valgrind and util-linux.
counts:
    cargo build --release -p bareloop-examples --bin echo --bin echo-async --bin echo-port
    cargo build --release -p bareloop-tests --bin counts
    chrt --batch 0 taskset --cpu-list "$(taskset -cp $$ | grep -o '[0-9]*$')" "{{ target }}/release/counts"

# Write the playground to playground/dist, with the API docs under api/. Needs Node.
playground-build: _playground-site
    node playground/split.js

_playground-site: _playground-page
    @# The flag has each item say which feature it needs.
    RUSTC_BOOTSTRAP=bareloop RUSTDOCFLAGS="--cfg docsrs" cargo doc -p bareloop --no-deps --all-features --target-dir "{{ target }}/api"
    cp -R "{{ target }}/api/doc" playground/dist/api

# Build the playground, and serve it with the http example.
playground address="127.0.0.1:8080": _playground-site
    cargo run -p bareloop-examples --bin http -- --root playground/dist --listen {{ address }}

# Lint the page and test it in a browser. Needs Node 20.19 or later, and Chromium.
playground-test: playground-build
    @# With a test named too, the features are those of `just test`, whose build is then reused.
    cargo build --workspace --test layers --bin bareloop-playground --bin http
    cd playground && npm ci --no-audit --no-fund --loglevel=error && npm run lint && npm test

# Run the page's tests in Firefox too. Needs what `playground-test` does, and Firefox.
playground-firefox: playground-test
    cd playground && TEST_BROWSER=firefox npm test

_playground-page:
    [ -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ] || rustup target add wasm32-unknown-unknown
    cargo rustc -p bareloop-playground --lib --crate-type cdylib --profile web --target wasm32-unknown-unknown --features reader
    cp "{{ wasm }}/bareloop_playground.wasm" "{{ wasm }}/reader.wasm"
    cargo rustc -p bareloop-playground --lib --crate-type cdylib --profile web --target wasm32-unknown-unknown
    rm -rf playground/dist
    cp -R playground/web playground/dist
    cargo run -p bareloop-playground --features site --bin site -- "{{ wasm }}/bareloop_playground.wasm" "{{ wasm }}/reader.wasm" playground/dist
    mkdir -p playground/dist/source/core playground/dist/source/playground/src
    cp -R core/src playground/dist/source/core
    cp -R playground/src/servers playground/dist/source/playground/src
    rm playground/dist/types.js playground/dist/*.wasm.d.ts
