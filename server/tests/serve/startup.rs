//! Flags and files that are checked before the server listens.

use crate::support::{Server, failure, file, path, token_file};

fn refused(flags: &[&str]) -> String {
    failure(&[&["serve", "--http", "127.0.0.1:0"], flags].concat())
}

#[test]
fn a_loaded_file_is_served() {
    let shop = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/shop.jsonl");
    let healthy =
        Server::start(&["--load", shop]).get("/v1/health/service/checkout?passing").json();
    assert_eq!(healthy.as_array().unwrap().len(), 9);
    assert_eq!(healthy[0]["Node"]["Datacenter"], "dc1");
}

#[test]
fn a_bad_record_stops_the_start_with_its_file_and_line() {
    let records = file("{\"Node\": \"a\", \"Address\": \"::1\"}\n\n{\"Node\": \"b\"}\n");
    let error = refused(&["--load", path(&records)]);
    assert!(
        error.contains(path(&records)) && error.contains("line 3: Address is empty"),
        "{error}"
    );
}

#[test]
fn a_bad_tokens_file_stops_the_start() {
    assert!(refused(&["--tokens", path(&file("[]"))]).contains("holds no token"));
    let same = r#"{"Name": "a", "Secret": "s3cret", "Rules": {}} {"Name": "b", "Secret": "s3cret", "Rules": {}}"#;
    let error = refused(&["--tokens", path(&file(same))]);
    assert!(error.contains("same secret") && !error.contains("s3cret"), "{error}");
}

#[test]
fn tokens_are_kept_off_plain_http_unless_something_else_encrypts_it() {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (pems, tokens) =
        (file(&(made.cert.pem() + &made.signing_key.serialize_pem())), token_file());
    let (tokens, tls) =
        (["--tokens", path(&tokens)], ["--tls-cert", path(&pems), "--tls-key", path(&pems)]);
    // The missing file ends each start before anything is bound or dialled.
    let start = |flags: &[&[&str]]| {
        failure(&[&["serve", "--load", "no such file"], &*flags.concat()].concat())
    };
    let remote = ["--remote", "dc2=http://192.0.2.1:8500"];
    for exposed in [
        [&tokens[..], &["--http", "0.0.0.0:0"]],
        [&tokens, &["--http", "0.0.0.0:0", "--allow-unauthenticated"]],
        [&tokens, &["--grpc", "0.0.0.0:0"]],
        [&tokens, &remote],
        [&["--replication-token", "s3cret"], &remote],
    ] {
        let error = start(&exposed);
        assert!(error.contains("plain HTTP") && error.contains("--allow-plaintext"), "{error}");
        assert!(start(&[&exposed.concat(), &["--allow-plaintext"]]).contains("could not load"));
    }
    for safe in [
        [&tokens[..], &tls, &["--http", "0.0.0.0:0"]],
        [&tokens, &["--remote", "dc2=https://192.0.2.1:8500"], &["--remote", "dc3=http://[::1]:1"]],
        [&remote, &[], &[]],
    ] {
        assert!(start(&safe).contains("could not load"), "{safe:?}");
    }
}

#[test]
fn an_address_off_loopback_is_refused_without_tokens() {
    // The missing file ends the start before anything is bound, even if the check were lost.
    let flags = ["serve", "--http", "0.0.0.0:0", "--load", "no such file"];
    assert!(failure(&flags).contains("--allow-unauthenticated"));
    assert!(
        failure(&[&flags[..], &["--allow-unauthenticated"]].concat()).contains("could not load")
    );
}
