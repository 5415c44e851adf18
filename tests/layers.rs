//! Imports run one way: each part of `src/` uses only those before it.

use std::fs;
use std::path::{Path, PathBuf};

/// The last four only gather names for users.
const LAYERS: [&str; 17] = [
    "runtime",
    "model",
    "filter",
    "chain",
    "catalog",
    "acl",
    "stream",
    "ready_servers",
    "certificates",
    "datacenters",
    "proxy",
    "peering",
    "federation",
    "config",
    "file",
    "mesh",
    "tables",
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|it| sources(&it.expect("it is listed").path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The paths in `code` that leave `module` for anything but an earlier layer. A name from the
/// crate's root is one, since it hides its layer. Comments may link anywhere.
fn violations(module: &[&str], code: &str) -> Vec<String> {
    let rank = |name: &str| LAYERS.iter().position(|layer| *layer == name);
    let own = rank(module[0]).unwrap_or_else(|| panic!("{} has no layer", module[0]));
    let climb = "super::".repeat(module.len());
    let mut found = Vec::new();
    for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
        // An indented `super` may be an inline module's, which has one more level to climb.
        let climb = if line.starts_with(' ') { format!("super::{climb}") } else { climb.clone() };
        for path in line.split("crate::").skip(1).chain(line.split(&climb).skip(1)) {
            let name = path.split(|c: char| !c.is_alphanumeric() && c != '_').next();
            if name.and_then(rank).is_none_or(|used| used > own) {
                found.push(format!("{}: {}", module.join("::"), line.trim()));
            }
        }
    }
    found
}

#[test]
fn each_part_uses_only_those_before_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = sources(&root);
    files.retain(|file| *file != root.join("lib.rs"));
    assert!(files.len() > LAYERS.len());

    let mut found = Vec::new();
    for file in files {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let parts = path.iter().map(|part| part.to_str().unwrap());
        let module: Vec<_> = parts.filter(|part| *part != "mod").collect();
        found.extend(violations(&module, &fs::read_to_string(&file).unwrap()));
    }
    assert!(found.is_empty(), "these import the wrong way: {found:#?}");
}

#[test]
fn an_import_the_wrong_way_is_found() {
    for (code, wrong) in [
        ("use crate::model::Node;", 0),
        ("use super::Catalog;", 0),
        ("/// See [`crate::proxy`].", 0),
        ("use crate::acl::Permissions;", 1),
        ("    let _ = crate::proxy::Manager::new;", 1),
        ("use super::super::stream::Topic;", 1),
        ("use crate::Catalog;", 1),
        ("use crate::{model, proxy};", 1),
    ] {
        assert_eq!(violations(&["catalog", "shared"], code).len(), wrong, "{code}");
    }
}
