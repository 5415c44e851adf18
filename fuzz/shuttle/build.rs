//! Builds a crate's real sources with shuttle's locks in place of its own.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(shuttle)");
    // The sources name features that these packages do not have.
    println!("cargo::rustc-check-cfg=cfg(feature, values(any()))");
    println!("cargo::rustc-cfg=shuttle");
    println!("cargo::rerun-if-changed=../build.rs");
}
