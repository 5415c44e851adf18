//! Imports run one way: each part of `src/` uses only those before it, and no files or folders of
//! the library or the server import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// The last four only gather names for users.
const LAYERS: [&str; 18] = [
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
    "agent",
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

/// A module's path from its crate's root.
type Module = Vec<String>;

/// The text of each module of the crate in `folder`.
fn modules(folder: &str) -> BTreeMap<Module, String> {
    let root = Path::new(folder);
    let read = |file: PathBuf| {
        let path = file.strip_prefix(root).expect("it is in the crate").with_extension("");
        let parts = path.iter().map(|part| part.to_string_lossy().into_owned());
        let module = parts.filter(|part| !["mod", "lib", "main"].contains(&&**part)).collect();
        (module, fs::read_to_string(&file).expect("it is text"))
    };
    let is_rust = |file: &PathBuf| file.extension().is_some_and(|it| it == "rs");
    sources(root).into_iter().filter(is_rust).map(read).collect()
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
    let modules = modules("src");
    assert!(modules.len() > LAYERS.len());

    let mut found = Vec::new();
    for (module, code) in modules.iter().filter(|(module, _)| !module.is_empty()) {
        found.extend(violations(&Vec::from_iter(module.iter().map(String::as_str)), code));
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

/// The paths that one file mentions, outside its comments, strings and tests.
#[derive(Default)]
struct Mentions {
    /// What each name that a `use` brings in stands for.
    imported: BTreeMap<String, Vec<String>>,
    /// All but those that the file only passes on from its children.
    needed: Vec<Vec<String>>,
}

impl Mentions {
    fn of(text: &str) -> Self {
        static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            let ignored = r##"//.*|'\\?"'|(?s:r#".*?"#|"(\\.|[^"\\])*"|#\[cfg\(test\)\]\nmod [a-z_]+ \{.*)|pub\(in [^)]*\)"##;
            let import = r"(?m)^ *(pub[(a-z)]* )?use ([^;]*);";
            let path = r"[a-zA-Z0-9_]+(::[a-zA-Z0-9_]+)*";
            [ignored, import, path].map(|pattern| Regex::new(pattern).expect("it is valid"))
        });
        let [ignored, import, path] = &*PATTERNS;
        let code = ignored.replace_all(
            text,
            |found: &regex::Captures<'_>| {
                if found[0].starts_with("pub") { "pub" } else { "" }
            },
        );
        let body = import.replace_all(&code, "");
        let in_body = Vec::from_iter(path.find_iter(&body).map(|it| split(it.as_str())));

        let mut mentions = Self::default();
        for statement in import.captures_iter(&code) {
            for leaf in leaves(&statement[2]) {
                let (path, alias) = leaf.split_once(" as ").unwrap_or((&leaf, ""));
                let path = split(path.trim_end_matches("::self"));
                let name = if alias.is_empty() { &path[path.len() - 1] } else { alias };
                let is_passed_on = statement.get(1).is_some()
                    && !["crate", "super"].contains(&&*path[0])
                    && !in_body.iter().any(|used| used[0] == name);
                mentions.imported.insert(name.to_owned(), path.clone());
                mentions.needed.extend((!is_passed_on).then_some(path));
            }
        }
        mentions.needed.extend(in_body.into_iter().filter(|path| path.len() > 1));
        mentions
    }
}

fn split(path: &str) -> Vec<String> {
    path.split("::").map(str::to_owned).collect()
}

