//! Changing tokens, and what a file that is out of date can do to them.

use std::slice;

use serde_json::json;

use super::client::Client;
use super::group::Group;
use super::member::Member;
use super::security::KEY;
use super::until;
use crate::support::{
    READER, ROOT, Server, WEB, failure, file, path, token_file, watchpost, with_tokens,
};

const NEW_ROOT: &str = "new-root-s3cret";
/// As Notepad saves it.
const ROTATED: &str = "\u{feff}{\"name\": \"root\", \"secret\": \"new-root-s3cret\", \"rules\": {\"operator\": \"write\"}}\r\n\r\n\
    {\"Name\": \"a/b c\", \"Secret\": \"odd-s3cret\", \"Rules\": {}}\r\n";
const OPERATOR: &str = r#"{"Operator": "write"}"#;

fn arguments<'a>(address: &'a str, secret: &'a str, action: &[&'a str]) -> Vec<&'a str> {
    [&["token"], action, &["--http", address, "--token", secret]].concat()
}

/// What `watchpost token` prints.
#[track_caller]
fn token(address: &str, secret: &str, action: &[&str]) -> String {
    let output = watchpost(&arguments(address, secret, action)).output().expect("it runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("it prints text")
}

fn is_known(client: &Client, secret: &'static str) -> bool {
    client.presenting(secret).get("/v1/catalog/nodes").status == 200
}

#[test]
fn tokens_are_applied_listed_created_and_revoked_with_no_restart() {
    let server = with_tokens(&[]);
    let (at, client) = (&*server.address, Client::to(&server.address));
    let backup = client.presenting(ROOT).snapshot();
    let created = token(at, ROOT, &["create", "db", "--rules", r#"{"Service": {"db": "write"}}"#]);
    server.register(ROOT, "web", 80).is(200, "true");
    assert_eq!(server.ask("GET /v1/catalog/nodes", created.trim(), "").json(), json!([]));
    let listed = token(at, READER, &["list"]);
    assert!(listed.starts_with("db\t{\"Service\":{\"db\":\"write\"}}\nreader\t"), "{listed}");
    assert!(!server.ask("GET /v1/tokens", ROOT, "").body.contains("Secret"));

    assert_eq!(token(at, ROOT, &["revoke", "DB"]), "revoked token \"db\"\n");
    server.ask("GET /v1/catalog/nodes", created.trim(), "").is(403, "ACL not found");
    let rotated = file(ROTATED);
    let expected = "created token \"a/b c\"\nchanged token \"root\"\nrevoked token \"reader\"\nrevoked token \"web\"\n";
    assert_eq!(token(at, ROOT, &["apply", path(&rotated)]), expected);
    assert!(token(at, NEW_ROOT, &["apply", path(&rotated)]).contains("already"));
    token(at, NEW_ROOT, &["revoke", "a/b c"]);

    client.presenting(NEW_ROOT).ask("PUT /v1/snapshot", backup).is(200, "");
    let known = [ROOT, WEB, "odd-s3cret", NEW_ROOT].map(|secret| is_known(&client, secret));
    assert_eq!(known, [false, false, false, true], "a restore revives no token");
}

#[test]
fn a_change_that_is_wrong_or_would_lock_everyone_out_is_refused() {
    let server = with_tokens(&[]);
    let before = token(&server.address, ROOT, &["list"]);
    let no_operator = file(r#"{"Name": "a", "Secret": "s3cret", "Rules": {}}"#);
    let misspelt = file(r#"{"Name": "a", "Secrte": "s3cret", "Rules": {}}"#);
    let (empty, good) = (file("[]"), token_file());
    for (secret, action, cause) in [
        (ROOT, &["revoke", "root"][..], "nobody could change"),
        (ROOT, &["apply", path(&no_operator)], "nobody could change"),
        (ROOT, &["apply", path(&misspelt)], "token 1: a token has a key other than"),
        (ROOT, &["apply", path(&empty)], "holds no token"),
        (ROOT, &["revoke", "ghost"], "no such token"),
        (ROOT, &["create", "WEB", "--rules", "{}"], "already"),
        (ROOT, &["create", "a", "--rules", r#"{"Mesh": "all"}"#], "access in Mesh"),
        (ROOT, &["create", "a", "--rules", "{"], "not valid JSON"),
        (READER, &["create", "a", "--rules", OPERATOR], "Permission denied"),
        (READER, &["apply", path(&good)], "Permission denied"),
        (READER, &["revoke", "reader"], "Permission denied"),
        (WEB, &["list"], "Permission denied"),
    ] {
        let error = failure(&arguments(&server.address, secret, action));
        assert!(error.contains(cause) && !error.contains("s3cret"), "{action:?}: {error}");
    }
    assert_eq!(token(&server.address, ROOT, &["list"]), before);

    let heir = token(&server.address, ROOT, &["create", "heir", "--rules", OPERATOR]);
    token(&server.address, ROOT, &["revoke", "root"]);
    assert!(!token(&server.address, heir.trim(), &["list"]).contains("root"));

    let open = Server::start(&[]);
    let first = failure(&arguments(&open.address, "", &["create", "a", "--rules", "{}"]));
    assert!(first.contains("nobody could change"), "{first}");
}

#[test]
fn the_commands_send_no_secret_over_plain_http_off_loopback() {
    // It is not a loopback address, and yet would lead only to this test's own server.
    let server = with_tokens(&[]);
    let (address, tokens) = (server.address.replace("127.0.0.1", "0.0.0.0"), token_file());
    let backup = file("");
    for command in [
        arguments(&address, ROOT, &["list"]),
        arguments(&address, "", &["apply", path(&tokens)]),
        arguments(&address, "", &["create", "a", "--rules", OPERATOR]),
        vec!["snapshot", "save", path(&backup), "--http", &address, "--token", ROOT],
    ] {
        assert!(failure(&command).contains("--allow-plaintext"), "{command:?}");
    }
    assert!(token(&address, ROOT, &["list", "--allow-plaintext"]).contains("reader"));
}

#[test]
fn a_callers_token_is_not_relayed_over_plain_http_off_loopback() {
    let other = with_tokens(&["--datacenter", "dc2"]);
    let remote = format!("dc2=http://{}", other.address.replace("127.0.0.1", "0.0.0.0"));
    let (request, relay) = ("GET /v1/catalog/nodes?dc=dc2", Server::start(&["--remote", &remote]));
    relay.ask(request, ROOT, "").is(502, "plain HTTP");
    relay.ask(&format!("{request}&token={ROOT}"), "", "").is(502, "plain HTTP");
    relay.ask(request, "", "").is(200, "[]");
    relay.ask("PUT /v1/tokens", "", ROTATED).is(409, "plain HTTP");
    let relay = Server::start(&["--remote", &remote, "--allow-plaintext"]);
    relay.ask(request, ROOT, "").is(200, "server-1");
}

#[test]
fn an_old_file_revives_no_token_unless_it_is_asked_to_once() {
    let (key, old) = (file(KEY), token_file());
    let mut group = Group::of(3, &["--cluster-key", path(&key), "--tokens", path(&old)]);
    group.iter_mut().for_each(Member::start);
    let rotate = |member: &Member| {
        until("the tokens are rotated", || {
            member.client.presenting(ROOT).ask("PUT /v1/tokens", ROTATED);
            is_known(&member.client, NEW_ROOT)
        });
    };
    let known = |members: &[Member], secret| members.iter().all(|it| is_known(&it.client, secret));
    rotate(&group[1]);

    group[0].kill();
    group[0].start();
    let hint = "add --reset-tokens ";
    group[0].until_logged(hint);
    assert!(known(&group, NEW_ROOT) && !is_known(&group[2].client, WEB));

    let log = group[0].log();
    let index = log.split_once(hint).unwrap().1.lines().next().unwrap();
    group[0].add_flags(&["--reset-tokens", index]);
    group[0].kill();
    group[0].start();
    until("the file's tokens are back", || known(&group, ROOT));

    rotate(&group[2]);
    group[0].kill();
    group[0].start();
    group[0].until_logged(hint);
    assert!(known(slice::from_ref(&group[1]), NEW_ROOT) && !is_known(&group[0].client, ROOT));
    assert!(group.iter().all(|member| !member.log().contains("s3cret")));
}

#[test]
fn a_member_without_the_key_neither_takes_tokens_nor_starts_with_them() {
    let mut server = Member::new("alone");
    let (address, as_member) = (server.client.address.clone(), ["--cluster", &server.grpc.clone()]);
    server.start();
    server.kill();
    server.start_with(&as_member);
    server.client.ask("PUT /v1/tokens", ROTATED).is(409, "--cluster-key");
    let other = with_tokens(&[]);
    let backup = Client::to(&other.address).presenting(ROOT).snapshot();
    server.client.ask("PUT /v1/snapshot", backup).is(400, "--cluster-key");
    server.kill();

    server.start();
    let secret = token(&address, "", &["create", "root", "--rules", OPERATOR]);
    token(&address, secret.trim(), &["create", "anonymous", "--rules", "{}"]);
    token(&address, secret.trim(), &["revoke", "anonymous"]);
    let log = server.log();
    for line in [
        "a caller without a token created token \"root\"",
        "\"root\" created token \"anonymous\"",
        "\"root\" revoked token \"anonymous\"",
    ] {
        assert!(log.contains(line) && !log.contains(secret.trim()), "{log}");
    }
    server.kill();
    server.add_flags(&as_member);
    assert!(server.fail_to_start().contains("the same --cluster-key"));
}
