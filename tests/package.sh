#!/usr/bin/env bash
# Packages both crates. Then, outside the checkout, builds the README's first program and runs the
# guide's TLS server and the manual's axum server, once from those packages and once from a git URL.
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD
export CARGO_TARGET_DIR="$PWD/target/outside"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

rm -rf "$CARGO_TARGET_DIR/package"
cargo package -p bareloop -p bareloop-interop --all-features --allow-dirty
for name in bareloop bareloop-interop; do
    mkdir "$scratch/$name"
    tar -xzf "$CARGO_TARGET_DIR/package/$name"-[0-9]*.crate -C "$scratch/$name" --strip-components 1
    cmp LICENSE-MIT "$scratch/$name/LICENSE-MIT"
    cmp LICENSE-APACHE "$scratch/$name/LICENSE-APACHE"
done

# A repository of the files as they are now, committed or not.
repository="$CARGO_TARGET_DIR/package/repository.git"
git init --quiet --bare "$repository"
git --git-dir "$repository" --work-tree . add --all
git --git-dir "$repository" --work-tree . -c user.name=test -c user.email= -c commit.gpgsign=false \
    commit --quiet --message snapshot

# Makes the crate $1, whose further dependencies are on standard input, and runs it.
run_outside() (
    cargo new --quiet --vcs none --lib --name bareloop-guide "$scratch/$1"
    cd "$scratch/$1"
    printf '%s\n' 'rustls = { version = "0.23", default-features = false, features = ["ring"] }' \
        'axum = "0.8"' 'tokio = { version = "1", features = ["time"] }' "$(cat)" >>Cargo.toml
    mkdir src/bin
    cp "$checkout"/examples/guide/src/*.rs src
    cp "$checkout/examples/guide/src/bin/step7.rs" src/bin
    awk '/^```/ && inside { exit } inside; /^```rust/ { inside = 1 }' "$scratch/bareloop/README.md" >src/bin/readme.rs
    awk '/^```/ && inside { exit } inside; /^## axum/ { found = 1 } found && /^```rust/ { inside = 1 }' "$checkout/docs/ecosystem.md" |
        sed 's/127.0.0.1:8080/unix:axum.sock/' >src/bin/axum.rs
    cargo build

    timeout 30 "$CARGO_TARGET_DIR/debug/axum" &
    reply=$(curl --silent --retry 10 --retry-all-errors --unix-socket axum.sock http://localhost/slow)
    kill $!
    wait $!
    [ "$reply" = "done" ] || exit
    echo "$1: the axum server answers"

    openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem 2>/dev/null
    coproc server { ADDRESS=127.0.0.1:0 exec timeout 30 "$CARGO_TARGET_DIR/debug/step7"; }
    read -r _ _ address <&"${server[0]}"
    read -r count < <(echo 'hit ann' | timeout 30 openssl s_client -quiet -connect "$address" 2>/dev/null)
    kill "$server_PID"
    [ "$count" = 1 ] && echo "$1: the TLS server answers"
)

run_outside from-packages <<END
bareloop = "0.2"
bareloop-interop = { path = "$scratch/bareloop-interop", features = ["axum", "rustls"] }

[patch.crates-io]
bareloop = { path = "$scratch/bareloop" }
END

run_outside from-git <<END
bareloop = { git = "file://$repository" }
bareloop-interop = { git = "file://$repository", features = ["axum", "rustls"] }
END
