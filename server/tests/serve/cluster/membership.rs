//! Members that come late, fall behind, lose their folder, join and leave.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use futures_util::future::join_all;
use http_body_util::BodyExt;
use hyper::Request;
use serde_json::{Value, json};
use tokio::runtime::Builder;
use tonic::body::Body;
use tonic::codegen::Service;

use super::group::Group;
use super::load::Load;
use super::until;
use crate::grpc_client::Channel;

const CAUGHT_UP: &str = "caught up from the leader's snapshot";
const COMPACT_OFTEN: [&str; 2] = ["--compact-after", "20"];

fn peer(method: &str, address: &str) -> String {
    format!("{method} /v1/operator/raft/peer?address={address}")
}

#[test]
fn a_late_a_lagging_and_a_wiped_member_catch_up_from_a_snapshot() {
    let mut group = Group::started(&COMPACT_OFTEN);
    group.lose_third();
    group.until_healthy();
    let load = Load::on(&group);
    load.until_more(50, &[0, 1]);
    group.until_compacted_beyond(2);
    group[2].start();
    group[2].until_logged(CAUGHT_UP);
    group.until_healthy();

    let lagging = group.follower();
    let others = group.others(lagging);
    group[lagging].client.register("web", 79);
    let caller = group[lagging].client.block_on("web", "stale");
    group.cut_off(lagging);
    group[others[0]].client.register("web", 80);
    until("it is missed", || {
        let seats = group.seats(others[0]);
        seats.iter().any(|it| it["Address"] == group[lagging].grpc && it["Healthy"] == false)
    });
    group.until_compacted_beyond(lagging);
    let snapshots = || group[lagging].log().matches(CAUGHT_UP).count();
    let before = snapshots();
    group.mend();
    assert_eq!(caller.join().unwrap(), json!([80]));
    until("it has taken a snapshot", || snapshots() > before);
    // Though the others take snapshots faster than it can load them.
    load.until_more(5, &[lagging]);

    // The leader, so that the others must elect one while it asks for its place.
    let wiped = group.leader();
    let id = |group: &Group| {
        let seats = group.seats(group.others(wiped)[0]);
        let at_its_address = seats.iter().filter(|it| it["Address"] == group[wiped].grpc);
        Vec::from_iter(at_its_address.map(|it| it["ID"].clone()))
    };
    let former = id(&group);
    group[wiped].kill();
    group[wiped].wipe();
    group.until_compacted_beyond(wiped);
    group[wiped].start();
    group[wiped].until_logged(CAUGHT_UP);
    until(
        "it has replaced its former self",
        || matches!(&id(&group)[..], [new] if *new != former[0]),
    );
    group.until_healthy();

    // What came as a snapshot is on its disk.
    group[wiped].kill();
    group[wiped].start();
    load.until_more(5, &[0, 1, 2]);
    load.assert_kept_by(group.running());
    group.until_equal();
}

#[test]
fn a_member_is_added_and_then_a_follower_and_the_leader_are_removed() {
    let mut group = Group::of(4, &COMPACT_OFTEN);
    (0..3).for_each(|n| group[n].start());
    group.until_healthy();
    let (load, asked) = (Load::on(&group), group[group.follower()].client.clone());
    load.until_more(30, &[0, 1, 2]);
    asked.ask(&peer("PUT", &group[3].grpc), "").is(400, "");
    asked.ask(&peer("PUT", "no-port"), "").is(400, "HOST:PORT");
    asked.ask(&peer("DELETE", &group[3].grpc), "").is(404, "no such member");

    group.until_compacted_beyond(3);
    group[3].start();
    group[3].until_logged("must be added");
    assert_eq!(group.seats(0).len(), 3);
    asked.ask(&peer("PUT", &group[3].grpc), "").is(200, "true");
    group[3].until_logged(CAUGHT_UP);
    group.until_healthy();
    load.until_more(5, &[0, 1, 2, 3]);

    for (left, choose) in [(3, Group::follower as fn(&Group) -> usize), (2, Group::leader)] {
        let leaving = choose(&group);
        let others = group.others(leaving);
        let client = group[others[0]].client.clone();
        // It is refused while too few seem healthy, and a try whose answer was lost may have worked.
        until("it is removed", || {
            [200, 404].contains(&client.ask(&peer("DELETE", &group[leaving].grpc), "").status)
        });
        // It still runs, and must not disturb the rest.
        load.until_more(10, &others);
        assert_eq!(group.seats(others[0]).len(), left);
        until("its record is gone", || client.ports("consul").as_array().unwrap().len() == left);
        group[leaving].kill();
        group.until_healthy();
    }
    load.assert_kept_by(group.running());
    group.until_equal();
}

#[test]
fn two_that_have_lost_their_folders_do_not_found_the_cluster_again() {
    let mut group = Group::started(&[]);
    group[0].client.register("web", 80);
    group.iter_mut().for_each(|member| member.kill());
    for member in &mut group[1..] {
        member.wipe();
        member.start();
    }
    let founded = |group: &Group| {
        let marker = std::fs::read(group[1].folder().join("watchpost.json")).unwrap();
        serde_json::from_slice::<serde_json::Value>(&marker).unwrap()["Identity"]["IsFounder"]
            .take()
    };
    group[1].client.ask_once("GET /v1/catalog/nodes?stale", "").unwrap().is(503, "has not joined");
    assert_eq!(founded(&group), json!(null));
    group[0].start();
    until("it has found the old cluster", || !founded(&group).is_null());
    assert_eq!(founded(&group), false);
}

/// Servers with empty folders would take it for a fellow founder, and outvote its log.
#[test]
fn a_member_that_is_starting_never_says_that_it_has_no_past() {
    let mut group = Group::started(&[]);
    group.iter_mut().for_each(|member| member.kill());
    for member in group.iter_mut() {
        let (address, has_started) = (member.grpc.clone(), AtomicBool::new(false));
        let greet = async {
            while tokio::net::TcpStream::connect(&address).await.is_err() {}
            let channel = Channel::at(&address).await;
            let keep_asking = |_| async {
                while !has_started.load(Ordering::Relaxed) {
                    let hello =
                        Request::post(format!("http://{address}/watchpost.cluster.v1/hello"));
                    let hello = hello.body(Body::new("null".to_owned())).unwrap();
                    let answer = channel.clone().call(hello).await.unwrap().collect().await;
                    let answer: Value =
                        serde_json::from_slice(&answer.unwrap().to_bytes()).unwrap();
                    assert_eq!(answer["HasHistory"], true);
                    assert!(answer["Identity"].is_object(), "{answer}");
                }
            };
            join_all((0..32).map(keep_asking)).await;
        };
        thread::scope(|scope| {
            scope.spawn(|| {
                Builder::new_current_thread().enable_all().build().unwrap().block_on(greet);
            });
            member.start();
            has_started.store(true, Ordering::Relaxed);
        });
        member.kill();
    }
}