/// `a::{b, c::{d, e}}` has the leaves `a::b`, `a::c::d` and `a::c::e`.
fn leaves(tree: &str) -> Vec<String> {
    let (mut prefixes, mut leaves) = (Vec::new(), Vec::new());
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let text = piece.trim_end_matches(['{', '}', ',']).trim();
        if piece.ends_with('{') {
            prefixes.push(text);
        } else if !text.is_empty() {
            leaves.push(prefixes.concat() + text);
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    leaves
}

/// The file that defines what `path` names in the file `from`, unless another crate does.
fn definer(files: &BTreeMap<Module, Mentions>, from: &Module, path: &[String]) -> Option<Module> {
    let mut at = from.clone();
    for (position, name) in path.iter().enumerate() {
        let child = [&at[..], std::slice::from_ref(name)].concat();
        let imported = files[&at].imported.get(name);
        match &**name {
            "crate" => at.clear(),
            "super" => drop(at.pop()),
            "self" => {}
            _ if files.contains_key(&child) => at = child,
            _ => match imported.filter(|origin| origin[0] != *name) {
                Some(origin) => {
                    return definer(files, &at, &[origin, &path[position + 1..]].concat());
                }
                None => return (position > 0).then_some(at),
            },
        }
    }
    Some(at)
}

/// Each import that is part of a circle. It counts as one between the two files, or the two folders
/// around them, that are side by side. A folder's `mod.rs` is one of the files in it.
fn circles(modules: &BTreeMap<Module, String>) -> BTreeSet<String> {
    let files =
        BTreeMap::from_iter(modules.iter().map(|(it, text)| (it.clone(), Mentions::of(text))));
    let mut imports = BTreeMap::<String, BTreeMap<String, String>>::new();
    for (from, mentions) in files.iter().filter(|(it, _)| !it.iter().any(|part| part == "tests")) {
        for path in &mentions.needed {
            let Some(to) = definer(&files, from, path).filter(|to| to != from) else { continue };
            let shared = from.iter().zip(&to).take_while(|(left, right)| left == right).count();
            let sibling = |module: &Module| match module.get(..=shared) {
                Some(path) => path.join("/"),
                None => format!("{}/mod.rs", module.join("/")),
            };
            let example = format!("{} uses {}", from.join("/"), path.join("::"));
            imports.entry(sibling(from)).or_default().entry(sibling(&to)).or_insert(example);
        }
    }
    let reaches = |start: &String, goal: &String| {
        let (mut pending, mut seen) = (vec![start], BTreeSet::new());
        while let Some(next) = pending.pop() {
            if seen.insert(next) {
                pending.extend(imports.get(next).into_iter().flat_map(BTreeMap::keys));
            }
        }
        seen.contains(goal)
    };
    let mut found = BTreeSet::new();
    for (from, targets) in &imports {
        for (to, example) in targets.iter().filter(|(to, _)| reaches(to, from)) {
            found.insert(format!("{from} -> {to} ({example})"));
        }
    }
    found
}

#[test]
fn no_files_or_folders_import_each_other_in_a_circle() {
    let mut found = circles(&modules("src"));
    // The library's published package comes without the server.
    if Path::new("server").exists() {
        found.extend(circles(&modules("server/src")).iter().map(|it| format!("server: {it}")));
    }
    assert!(found.is_empty(), "these imports are in circles: {found:#?}");
}

#[test]
fn a_circle_is_found() {
    let imports_in_circles = |a: &str, x: &str, y: &str, b: &str| {
        let files = [("a", a), ("a::x", x), ("a::y", y), ("b", b)];
        let files = files.map(|(module, text)| (split(module), text.to_owned()));
        circles(&files.into_iter().chain([(Vec::new(), String::new())]).collect()).len()
    };
    let passes_on = "pub use self::x::X;\npub(crate) use y::Y;";
    for (a, x, y, b, expected) in [
        (passes_on, "use super::{Parent, Y};", "", "use crate::a::X;", 0),
        (passes_on, "use super::Y;", "// See super::X.\nconst S: &str = \"super::X\";", "", 0),
        (passes_on, "use super::Y;", "#[cfg(test)]\nmod tests {\n use crate::a::X;\n}", "", 0),
        ("", "use super::y::Y;", "fn f() { super::x::g() }", "", 2),
        (passes_on, "use crate::{a::{Y as Z}};", "use super::X;", "", 2),
        ("pub use x::X;\nstruct Parent(X);", "use super::Parent;", "", "", 2),
        ("fn f() { x::g() }", "use super::y;", "use super::f;", "", 3),
        // No file is in a circle, but the folder is.
        (passes_on, "use crate::b::B;", "", "use crate::a::Y;", 2),
    ] {
        assert_eq!(imports_in_circles(a, x, y, b), expected, "{a} | {x} | {y} | {b}");
    }
}
