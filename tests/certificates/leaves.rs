//! What a leaf holds, and when it is renewed.

use std::collections::HashSet;
use std::time::Duration;

use rcgen::{KeyPair, SigningKey};
use rustls_pki_types::ServerName;
use serde_json::json;
use watchpost::Secret;
use watchpost::certificates::{Certificates, Leaf, LeafRequest};
use webpki::EndEntityCert;
use webpki::ring::ECDSA_P256_SHA256;

use crate::support::*;

#[test]
fn a_leaf_chains_to_the_root_for_just_the_time_that_it_states() {
    let (time, _, ca) = setup();
    time.advance(Duration::from_millis(700));
    let leaf = ready(ca.leaf(&web()).next());
    let root = &ready(ca.current_roots()).roots[0];
    let (from, to) = (start() - MINUTE, start() + 72 * HOUR);
    assert_eq!((leaf.valid_after, leaf.valid_before), (from.into(), to.into()));
    let valid = [from - SECOND, from, to, to + SECOND].map(|at| verify(&leaf, root, at).is_ok());
    assert_eq!(valid, [false, true, true, false]);
    let stranger = &ready(setup().2.current_roots()).roots[0];
    assert_eq!(verify(&leaf, stranger, start()), Err(webpki::Error::UnknownIssuer));
}

#[test]
fn a_leaf_has_the_names_the_uses_and_a_key_of_its_own() {
    let (_, _, ca) = setup();
    let request = web().with_dns_names(["shop.example", "*.ingress.consul.", "10.0.0.7"]);
    let [leaf, other] = [(); 2].map(|()| ready(ca.leaf(&request).next()));
    let roots = ready(ca.current_roots());
    let encoded = der(&leaf.cert_pem);
    let parsed = EndEntityCert::try_from(&encoded).unwrap();

    let uri = format!("spiffe://{}/ns/default/dc/dc1/svc/web", roots.trust_domain);
    assert_eq!((&*leaf.service, &leaf.service_uri), ("web", &uri));
    assert_eq!(Vec::from_iter(parsed.valid_uri_names()), [uri]);
    assert_eq!(Vec::from_iter(parsed.valid_dns_names()), ["shop.example", "*.ingress.consul"]);
    let serves = ["api.ingress.consul", "10.0.0.7", "other.example"].map(|name| {
        parsed.verify_is_valid_for_subject_name(&ServerName::try_from(name).unwrap()).is_ok()
    });
    assert_eq!(serves, [true, true, false]);

    let only_signs = "55:1d:0f:01:01:ff:04:04:03:02:07:80";
    let not_a_ca = "55:1d:13:01:01:ff:04:02:30:00";
    let authority_key = format!("55:1d:23:04:18:30:16:80:14:{}", roots.active_root_id);
    for extension in [only_signs, not_a_ca, &authority_key] {
        assert!(holds(&leaf.cert_pem, extension), "{extension}");
    }
    assert!(holds(&roots.roots[0].pem, &format!("55:1d:0e:04:16:04:14:{}", roots.active_root_id)));

    assert_eq!(parsed.serial(), hex(&leaf.serial_number));
    assert_ne!(leaf.serial_number, other.serial_number);
    let fits = [&leaf, &other].map(|it| {
        let key = KeyPair::from_pem(it.private_key_pem.reveal()).unwrap();
        parsed.verify_signature(ECDSA_P256_SHA256, b"hello", &key.sign(b"hello").unwrap()).is_ok()
    });
    assert_eq!(fits, [true, false]);
}

#[test]
fn odd_and_large_names_give_valid_leaves() {
    let (_, _, ca) = setup();
    let root = &ready(ca.current_roots()).roots[0];
    let long = "é".repeat(512);
    let hosts = Vec::from_iter((0..1500).map(|n| format!("host-{n:04}.example")));
    for (service, segment) in [
        ("Web_v1.2~a:b@c", "Web_v1.2~a:b@c"),
        ("a/svc/db?#% \0", "a%2Fsvc%2Fdb%3F%23%25%20%00"),
        (&long, &"%C3%A9".repeat(512)),
    ] {
        let request = LeafRequest::new(service, "d c").with_dns_names(&hosts);
        let leaf = ready(ca.leaf(&request).next());
        assert!(leaf.service_uri.ends_with(&format!("/dc/d%20c/svc/{segment}")), "{service}");
        assert_eq!(verify(&leaf, root, start()), Ok(()));
    }
}

