//! What an import did, and what it could not do.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use watchpost::unstable::abridge;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sort {
    Entries,
    Nodes,
    Instances,
    Checks,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    Created,
    Updated,
    Removed,
    Unchanged,
    /// An agent of Watchpost's keeps the record.
    Agents,
}

impl Fate {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Created => "create",
            Self::Updated => "update",
            Self::Removed => "remove",
            Self::Unchanged | Self::Agents => "leave",
        }
    }
}

#[derive(Default)]
pub struct Report {
    counts: BTreeMap<(Sort, Fate), u64>,
    pub(super) left_out: BTreeSet<String>,
    /// Of what was brought, but not quite as it was.
    pub(super) notes: BTreeSet<String>,
    /// What a dry run would have done, in order.
    pub(super) planned: Vec<String>,
}

impl Report {
    pub(super) fn count(&mut self, sort: Sort, fate: Fate) {
        *self.counts.entry((sort, fate)).or_default() += 1;
    }

    pub(super) fn leave_out(&mut self, what: impl Display, why: impl Display) {
        self.left_out.insert(line(what, why));
    }

    pub(super) fn note(&mut self, what: impl Display, note: impl Display) {
        self.notes.insert(line(what, note));
    }

    pub(super) fn add(&mut self, other: Self) {
        for (key, count) in other.counts {
            *self.counts.entry(key).or_default() += count;
        }
        self.left_out.extend(other.left_out);
        self.notes.extend(other.notes);
        self.planned.extend(other.planned);
    }

    pub(super) fn total(&self, fate: Fate) -> u64 {
        self.counts.iter().filter(|((_, it), _)| *it == fate).map(|(_, count)| count).sum()
    }

    pub fn problems(&self) -> usize {
        self.left_out.len()
    }
}

/// Both parts may quote names from Consul, which must not steer a terminal.
fn line(what: impl Display, why: impl Display) -> String {
    let [what, why] = [what.to_string(), why.to_string()].map(abridge);
    format!("{what}: {why}").replace(char::is_control, " ")
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.planned.iter().try_for_each(|it| writeln!(f, "would {it}"))?;
        writeln!(f, "{:14}    created    updated    removed  unchanged    agents'", "")?;
        for (sort, name) in [
            (Sort::Entries, "config entries"),
            (Sort::Nodes, "nodes"),
            (Sort::Instances, "instances"),
            (Sort::Checks, "checks"),
        ] {
            write!(f, "{name:14}")?;
            for fate in [Fate::Created, Fate::Updated, Fate::Removed, Fate::Unchanged, Fate::Agents]
            {
                write!(f, "{:11}", self.counts.get(&(sort, fate)).unwrap_or(&0))?;
            }
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|it| writeln!(f, "note: {it}"))?;
        self.left_out.iter().try_for_each(|it| writeln!(f, "left out: {it}"))
    }
}

/// Why a record that differs from Consul's stays as it is.
pub(super) const NOT_OURS: &str =
    "Watchpost has a different one, which this import did not bring; --adopt replaces it";
