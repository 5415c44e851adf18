//! A rolling restart under load.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::client::Client;
use super::group::Group;
use super::{PAUSE, until};

const WRITERS_PER_MEMBER: usize = 3;

/// Stops the writers, however the test ends.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Gives the index at which each instance was acknowledged. Each write removes its instance first,
/// so to apply one twice would leave it with another index.
fn keep_writing(
    client: &Client,
    name: &str,
    count: &AtomicUsize,
    is_over: &AtomicBool,
) -> Vec<(String, Value)> {
    let mut acknowledged = Vec::new();
    while !is_over.load(Ordering::Relaxed) {
        let id = format!("{name}-{}", acknowledged.len());
        let service = json!({"Service": "load", "ID": id});
        let operations = ["delete", "set"]
            .map(|verb| json!({"Service": {"Verb": verb, "Node": "a", "Service": service}}));
        match client.try_ask("PUT /v1/txn", json!(operations).to_string()) {
            Ok(answer) => {
                acknowledged
                    .push((id, answer.json()["Results"][0]["Service"]["CreateIndex"].take()));
                count.fetch_add(1, Ordering::Relaxed);
            }
            // Nothing was sent, and a client would try another member.
            Err(ureq::Error::Io(error)) if error.kind() == ErrorKind::ConnectionRefused => {
                thread::sleep(PAUSE);
            }
            Err(error) => panic!("{id} failed: {error}"),
        }
    }
    acknowledged
}

#[test]
fn a_rolling_restart_fails_no_write_and_applies_none_twice() {
    let mut group = Group::started(&[]);
    group[0].client.register("web", 80);
    let (counts, is_over) = ([0, 0, 0].map(AtomicUsize::new), AtomicBool::new(false));
    let acknowledged = thread::scope(|scope| {
        let (stop, mut writers) = (Stop(&is_over), Vec::new());
        for (member, count) in group.iter().zip(&counts) {
            for n in 0..WRITERS_PER_MEMBER {
                let (client, name) =
                    (Client::to(&member.client.address), format!("{}-{n}", member.name));
                let is_over = &is_over;
                writers.push(scope.spawn(move || keep_writing(&client, &name, count, is_over)));
            }
        }
        let until_all_take_writes = || {
            for count in &counts {
                let goal = count.load(Ordering::Relaxed) + 10;
                until("a member takes writes", || {
                    assert!(!writers.iter().any(|it| it.is_finished()), "a write failed");
                    count.load(Ordering::Relaxed) >= goal
                });
            }
        };
        for choose in [Group::leader, Group::follower, Group::leader, Group::leader] {
            until_all_take_writes();
            let member = choose(&group);
            group[member].signal(Signal::TERM);
            assert!(group[member].until_exit().success());
            group[member].start();
        }
        until_all_take_writes();
        drop(stop);
        BTreeMap::from_iter(writers.into_iter().flat_map(|it| it.join().unwrap()))
    });

    group.until_equal();
    let rows = group[0].client.get("/v1/catalog/node/a").json()["Services"].take();
    let rows = rows.as_object().unwrap().iter().filter(|(id, _)| *id != "web");
    let stored = BTreeMap::from_iter(rows.map(|(id, it)| (id.clone(), it["CreateIndex"].clone())));
    assert!(stored.values().all(Value::is_u64));
    assert!(stored == acknowledged, "the catalog is not what was acknowledged");
}
