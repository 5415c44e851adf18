#!/usr/bin/env bash
# Checks, from outside the checkout, that the last commit can be packaged, depended on and installed.
# Run it before each release. It needs git, curl, tar, a C compiler and a clean working tree.
#
#   scripts/check-install.sh [--debug]
#
# --debug installs an unoptimised server, which builds much sooner.
# Set CARGO_TARGET_DIR to keep the builds for the next run.
set -euo pipefail

fail() {
  echo "error: $*" >&2
  exit 1
}

step() {
  printf '\n== %s\n' "$*"
}

case "$*" in
  "" | --debug) ;;
  *) fail "usage: $0 [--debug]" ;;
esac

root=$(cd "$(dirname "$0")/.." && pwd)
url="file://$root"
[[ -z $(git -C "$root" status --porcelain) ]] || fail "commit your changes first: a git URL would not have them"

work=$(mktemp -d)
server=
clean_up() {
  [[ -z $server ]] || kill "$server" 2>/dev/null || true
  rm -rf "$work"
}
trap clean_up EXIT

mkdir -p "${CARGO_TARGET_DIR:=$work/target}/debug"
CARGO_TARGET_DIR=$(cd "$CARGO_TARGET_DIR" && pwd)
export CARGO_TARGET_DIR CARGO_TERM_COLOR=never CARGO_INCREMENTAL=0
cd "$work"

# Prints the async runtimes that a package can bring with it, on any platform.
runtimes_of() {
  cargo tree --manifest-path "$root/Cargo.toml" --locked --package "$1" --all-features \
    --target all --edges normal --prefix none |
    awk '$1 ~ /^(tokio|async-std|smol|async-(global-)?executor|async-io|futures-executor|actix-rt|glommio|monoio|compio|mio)$/ { print $1 }' |
    sort -u | xargs
}

check_no_runtime() {
  local found
  found=$(runtimes_of watchpost)
  [[ -z $found ]] || fail "the library depends on an async runtime: $found"
  found=$(runtimes_of watchpost-server)
  [[ -n $found ]] || fail "the check is blind: it misses the server's runtime"
}

# Cargo caches a package by its folder and version, so the packages go to a new folder at each run.
package() {
  mkdir packaging unpacked
  ln -s "$CARGO_TARGET_DIR/debug" packaging/debug
  cargo package --manifest-path "$root/Cargo.toml" --workspace --locked --target-dir packaging 2>&1 | tee package.log
  if grep '^warning' package.log | grep -v 'spurious network error'; then
    fail "cargo package gave warnings"
  fi
  for crate in watchpost watchpost-xds watchpost-store watchpost-watch watchpost-internals; do
    mkdir "unpacked/$crate"
    tar -xzmf packaging/package/"$crate"-[0-9]*.crate -C "unpacked/$crate" --strip-components 1
  done
}

# Prints, as a program, the README's first Rust example that holds the text $1.
example() {
  awk -v wanted="$1" '
    /^```rust/ { inside = 1; code = ""; next }
    inside && /^```/ {
      inside = 0
      if (wanted != "" && !index(code, wanted)) next
      print (code ~ /fn main\(/ ? code : "fn main() -> impl std::process::Termination {\n" code "}")
      found = 1
      exit
    }
    inside { sub(/^ *#( |$)/, ""); code = code $0 "\n" }
    END { exit !found }
  ' "$root/README.md" || fail "README.md has no such Rust example: $1"
}

# Runs the examples in a new crate, named $1, whose dependencies come on standard input.
run_examples() {
  cargo new --quiet --vcs none "$1"
  cat >>"$1/Cargo.toml"
  mkdir "$1/src/bin"
  example "" >"$1/src/main.rs"
  example "Catalog::new" >"$1/src/bin/catalog.rs"
  for program in "$1" catalog; do
    cargo run --manifest-path "$1/Cargo.toml" --bin "$program"
  done
}

ask() {
  curl --silent --show-error --fail --noproxy '*' --max-time 30 "$@"
}

try_server() {
  local address='' answer
  : >server.log
  installed/bin/watchpost serve --http 127.0.0.1:0 2>>server.log &
  server=$!
  for _ in {1..300}; do
    address=$(sed -n 's|.*listening on \(http://127\.0\.0\.1:[0-9]*\)$|\1|p' server.log)
    if [[ -n $address ]] || ! kill -0 "$server" 2>/dev/null; then break; fi
    sleep 0.1
  done
  [[ -n $address ]] || fail "the server did not start: $(cat server.log)"

  ask --request PUT --output /dev/null "$address/v1/catalog/register" \
    --data '{"Node": "a", "Address": "10.0.0.1", "Service": {"Service": "web", "Port": 8080}}'
  answer=$(ask "$address/v1/catalog/service/web")
  [[ $answer == *'"ServicePort":8080'* ]] || fail "the server does not have the service: $answer"

  kill "$server"
  wait "$server" || fail "the server did not stop cleanly: $(cat server.log)"
  server=
}

step "The library has no async runtime"
check_no_runtime

step "Packaging"
package

step "The README's examples, from the packages"
run_examples from-packages <<EOF
watchpost = "*"
watchpost-store = "*"

[patch.crates-io]
watchpost = { path = "../unpacked/watchpost" }
watchpost-store = { path = "../unpacked/watchpost-store" }
watchpost-watch = { path = "../unpacked/watchpost-watch" }
watchpost-internals = { path = "../unpacked/watchpost-internals" }
EOF

step "The README's examples, from $url"
run_examples from-git <<EOF
watchpost = { git = "$url" }
watchpost-store = { git = "$url" }
EOF

step "Installing the server from $url"
cargo install --locked --git "$url" --root installed "$@" watchpost-server
try_server

step "All is well"
