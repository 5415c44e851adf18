//! Counts the situations that the generated runs reach, so that the test cannot quietly go slack.

use std::cell::RefCell;
use std::collections::BTreeMap;

const SITUATIONS: &[&str] = &[
    "node renamed",
    "node renamed onto another",
    "name taken over",
    "node ID erased",
    "node deleted with instances",
    "instance renamed",
    "instance changed kind",
    "proxy retargeted",
    "check moved",
    "record came and went in one command",
    "import",
    "no change",
    "swap won",
    "delete-cas won",
    "writes rolled back",
    "Invalid",
    "MissingNode",
    "MissingService",
    "MissingCheck",
    "NameReserved",
    "IdTaken",
    "Stale",
    "wildcard result changed",
    "selected result changed",
    "result emptied",
    "found by ID prefix",
];

#[derive(Debug, Default)]
pub struct Reached(RefCell<BTreeMap<String, usize>>);

impl Reached {
    pub fn note_if(&self, situation: &str, reached: bool) {
        if reached {
            *self.0.borrow_mut().entry(situation.to_owned()).or_default() += 1;
        }
    }

    /// Each kind of query must also have had its result change.
    pub fn assert_each_at_least(&self, times: usize) {
        let counts = self.0.borrow();
        println!("{counts:#?}");
        let queries = crate::query::all().into_iter().map(|query| query.kind());
        for situation in SITUATIONS.iter().map(ToString::to_string).chain(queries) {
            assert!(counts.get(&situation) >= Some(&times), "too few runs reach {situation:?}");
        }
    }
}
