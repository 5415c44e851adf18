//! Tokens in a cluster, and how members know each other.

use std::thread;

use serde_json::json;

use super::client::{Client, registration};
use super::group::Group;
use super::member::Member;
use super::until;
use crate::support::{READER, ROOT, Server, WEB, failure, file, path, token_file};

pub const KEY: &str = "the-members-own-s3cret";

#[test]
fn nothing_is_served_before_the_tokens_which_are_then_the_same_everywhere() {
    let key = file(KEY);
    let (tokens, mut group) = (token_file(), Group::of(3, &["--cluster-key", path(&key)]));
    group.iter_mut().for_each(|member| member.client = member.client.presenting(ROOT));
    group[0].start_with(&["--tokens", path(&tokens)]);
    let stranger = group[0].client.presenting("");
    thread::scope(|scope| {
        for (request, body) in [
            ("GET /v1/snapshot?stale", String::new()),
            ("GET /v1/operator/raft/configuration?stale", String::new()),
            ("PUT /v1/catalog/register", registration("early", 1)),
        ] {
            let stranger = &stranger;
            scope.spawn(move || {
                stranger.ask_once(request, &body).unwrap().is(503, "has not joined");
                // This one is held while the cluster forms.
                stranger.ask(request, &body).is(403, "Permission denied");
            });
        }
        stranger.ask_once("GET /v1/catalog/nodes?stale", "").unwrap().is(503, "has not joined");
        group[1].start_with(&["--tokens", path(&tokens)]);
        group[2].start_with(&["--tokens", path(&tokens)]);
    });
    // It has the tokens from the log alone, and keeps them over a snapshot that has none.
    group.lose_third();
    group[2].start();
    group[2].client.presenting("").get("/v1/snapshot?stale").is(403, "Permission denied");
    group.until_healthy();
    let open = Server::start(&[]);
    let without_tokens = Client::to(&open.address).snapshot();
    group[2].client.ask("PUT /v1/snapshot", without_tokens).is(200, "");
    group[2].client.presenting("").get("/v1/snapshot?stale").is(403, "Permission denied");
    group.until_healthy();

    let roots = group[0].client.get("/v1/connect/ca/roots").json();
    assert_eq!(roots["Roots"].as_array().unwrap().len(), 1);
    for (port, member) in (80..).zip(group.iter()) {
        assert_eq!(member.client.get("/v1/connect/ca/roots").json(), roots);
        let (web, reader) = (member.client.presenting(WEB), member.client.presenting(READER));
        member.client.register("web", port);
        web.register("web", port + 100);
        for (client, service) in [(&web, "db"), (&reader, "web")] {
            let answer = client.ask("PUT /v1/catalog/register", registration(service, 1));
            answer.is(403, "Permission denied");
        }
        assert_eq!(reader.ports("web"), json!([port + 100]));
        member.client.presenting("unknown").get("/v1/catalog/nodes").is(403, "");
        web.get("/v1/operator/raft/configuration").is(403, "Permission denied");
        for method in ["PUT", "DELETE"] {
            let request = format!("{method} /v1/operator/raft/peer?address={}", member.grpc);
            reader.ask(&request, "").is(403, "Permission denied");
        }
    }
    group.until_equal();
    assert_eq!(group[0].client.ports("early"), json!([]));
    assert!(group.iter().all(|member| !member.log().contains("s3cret")));
}

#[test]
fn members_talk_over_tls_and_refuse_one_with_another_key() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let pems = file(&(made.cert.pem() + &made.signing_key.serialize_pem()));
    let mut group = Group::of(3, &["--tls-cert", path(&pems), "--tls-key", path(&pems)]);
    group.iter_mut().for_each(|member| member.client = member.client.trusting(made.cert.der()));
    let (key, wrong) = (file(KEY), file("some-other-long-s3cret"));
    group.iter_mut().for_each(|member| member.start_with(&["--cluster-key", path(&key)]));
    group.lose_third();
    group[0].client.register("web", 80);

    for flags in [&["--cluster-key", path(&wrong)][..], &[]] {
        group[2].start_with(flags);
        group[2].until_logged("the cluster key differs");
        assert_eq!(group[2].client.get("/v1/status/leader").json(), "");
        assert!(!group[2].log().contains("s3cret"));
        group[2].kill();
    }
    group[2].start_with(&["--cluster-key", path(&key)]);
    until("it has joined", || group[2].client.ports("web") == json!([80]));
    group[group.follower()].client.register("web", 81);
    group.until_equal();
    assert!(group.iter().all(|member| !member.log().contains("s3cret")));
}

#[test]
fn flags_that_cannot_make_a_safe_cluster_are_refused_at_start_up() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let pems = file(&(made.cert.pem() + &made.signing_key.serialize_pem()));
    let (key, short, own) = (file(KEY), file("short"), Member::new("own"));
    let tls = ["--tls-cert", path(&pems), "--tls-key", path(&pems)];
    let keyed = ["--cluster-key", path(&key)];
    // A file is no folder, so a server that passes the checks still stops before it dials anyone.
    let no_folder = file("");
    let start =
        ["serve", "--http", "127.0.0.1:0", "--grpc", &own.grpc, "--data-dir", path(&no_folder)];
    let (tokens, relay) = (token_file(), format!("{}=192.0.2.1:8502", own.grpc));
    let distant = format!("{},192.0.2.1:8502", own.grpc);
    for (members, flags, cause) in [
        (&distant, &[][..], "must authenticate each other"),
        (&distant, &tls, "must authenticate each other"),
        (&distant, &keyed, "must authenticate each other"),
        (&distant, &[&tls[..], &keyed].concat(), "data folder"),
        (
            &own.grpc,
            &["--cluster-route", &relay, "--allow-plaintext"],
            "must authenticate each other",
        ),
        (&own.grpc, &["--tokens", path(&tokens)], "the same --cluster-key"),
        (&own.grpc, &["--cluster-key", path(&short)], "at least 16"),
        (&format!("{0},{0}", own.grpc), &[], "names a member twice"),
        (&own.client.address, &[], "must include this server's own address"),
    ] {
        let message = failure(&[&start[..], &["--cluster", members], flags].concat());
        assert!(message.contains(cause), "{members} {flags:?}: {message}");
    }
    let empty = tempfile::tempdir().unwrap();
    let alone = [empty.path().to_str().unwrap(), "--cluster", &own.grpc];
    let message = failure(&[&start[..6], &alone].concat());
    assert!(message.contains("names no other member"), "{message}");
}
