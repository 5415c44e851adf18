//! Members that are killed, frozen or cut off while clients write.

use std::collections::BTreeSet;
use std::thread;

use rustix::process::Signal;
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::client::{header, registration};
use super::group::Group;
use super::load::Load;
use super::member::Member;
use super::{eventually, until};
use crate::grpc_client::Channel;
use crate::support::PATIENCE;

const ALL: [usize; 3] = [0, 1, 2];

/// Opens `WatchServers` on one member. What it returns reads on until just the given ones are listed.
fn watch_servers(group: &Group, asked: usize) -> impl FnMut(&[usize]) + use<> {
    let ids = Vec::from_iter(group.iter().map(|member| {
        let node = group[asked].client.get(&format!("/v1/catalog/node/{}", member.name)).json();
        node["Node"]["ID"].as_str().expect("it has an ID").to_owned()
    }));
    let runtime = Runtime::new().expect("it starts");
    let opening = async { Channel::at(&group[asked].grpc).await.watch_servers(false, None).await };
    let mut lists = runtime.block_on(opening).expect("it is served");
    move |members| {
        let wanted = BTreeSet::from_iter(members.iter().map(|n| &ids[*n]));
        let reading = async {
            loop {
                let list = lists.message().await.expect("it is a list").expect("it goes on");
                if wanted == list.servers.iter().map(|server| &server.id).collect() {
                    break;
                }
            }
        };
        let outcome = runtime.block_on(async { timeout(PATIENCE, reading).await });
        assert!(outcome.is_ok(), "WatchServers never listed just {members:?}");
    }
}

#[test]
fn killing_the_leader_a_follower_or_all_three_loses_nothing() {
    let mut group = Group::started(&["--compact-after", "200"]);
    group[0].client.register("web", 79);
    let load = Load::on(&group);
    for (port, choose) in [(80, Group::leader as fn(&Group) -> usize), (81, Group::follower)] {
        load.until_more(10, &ALL);
        let victim = choose(&group);
        let others = group.others(victim);
        let mut until_listed = watch_servers(&group, others[0]);
        until_listed(&ALL);
        let callers = Vec::from_iter(others.iter().map(|n| group[*n].client.block_on("web", "")));

        group[victim].kill();
        group[others[1]].client.register("web", port);
        for caller in callers {
            assert_eq!(caller.join().unwrap(), json!([port]));
        }
        until_listed(&others);
        load.until_more(10, &others);
        group[victim].start();
        until_listed(&ALL);
    }

    load.until_more(10, &ALL);
    group.iter().for_each(|member| member.signal(Signal::KILL));
    group.iter_mut().for_each(|member| _ = member.until_exit());
    group[0].start();
    assert_eq!(group[0].client.ports("web?stale"), json!([81]), "it replays its log alone");
    group[1..].iter_mut().for_each(Member::start);
    load.until_more(10, &ALL);
    load.assert_kept_by(group.running());
    group.until_equal();
}

#[test]
fn a_leader_that_is_cut_off_says_so_and_serves_only_stale_reads() {
    let group = Group::started(&[]);
    let load = Load::on(&group);
    load.until_more(10, &ALL);
    let cut = group.leader();
    let (lonely, others) = (&group[cut].client, group.others(cut));
    let mut until_listed = watch_servers(&group, others[0]);
    until_listed(&ALL);
    lonely.register("web", 80);
    let caller = lonely.block_on("web", "stale");
    let contact = || {
        let answer = lonely.get("/v1/catalog/service/web?stale");
        let silence: u64 = header(&answer, "x-consul-lastcontact").parse().unwrap();
        (header(&answer, "x-consul-knownleader") == "true", silence)
    };
    until("it knows a leader", || contact().0);

    group.cut_off(cut);
    thread::scope(|scope| {
        let is_refused = |request: &'static str, body: String| {
            scope.spawn(move || lonely.ask_once(request, body).unwrap().is(503, ""));
        };
        // At once, while it still takes itself for the leader.
        is_refused("GET /v1/catalog/service/web?consistent", String::new());
        is_refused("PUT /v1/catalog/register", registration("unheard", 1));
        group[others[0]].client.register("web", 81);
        is_refused("GET /v1/catalog/service/web", String::new());

        let first = eventually("it knows no leader", || Some(contact()).filter(|it| !it.0)).1;
        until("the silence grows", || matches!(contact(), (false, later) if later > first + 500));
        assert_eq!(lonely.get("/v1/status/leader").json(), "");
        assert_eq!(lonely.ports("web?stale"), json!([80]));
        assert_eq!(lonely.ports("web?max_stale=1h"), json!([80]));
        is_refused("GET /v1/catalog/service/web?max_stale=100ms", String::new());
        until_listed(&others);
        load.until_more(10, &others);
        load.rest();
    });

    group.mend();
    load.resume();
    assert_eq!(caller.join().unwrap(), json!([81]));
    until_listed(&ALL);
    until("it has heard from the leader", || matches!(contact(), (true, ..=1000)));
    load.until_more(10, &ALL);
    load.assert_kept_by(group.running());
    group.until_equal();
    assert_eq!(lonely.ports("unheard"), json!([]));
}

#[test]
fn a_frozen_leader_is_replaced_and_serves_nothing_old_when_it_thaws() {
    let mut group = Group::started(&[]);
    let load = Load::on(&group);
    load.until_more(10, &ALL);
    let frozen = group.leader();
    let others = group.others(frozen);
    // Its connections stay open, and are silent.
    group[frozen].signal(Signal::STOP);
    group[others[0]].client.register("web", 80);
    load.until_more(10, &others);
    thread::scope(|scope| {
        for query in ["web", "web?consistent"] {
            let client = &group[frozen].client;
            scope.spawn(move || assert_eq!(client.ports(query), json!([80])));
        }
        group[frozen].signal(Signal::CONT);
    });
    load.until_more(10, &ALL);

    let leaving = group.leader();
    group[leaving].signal(Signal::TERM);
    assert!(group[leaving].until_exit().success());
    load.until_more(10, &group.others(leaving));
    load.assert_kept_by(group.running());
    group.until_equal();
}

#[test]
fn a_client_that_moves_to_a_member_that_is_behind_never_goes_back() {
    let group = Group::started(&[]);
    group[0].client.register("web", 80);
    group.until_equal();
    let behind = group.follower();
    group.cut_off(behind);
    let current = &group[group.others(behind)[0]].client;
    current.register("web", 81);
    let seen = current.get("/v1/catalog/service/web").index();

    let moved = group[behind].client.clone();
    let caller = thread::spawn(move || moved.ports(&format!("web?stale&index={seen}")));
    until("the query is blocked", || group[behind].client.metric("blocked_queries") == Some(1));
    group.mend();
    current.register("web", 82);
    assert_ne!(caller.join().unwrap(), json!([80]));
}
