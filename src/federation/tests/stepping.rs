use super::{allow, apply_all, deny, legacy_catalog};
use crate::catalog::{ApplyError, Catalog, Command, FederationOp, IntentionFormat, IntentionOp};
use crate::datacenters::Replica;
use crate::federation::Stage;
use crate::federation::primary::{Plan, plan};
use crate::federation::secondary::next_step;
use crate::federation::term::Replicated;
use crate::model::config::{HttpPermission, Intention, IntentionAction, IntentionPermission};

fn plan_of(catalog: &Catalog) -> Plan {
    plan(catalog.read().view()).expect("the rows are valid")
}

fn write_entries(catalog: &Catalog) {
    apply_all(catalog, plan_of(catalog).edits.into_iter().map(FederationOp::Stage));
}

fn ids(catalog: &Catalog) -> Vec<String> {
    catalog.read().view().intentions().value.into_iter().map(|it| it.id).collect()
}

fn legacy(rows: Vec<Intention>) -> Replica<Intention> {
    Replica::new(7, IntentionFormat::Legacy, rows)
}

fn switched_at(index: u64) -> Replica<Intention> {
    Replica::new(index, IntentionFormat::ConfigEntry, Vec::new())
}

fn replicated(local: &Catalog, primary_index: u64, has_intentions: bool) -> Option<Replicated> {
    let local_index = local.read().view().intention_indexes().1;
    Some(Replicated { primary_index, local_index, has_intentions })
}

fn step(
    local: &Catalog,
    primary: &Replica<Intention>,
    replicated: Option<Replicated>,
) -> (Stage, Vec<Command>) {
    next_step(local.read().view(), true, Some(primary), replicated).expect("the rows are valid")
}

#[test]
fn the_switch_gives_both_tables_its_index() {
    let catalog = legacy_catalog(vec![deny("a", "web", "db")]);
    write_entries(&catalog);
    catalog.apply_at(50, plan_of(&catalog).switch).unwrap();
    let snapshot = catalog.read();
    assert_eq!(Replica::of_legacy_intentions(snapshot.view()).value, switched_at(50));
    assert_eq!(Replica::of_config_entries(snapshot.view()).value.index, 50);
}

#[test]
fn a_plan_removes_what_was_written_for_rows_that_have_gone() {
    let catalog = legacy_catalog(vec![deny("a", "web", "db"), deny("b", "web", "api")]);
    write_entries(&catalog);
    assert!(plan_of(&catalog).edits.is_empty());
    catalog.apply(Command::LegacyIntentions { delete: vec!["b".into()], put: vec![] }).unwrap();
    write_entries(&catalog);
    catalog.apply(plan_of(&catalog).switch).unwrap();
    assert_eq!(ids(&catalog), ["a"]);
}

#[test]
fn the_switch_is_refused_if_either_table_has_changed() {
    let catalog = legacy_catalog(vec![allow("a", "web", "db")]);
    let outdated = plan_of(&catalog).edits.remove(0);
    let denial = Command::legacy_intentions(vec![deny("a", "web", "db")]);
    for change in [denial, FederationOp::Stage(outdated).into()] {
        write_entries(&catalog);
        let switch = plan_of(&catalog).switch;
        assert!(catalog.apply(change).unwrap().changed);
        assert!(matches!(catalog.apply(switch), Err(ApplyError::Stale { .. })));
    }
}

#[test]
fn a_secondary_switches_only_once_it_has_the_entries_of_the_primarys_switch() {
    let local = legacy_catalog(vec![deny("a", "web", "db")]);
    let changed_since = replicated(&local, 50, true).map(|it| Replicated { local_index: 0, ..it });
    for behind in [None, replicated(&local, 49, true), replicated(&local, 50, false), changed_since]
    {
        assert_eq!(step(&local, &switched_at(50), behind), (Stage::WaitingForEntries, vec![]));
    }
    let level = replicated(&local, 50, true);
    let too_soon = next_step(local.read().view(), false, Some(&switched_at(50)), level);
    assert_eq!(too_soon, Ok((Stage::WaitingForServers, vec![])));

    let (stage, commands) = step(&local, &switched_at(50), level);
    assert_eq!(stage, Stage::CleaningUp);
    apply_all(&local, commands);
    assert!(local.read().view().has_switched());
}

#[test]
fn an_empty_primary_has_not_thereby_switched() {
    for local in [Catalog::new(), legacy_catalog(vec![deny("a", "web", "db")])] {
        let (stage, commands) = step(&local, &legacy(vec![]), replicated(&local, 99, false));
        assert_eq!(stage, Stage::WaitingForPrimary);
        apply_all(&local, commands);
        assert_eq!(local.read().view().intention_format().value, IntentionFormat::Legacy);
        assert!(ids(&local).is_empty());
        assert!(step(&local, &legacy(vec![]), None).1.is_empty());
    }
}

#[test]
fn an_incoming_row_with_permissions_is_named_and_nothing_is_copied() {
    let http = HttpPermission::new().with_path_prefix("/");
    let permission = IntentionPermission::new(IntentionAction::Allow, http);
    let rows = vec![deny("a", "api", "db"), allow("b", "web", "db").with_permission(permission)];
    let error = next_step(Catalog::new().read().view(), true, Some(&legacy(rows)), None);
    let error = error.unwrap_err().to_string();
    assert!(error.starts_with(r#"intention "b" (from "web" to "db"): Permissions"#), "{error}");
}

#[test]
fn a_new_secondary_does_not_hide_the_primarys_entries_behind_an_empty_table() {
    let (local, primary) = (Catalog::new(), legacy(vec![deny("a", "web", "db")]));
    let (_, late) = step(&local, &primary, replicated(&local, 1, false));
    let outdated = replicated(&local, 1, false);
    // The entries arrive before the news that the legacy table has been emptied.
    local.apply(IntentionOp::Set(deny("", "web", "db"))).unwrap();
    for known in [outdated, None, replicated(&local, 9, true)] {
        assert!(step(&local, &primary, known).1.is_empty());
    }
    assert_eq!(local.apply(late[0].clone()), Err(ApplyError::IntentionsMigrated));
}

#[test]
fn a_new_secondarys_own_intentions_give_way_to_a_legacy_primarys() {
    let (local, primary) = (Catalog::new(), legacy(vec![deny("a", "web", "db")]));
    local.apply(IntentionOp::Set(allow("", "web", "db"))).unwrap();
    let (_, late) = step(&local, &primary, replicated(&local, 1, false));
    local.apply(IntentionOp::Set(allow("", "api", "db"))).unwrap();
    assert!(matches!(local.apply(late[0].clone()), Err(ApplyError::Stale { .. })));

    apply_all(&local, step(&local, &primary, replicated(&local, 1, false)).1);
    assert_eq!(ids(&local), ["a"]);
}