#[test]
fn names_that_a_certificate_cannot_hold_are_refused() {
    let (_, _, ca) = setup();
    let refused = |request: LeafRequest, cause: &str| {
        let error = failure(ca.leaf(&request).next());
        assert!(error.contains(cause) && error.len() < 300, "{error}");
    };
    refused(LeafRequest::new("", "dc1"), "cannot hold the service name \"\"");
    refused(LeafRequest::new("..", "dc1"), "cannot hold the service name \"..\"");
    refused(LeafRequest::new("web", ""), "cannot hold the datacenter name");
    refused(LeafRequest::new("x".repeat(1025), "dc1"), "the limit is 1024 bytes");
    refused(web().with_dns_names(["a"; 8193]), "the limit is 32768");
    let (long_label, long_name) = ("a".repeat(64), "a.".repeat(127) + "a");
    for name in ["", ".", "*", "a..b", "a.*.b", "é.fr", "a b", "a:80", &long_label, &long_name] {
        refused(web().with_dns_names([name]), "is not a host name");
    }
}

#[test]
fn leaves_are_renewed_at_scattered_times_before_they_expire() {
    let (time, _, ca) = setup();
    let ca = ca.with_leaf_lifetime(100 * HOUR);
    let root = &ready(ca.current_roots()).roots[0];
    let mut leaves = ca.leaf(&web());
    let (mut last, mut ages) = (ready(leaves.next()), HashSet::new());
    for _ in 0..20 {
        let (issued, mut next) = (time.clock().now(), leaves.next());
        let renewed = loop {
            match poll(&mut next) {
                Some(leaf) => break leaf.unwrap(),
                None => time.advance(time.until_next_timer().unwrap()),
            }
        };
        let now = time.clock().now();
        let age = now.duration_since(issued).unwrap();
        assert!((60 * HOUR..=90 * HOUR).contains(&age), "{age:?}");
        assert_eq!((verify(&last, root, now), verify(&renewed, root, now)), (Ok(()), Ok(())));
        assert_ne!(renewed.private_key_pem, last.private_key_pem);
        ages.insert(age.as_secs());
        last = renewed;
    }
    assert!(ages.len() > 10);
    assert_eq!(time.until_next_timer(), None);
}

#[test]
fn a_jump_of_the_wall_clock_either_way_is_noticed_within_an_hour() {
    for jumped_to in [start() + 70 * HOUR, start() - 5 * HOUR] {
        let (time, _, ca) = setup();
        let mut leaves = ca.leaf(&web());
        ready(leaves.next());
        let mut next = leaves.next();
        assert!(poll(&mut next).is_none());
        time.set_now(jumped_to);
        time.advance(HOUR);
        assert_eq!(ready(next).valid_before, (jumped_to + 73 * HOUR).into());
    }
}

#[test]
fn lifetimes_and_clocks_are_kept_within_limits() {
    let (time, _, ca) = setup();
    for (asked, given) in [(Duration::ZERO, MINUTE), (Duration::MAX, 365 * 24 * HOUR)] {
        let leaf = ready(ca.clone().with_leaf_lifetime(asked).leaf(&web()).next());
        assert_eq!(leaf.valid_before, (start() + given).into());
    }
    time.advance(8000 * 365 * 24 * HOUR);
    assert!(failure(ca.leaf(&web()).next()).contains("outside the years 1 to 9999"));
}

#[test]
fn a_leaf_has_consuls_json() {
    let leaf = Leaf::new("cert", Secret::new("key"), start().into(), (start() + HOUR).into())
        .with_serial_number("0a")
        .with_service("web")
        .with_service_uri("spiffe://x");
    let expected = json!({
        "SerialNumber": "0a", "CertPEM": "cert", "PrivateKeyPEM": "key",
        "Service": "web", "ServiceURI": "spiffe://x",
        "ValidAfter": "2026-01-01T00:00:00Z", "ValidBefore": "2026-01-01T01:00:00Z",
    });
    assert_eq!(json!(leaf), expected);
}
