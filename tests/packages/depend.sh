#!/bin/sh
# Runs the crate's README example in a new project that depends on the output of `cargo package`.
set -eu
cd "$(dirname "$0")/../.."
place=$(mktemp -d)
trap 'rm -rf "$place"' EXIT
cargo package --quiet --locked --no-verify --allow-dirty --package tercet --target-dir "$place"
cd "$place"
mkdir tercet
tar --extract --gzip --file package/tercet-*.crate --directory tercet --strip-components 1
test -s tercet/LICENSE-APACHE && test -s tercet/LICENSE-MIT || exit
cargo new --quiet user
cd user
cargo add --quiet ndarray@0.17
cargo add --quiet --path ../tercet
sed -n '/^```rust$/,/^```$/{/^```/!p;}' ../tercet/README.md > src/main.rs
cargo run --quiet
# A dependency's `impl PartialEq<_> for usize` would leave the type of the draws ambiguous.
cat > src/main.rs <<'RUST'
fn main() -> tercet::Result<()> {
    let options = tercet::Multinomial::new(4).replacement(true).seed(1);
    assert_eq!(options.draw::<usize>(&[1.0, 2.0])?, options.draw(&[1.0, 2.0])?);
    Ok(())
}
RUST
cargo run --quiet
echo "the packaged crate works"
