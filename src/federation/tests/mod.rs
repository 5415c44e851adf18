//! The parts of the migration and of replication that need no thread.

mod converting;
mod diffing;
mod pacing;
mod stepping;

use crate::catalog::{Catalog, Command};
use crate::model::config::{Intention, IntentionAction};

/// Each side is `name` or `namespace/name`.
fn row(id: &str, source: &str, destination: &str, action: IntentionAction) -> Intention {
    let [source, destination] =
        [source, destination].map(|side| side.split_once('/').unwrap_or(("default", side)));
    let mut row = Intention::new(source.1, destination.1, action).with_id(id);
    (row.source_namespace, row.destination_namespace) = (source.0.into(), destination.0.into());
    row.normalize();
    row
}

fn allow(id: &str, source: &str, destination: &str) -> Intention {
    row(id, source, destination, IntentionAction::Allow)
}

fn deny(id: &str, source: &str, destination: &str) -> Intention {
    row(id, source, destination, IntentionAction::Deny)
}

#[track_caller]
fn apply_all<C: Into<Command>>(catalog: &Catalog, commands: impl IntoIterator<Item = C>) {
    for command in commands {
        catalog.apply(command).expect("the command is accepted");
    }
}

fn legacy_catalog(rows: Vec<Intention>) -> Catalog {
    let catalog = Catalog::new();
    apply_all(&catalog, [Command::legacy_intentions(rows)]);
    catalog
}
