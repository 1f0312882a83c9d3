#!/usr/bin/env bash
# Runs the tests under qemu for each processor that is named, and echo-bare where it builds.
set -euo pipefail
cd "$(dirname "$0")/.."
export RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target}/emulated"

# Sends 100 kB through echo-bare, and compares what comes back.
echoes() {
    local port sent="$CARGO_TARGET_DIR/sent"
    head -c 100000 /dev/urandom >"$sent"
    coproc server { exec timeout 60 "$@" 0; }
    IFS=: read -r _ port <&"${server[0]}"
    exec 3<>"/dev/tcp/127.0.0.1/$port"
    cat "$sent" >&3 &
    head -c 100000 <&3 | cmp - "$sent"
    exec 3>&-
    kill "$server_PID"
    wait
    echo "echo-bare echoes under $1, and is $(wc -c <"$2") bytes"
}

for processor in "$@"; do
    case "$processor" in
    aarch64) target=aarch64-unknown-linux-gnu tools=aarch64-linux-gnu qemu=qemu-aarch64 ;;
    armv7) target=armv7-unknown-linux-gnueabihf tools=arm-linux-gnueabihf qemu=qemu-arm ;;
    mipsel) target=mipsel-unknown-linux-gnu tools=mipsel-linux-gnu qemu=qemu-mipsel ;;
    *) echo "the processors are aarch64, armv7 and mipsel, not $processor" >&2 && exit 2 ;;
    esac
    prefix="CARGO_TARGET_$(tr a-z- A-Z_ <<<"$target")"
    export "${prefix}_LINKER=$tools-gcc" "${prefix}_RUNNER=$qemu -L /usr/$tools"

    # On MIPS, rustix needs libc.
    if [ "$processor" != mipsel ]; then
        cargo build --release --manifest-path examples/bare/Cargo.toml -Zbuild-std=core --target "$target"
        echoes "$qemu" "$CARGO_TARGET_DIR/$target/release/echo-bare"
    fi
    # The suites that are left out start other programs, which would not be emulated, or only run
    # the simulator. That and the longest property test would take many minutes.
    options=(--skip simulated_ --skip the_wheel_fires_as_a_sorted_list_does)
    # This one starts its own binary again.
    options+=(--skip a_file_raises_no_sigpipe)
    # qemu 7.2 does not know `IP_MULTICAST_IF`, which keeps these three on the loopback interface.
    options+=(--skip multicast::every_member --skip multicast::a_membership --skip a_broadcast_and_a_multicast)
    # qemu 7.2 gives `SO_ERROR` in the host's numbers, and those of MIPS differ.
    [ "$processor" != mipsel ] || options+=(--skip refused --skip a_connect_that_fails --skip a_reset_frees_a_paused_channel)
    # A loop's default sizes follow the addresses that are left, and with 32 bits another test's loop takes many.
    [ "$processor" = aarch64 ] || options+=(--test-threads 1)
    # Code that is not optimized runs so slowly here that clients time out.
    cargo test -Zbuild-std --profile sweep --target "$target" --no-fail-fast -p bareloop -p bareloop-tests \
        --no-default-features --features bareloop/std --lib \
        --test={allocation,behaviour,completion,conformance,misuse,pipelines,workers} -- "${options[@]}"
done
