//! Imports run one way: each folder of `src/` uses only those on the lines above it.

use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: [&[&str]; 6] = [
    &["net"],
    &["agent", "cluster", "remote", "import"],
    &["node"],
    &["host", "ui"],
    &["dns", "http", "grpc"],
    &["cli"],
];

/// A folder's own tests may use any other.
fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(_) if path.ends_with("tests") => Vec::new(),
        Ok(entries) => entries.flat_map(|it| sources(&it.expect("it is listed").path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn each_folder_uses_only_those_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut above = Vec::new();
    for layer in LAYERS {
        for folder in layer {
            for file in sources(&root.join(folder)) {
                for path in fs::read_to_string(&file).unwrap().split("crate::").skip(1) {
                    let used = path.split(|c: char| !c.is_alphanumeric()).next().unwrap();
                    let is_allowed = used == *folder || above.contains(&used);
                    assert!(is_allowed, "{} uses crate::{used}", file.display());
                }
            }
        }
        above.extend_from_slice(layer);
    }
}
