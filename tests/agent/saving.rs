//! What outlasts a restart.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, UNIX_EPOCH};

use futures_lite::future::block_on;
use serde_json::json;
use watchpost::CheckStatus::{Critical, Passing};
use watchpost::agent::{AgentError, AgentOptions, Outcome};
use watchpost::{Catalog, Edition};

use crate::support::*;

fn stopped() -> Site {
    let site = Site::new();
    let agent = site.agent();
    let checks = json!([{"ID": "ttl", "TTL": "100s"}, {"ID": "up", "HTTP": "http://a", "Interval": "1h", "Header": {"K": ["v"]}}]);
    let sidecar = json!({"Check": {"ID": "alias", "AliasService": "web"}});
    register(
        &agent,
        json!({"Name": "web", "Checks": checks, "Connect": {"SidecarService": sidecar}}),
    );
    site.pass(1);
    due(&agent).pop().expect("it is due").finish(Outcome::Http(200, "OK".into(), Vec::new()));
    agent.report("ttl", Passing, "").expect("it is there");
    site.pass(5);
    agent.report("ttl", Passing, "").expect("it is there");
    block_on(agent.flush()).expect("it is saved");
    site
}

#[test]
fn a_result_outlasts_a_short_absence_and_a_ttl_runs_on_through_any() {
    for (absence, ttl, probed) in
        [(30, Passing, Passing), (99, Passing, Critical), (100, Critical, Critical)]
    {
        let site = stopped();
        site.pass(absence);
        let agent = site.agent();
        assert_eq!(["ttl", "up", "alias"].map(|id| state(&agent, id).0), [ttl, probed, probed]);
        site.pass(100 - absence);
        eventually("it expires", || state(&agent, "ttl").0 == Critical);
    }
}

#[test]
fn the_entries_of_version_1_load_whole() {
    let site = Site::new();
    *site.disk.entries.lock() = serde_json::from_str(include_str!("entries-v1.json")).unwrap();
    site.time.set_now(UNIX_EPOCH + Duration::from_secs(6));
    let agent = site.agent();
    site.until_listed(&["web", "web-sidecar-proxy", "alias=passing", "ttl=passing", "up=passing"]);
    site.pass(1);
    assert_eq!(due(&agent)[0].definition().header["K"], ["v"]);
    agent.deregister("web").unwrap();
    settle(&agent);
    assert_eq!((site.listed().len(), site.disk.entries.lock().len()), (0, 1));
}

#[test]
fn the_snapshot_fixture_says_which_records_are_its_agents() {
    let snapshot =
        Catalog::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/snapshot-v1-agents.snap"))
            .unwrap()
            .read();
    let node = snapshot.view().agent_node(NODE);
    assert_eq!((node.services.len(), node.checks.len()), (2, 3));
    assert!(node.services.iter().all(|it| it.is_kept) && node.checks.iter().all(|it| it.is_kept));
    assert!(snapshot.write_for(Edition::V1, Vec::new()).is_err());
}

#[test]
fn storage_that_is_damaged_or_newer_stops_the_start() {
    for (from, to, cause) in
        [("\"Version\":1", "\"Version\":2", "version 2"), ("\"Check\"", "s3cret", "damaged")]
    {
        let site = stopped();
        site.disk.entries.lock().values_mut().for_each(|it| *it = it.replace(from, to));
        let refusal = site
            .try_start(1, AgentOptions::new().with_storage(site.disk.clone()))
            .unwrap_err()
            .to_string();
        assert!(refusal.contains(cause) && !refusal.contains("s3cret"), "{refusal}");
    }
}

#[test]
fn a_failed_save_is_reported_and_made_good() {
    let site = Site::new();
    let agent = site.agent();
    site.disk.is_full.store(true, SeqCst);
    try_register(&agent, json!({"Name": "web"})).unwrap();
    assert_eq!(block_on(agent.settled()), Err(AgentError::Storage("the disk is full".into())));
    site.disk.is_full.store(false, SeqCst);
    site.pass(1);
    eventually("it is saved", || site.disk.entries.lock().len() == 2);
}
