//! What legacy intentions mean, worked out with none of the library's code.

use std::collections::BTreeSet;

/// Every name that a row may have, and one that none has.
const CALLERS: [&str; 4] = ["web", "API", "db", "other"];

/// A namespace and a name.
pub type Side = (&'static str, &'static str);

#[derive(Clone, Debug)]
pub struct Row {
    pub id: String,
    pub source: Side,
    pub destination: Side,
    pub allows: bool,
}

pub fn calls() -> impl Iterator<Item = (&'static str, &'static str)> {
    CALLERS.into_iter().flat_map(|source| CALLERS.map(|destination| (source, destination)))
}

pub fn deciding<'a>(rows: &'a [Row], source: &str, destination: &str) -> Option<&'a Row> {
    let covers = |(namespace, name): Side, service: &str| {
        let fits = |pattern: &str, text| pattern == "*" || pattern.eq_ignore_ascii_case(text);
        fits(namespace, "default") && fits(name, service)
    };
    let wildcards = |(namespace, name): Side| u8::from(namespace == "*") + u8::from(name == "*");
    rows.iter()
        .filter(|row| covers(row.source, source) && covers(row.destination, destination))
        .min_by_key(|row| (wildcards(row.destination), wildcards(row.source)))
}

/// The IDs of the rows that decide some call.
pub fn deciding_ids(rows: &[Row]) -> BTreeSet<String> {
    let found = calls().filter_map(|(source, destination)| deciding(rows, source, destination));
    found.map(|row| row.id.clone()).collect()
}
