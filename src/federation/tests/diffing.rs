use super::{allow, apply_all, deny, legacy_catalog};
use crate::catalog::{Catalog, Command, IntentionFormat};
use crate::datacenters::Replica;
use crate::federation::diff::{BATCH_BYTES, batches, legacy_commands};
use crate::federation::replicate::commands;
use crate::model::config::{
    ConfigEntry, Intention, IntentionAction, IntentionSource, ServiceDefaults, ServiceIntentions,
};

/// Each command as `-deleted +written`.
fn changes(local: &[Intention], wanted: &[Intention]) -> Vec<String> {
    let describe = |command| {
        let Command::LegacyIntentions { delete, put } = command else { panic!("{command:?}") };
        let deletes = delete.into_iter().map(|id| format!("-{id}"));
        Vec::from_iter(deletes.chain(put.into_iter().map(|it| format!("+{}", it.id)))).join(" ")
    };
    legacy_commands(local, wanted).into_iter().map(describe).collect()
}

/// About 32 KiB, so that eight do not fit in a batch.
fn bulky(mut row: Intention) -> Intention {
    row.meta = (0..64).map(|key| (key.to_string(), "x".repeat(512))).collect();
    row
}

#[test]
fn a_batch_fills_up_to_the_limit_and_no_further() {
    let sizes = vec![BATCH_BYTES - 1, 1, 1, BATCH_BYTES + 1, 1];
    let expected = [vec![BATCH_BYTES - 1, 1], vec![1], vec![BATCH_BYTES + 1], vec![1]];
    assert_eq!(batches(sizes, |size| *size), expected);
}

#[test]
fn a_row_that_fills_a_batch_travels_alone() {
    let large = allow("large", "a", "db").with_description("x".repeat(BATCH_BYTES - 1));
    let wanted = [large, allow("small", "b", "db")];
    assert_eq!(changes(&[allow("old", "c", "db")], &wanted), ["-old", "+large", "+small"]);
}

#[test]
fn deletes_come_first_and_equal_rows_are_left_alone() {
    let mut same = allow("d", "d", "db");
    let wanted = [deny("b", "b", "db"), allow("c", "c", "db"), same.clone()];
    (same.create_index, same.modify_index) = (7, 9);
    let local = [allow("a", "a", "db"), allow("b", "b", "db"), same];
    assert_eq!(changes(&local, &wanted), ["-a +b +c"]);
    assert!(changes(&local, &local).is_empty());
}

#[test]
fn rows_with_the_same_hash_are_told_apart() {
    let [old, new] = [("ab", "c"), ("a", "bc")]
        .map(|(key, value)| allow("a", "web", "db").with_meta(key, value));
    let hash = |row| serde_json::to_value(row).unwrap()["Hash"].as_str().unwrap().to_owned();
    assert_eq!(hash(&old), hash(&new));
    assert_eq!(changes(&[old], &[new]), ["+a"]);
}

#[test]
fn rows_trade_names_across_batches() {
    let named = |shift: usize| {
        let row = |at: usize| allow(&format!("id{at}"), &format!("s{}", (at + shift) % 20), "db");
        Vec::from_iter((0..20).map(row).map(bulky))
    };
    let catalog = legacy_catalog(named(0));
    let rows = || catalog.read().view().legacy_intentions().value;
    let commands = legacy_commands(&rows(), &named(10));
    assert_eq!(commands.len(), 6);
    apply_all(&catalog, commands);
    assert_eq!(catalog.read().view().intention("id3").value.unwrap().source_name, "s13");
    assert!(changes(&rows(), &named(10)).is_empty());
}

#[test]
fn entries_travel_in_bounded_batches() {
    let entry = |at| {
        let defaults = ServiceDefaults::new(format!("s{at}"));
        ConfigEntry::from(
            (0..60).fold(defaults, |it, key| it.with_meta(key.to_string(), "x".repeat(500))),
        )
    };
    let primary = Replica::new(9, IntentionFormat::ConfigEntry, (0..20).map(entry).collect());
    let local = Catalog::new();
    let (batches, faults) = commands(local.read().view(), &primary);
    assert_eq!((batches.len(), faults.len()), (3, 0));
    assert!(batches.iter().all(|it| serde_json::to_vec(it).unwrap().len() <= BATCH_BYTES));
    apply_all(&local, batches);
    assert_eq!(local.read().view().all_config_entries().value.len(), 20);
    assert!(commands(local.read().view(), &primary).0.is_empty());
}

#[test]
fn an_entry_that_the_write_normalises_is_written_once() {
    let unranked = IntentionSource::new("web", IntentionAction::Deny);
    let rows = vec![ServiceIntentions::new("db").with_source(unranked).into()];
    let (primary, local) = (Replica::new(9, IntentionFormat::ConfigEntry, rows), Catalog::new());
    apply_all(&local, commands(local.read().view(), &primary).0);
    assert_eq!(local.read().view().intentions().value[0].precedence, 9);
    assert_eq!(commands(local.read().view(), &primary), (Vec::new(), Vec::new()));
}

#[test]
fn intention_entries_are_not_copied_before_the_primary_has_switched() {
    let source = IntentionSource::new("web", IntentionAction::Deny);
    let rows = vec![ServiceIntentions::new("db").with_source(source).into()];
    let unfinished = Replica::new(9, IntentionFormat::Legacy, rows);
    assert!(commands(Catalog::new().read().view(), &unfinished).0.is_empty());
}
