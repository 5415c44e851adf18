//! What the catalog's side does about agents that go silent.

use std::time::Duration;

use serde_json::json;
use watchpost::NodeId;
use watchpost::agent::Heartbeats;

use crate::support::*;

/// Looks each second of `seconds`, and applies what is due.
fn look(site: &Site, heard: &mut Heartbeats, seconds: std::ops::Range<u64>) {
    for second in seconds {
        for command in heard.corrections(site.catalog.read().view(), Duration::from_secs(second)) {
            site.catalog.apply(command).expect("it is valid");
        }
    }
}

fn silent_host() -> Site {
    let site = Site::new();
    let _until_it_shows_life = site.host(1);
    site.until_listed(&["serfHealth=passing"]);
    site
}

#[test]
fn a_node_is_critical_twenty_seconds_after_its_own_agent_was_last_heard_and_goes_after_three_days()
{
    let (site, mut heard) = (silent_host(), Heartbeats::new());
    let hear = |heard: &mut Heartbeats, id, second| {
        heard.hear(
            site.catalog.read().view(),
            NODE,
            Some(NodeId::from_u128(id)),
            Duration::from_secs(second),
        )
    };
    look(&site, &mut heard, 0..15);
    assert!(hear(&mut heard, 1, 15));
    look(&site, &mut heard, 15..35);
    assert!(!hear(&mut heard, 2, 34));
    assert_eq!(site.listed(), ["serfHealth=passing"]);
    look(&site, &mut heard, 35..36);
    assert_eq!(site.listed(), ["serfHealth=critical"]);

    let end = 15 + Heartbeats::ABSENCE.as_secs();
    (40..end).step_by(5).for_each(|second| look(&site, &mut heard, second..second + 1));
    assert_eq!(site.catalog.read().view().agents().value.len(), 1);
    look(&site, &mut heard, end..end + 1);
    assert!(
        site.catalog
            .stats()
            .tables
            .iter()
            .all(|it| it.rows == 0 || it.name == "indexes" || it.name == "scopes")
    );
}

#[test]
fn neither_a_new_leader_nor_one_that_was_paused_marks_anybody() {
    let (site, mut heard) = (silent_host(), Heartbeats::new());
    look(&site, &mut heard, 0..19);
    look(&site, &mut heard, 100..119);
    look(&site, &mut Heartbeats::new(), 119..138);
    assert_eq!(site.listed(), ["serfHealth=passing"]);
}

#[test]
fn what_a_server_that_has_left_was_running_is_removed() {
    let site = Site::new();
    register(&site.agent(), json!({"Name": "web", "Check": {"TTL": "1s", "Status": "passing"}}));
    look(&site, &mut Heartbeats::new(), 0..21);
    assert!(site.listed().is_empty());
}
