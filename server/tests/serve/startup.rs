//! Flags and files that are checked before the server listens.

use crate::support::{Server, failure, file, path};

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
fn an_address_off_loopback_is_refused_without_tokens() {
    // The missing file ends the start before anything is bound, even if the check were lost.
    let flags = ["serve", "--http", "0.0.0.0:0", "--load", "no such file"];
    assert!(failure(&flags).contains("--allow-unauthenticated"));
    assert!(
        failure(&[&flags[..], &["--allow-unauthenticated"]].concat()).contains("could not load")
    );
}
