//! What runs on a cluster: its first contents, the migration, restores and peering.

use serde_json::{Value, json};

use super::client::{Client, registration};
use super::group::Group;
use super::until;
use crate::peering::GRPC;
use crate::support::{Server, column, file, path};

fn legacy_intention(destination: &str) -> String {
    let id = "5d1c7e0a-3b52-4f6e-9a41-0c8d2f7b6e13";
    json!([{"ID": id, "SourceName": "web", "DestinationName": destination, "Action": "deny"}])
        .to_string()
}

#[test]
fn files_fill_only_a_new_cluster_and_a_restore_reaches_every_member() {
    let (records, intentions) = (file(&registration("web", 80)), file(&legacy_intention("db")));
    let mut group = Group::of(3, &[]);
    group[0].start_with(&["--load", path(&records), "--legacy-intentions", path(&intentions)]);
    group[1..].iter_mut().for_each(|member| member.start());
    group.lose_third();
    let migrated = |client: &Client| {
        column(&client.get("/v1/config/service-intentions").json(), "/Name") == json!(["db"])
    };
    until("the leader has migrated", || migrated(&group[1].client));

    let (records, intentions) = (file(&registration("late", 1)), file(&legacy_intention("late")));
    let late = ["--load", path(&records), "--legacy-intentions", path(&intentions)];
    group[2].start_with(&late);
    group[2].until_logged("the cluster is not new");
    group[0].kill();
    group[0].start_with(&late);
    group[0].until_logged("the cluster is not new");
    group.until_healthy();
    for member in group.iter() {
        assert_eq!(
            [member.client.ports("web"), member.client.ports("late")],
            [json!([80]), json!([])]
        );
        assert!(migrated(&member.client));
    }

    // From another server, and large enough to take several entries of the log.
    let source = Server::start(&[]);
    let source_client = Client::to(&source.address);
    source_client.register("web", 8080);
    for n in 0..12 {
        let tags = Vec::from_iter((0..200).map(|n| format!("{n:0250}")));
        let service = json!({"Service": "big", "ID": format!("big-{n}"), "Port": 1, "Tags": tags});
        let body = json!({"Node": "a", "Address": "127.0.0.1", "Service": service});
        source_client.ask("PUT /v1/catalog/register", body.to_string()).is(200, "true");
    }
    let saved = source_client.snapshot();
    assert!(saved.len() > 512 << 10);
    group[0].client.register("doomed", 1);
    let callers = Vec::from_iter(group.iter().map(|member| member.client.block_on("web", "")));
    let follower = group[group.follower()].client.clone();
    follower.ask("PUT /v1/snapshot", &saved[..saved.len() - 1]).is(400, "");
    follower.ask("PUT /v1/snapshot", &saved).is(200, "");
    for caller in callers {
        assert_eq!(caller.join().unwrap(), json!([8080]));
    }
    // The members put their own records back.
    group.until_healthy();
    group[1].kill();
    group[1].start();
    group.until_equal();
    assert_eq!(group[1].client.ports("doomed"), json!([]));
    assert_eq!(group[1].client.ports("big"), json!(vec![1; 12]));
}

fn peer(acceptor: (&Client, &str), dialler: (&Client, &str)) {
    // An election may use a token up, so each try has its own.
    until("they are peers", || {
        let body = json!({"PeerName": dialler.1}).to_string();
        let token = acceptor.0.ask("POST /v1/peering/token", body).json()["PeeringToken"].take();
        let body = json!({"PeerName": acceptor.1, "PeeringToken": token}).to_string();
        dialler.0.ask("POST /v1/peering/establish", body).status == 200
    });
}

fn export_web(client: &Client, peers: &[&str]) {
    let consumers = Value::from_iter(peers.iter().map(|peer| json!({"Peer": peer})));
    let services = json!([{"Name": "web", "Consumers": consumers}]);
    let entry = json!({"Kind": "exported-services", "Name": "default", "Services": services});
    client.ask("PUT /v1/config", entry.to_string()).is(200, "true");
}

#[test]
fn peerings_in_both_directions_move_to_the_new_leader() {
    let mut group = Group::started(&[]);
    let servers =
        ["dc2", "dc3"].map(|name| Server::start(&[GRPC, ["--datacenter", name]].concat()));
    let [caller, called] = servers.each_ref().map(|server| Client::to(&server.address));
    let follower = group[group.follower()].client.clone();
    peer((&follower, "cluster"), (&caller, "caller"));
    peer((&called, "called"), (&follower, "cluster"));
    export_web(&follower, &["caller", "called"]);
    export_web(&caller, &["cluster"]);
    export_web(&called, &["cluster"]);

    let exchange = |group: &Group, port: u16| {
        let follower = &group[group.follower()].client;
        follower.register("web", port);
        for (name, peer) in [("caller", &caller), ("called", &called)] {
            peer.register("web", port + 1);
            until("the peer imports", || peer.ports("web?peer=cluster") == json!([port]));
            let imported = format!("web?peer={name}");
            until("the cluster imports", || follower.ports(&imported) == json!([port + 1]));
            until("a follower calls it active", || {
                follower.get(&format!("/v1/peering/{name}")).json()["State"] == "ACTIVE"
            });
        }
    };
    exchange(&group, 80);
    let leader = group.leader();
    group[leader].kill();
    exchange(&group, 90);
    group.until_equal();
}

#[test]
fn a_proxy_that_moves_to_another_member_is_not_taken_to_have_that_ones_snapshot() {
    let group = Group::started(&[]);
    // A restore takes the catalog's index past the start of every member.
    group[0].client.register("web", 80);
    group[0].client.ask("PUT /v1/snapshot", group[0].client.snapshot()).is(200, "");
    group.until_healthy();
    let indexes = group.iter().map(|it| it.client.get("/v1/proxy/a/web-proxy").index());
    assert_eq!(std::collections::BTreeSet::from_iter(indexes).len(), 3);
}
