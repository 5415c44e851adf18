//! Builds a crate's real sources with shuttle's locks in place of its own.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(shuttle)");
    println!("cargo::rustc-cfg=shuttle");
    println!("cargo::rerun-if-changed=../build.rs");
}
