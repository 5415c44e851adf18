//! Readiness, metrics and reloading in a cluster.

use rustix::process::Signal;

use super::group::Group;
use super::member::Member;
use super::until;
use crate::support::{file, path};

#[test]
fn a_member_without_a_leader_is_alive_and_not_ready() {
    let group = Group::started(&[]);
    until("a leader reports its members", || {
        let leader = &group[group.leader()].client;
        let lag = |it: &Member| leader.metric(&format!("raft_lag_entries{{member={:?}}}", it.grpc));
        leader.metric("is_leader") == Some(1)
            && leader.metric("raft_healthy_members") == Some(3)
            && group.iter().all(|it| lag(it) == Some(0))
    });
    let member = &group[0].client;
    member.get("/readyz").is(200, "ok");
    group.cut_off(0);
    until("it misses its leader", || member.metric("has_leader") == Some(0));
    member.ask_once("GET /readyz", "").unwrap().is(503, "there is no leader");
    member.ask_once("GET /livez", "").unwrap().is(200, "ok");
    assert_eq!(member.metric("is_leader"), Some(0));
    group.mend();
    member.get("/readyz").is(200, "ok");
}

#[test]
fn a_member_reloads_no_certificate_that_the_others_would_refuse() {
    let authority = || {
        let mut params = rcgen::CertificateParams::default();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap()
    };
    let (own, foreign) = (authority(), authority());
    let issue = |name: &str, by: &rcgen::Issuer<'_, rcgen::KeyPair>| {
        let (params, key) =
            (rcgen::CertificateParams::new([name.to_owned()]), rcgen::KeyPair::generate().unwrap());
        params.unwrap().signed_by(&key, by).unwrap().pem() + &key.serialize_pem()
    };
    let (roots, pems, mut member) =
        (file(&own.pem()), file(&issue("127.0.0.1", &own)), Member::new("a"));
    let absent = Member::new("b");
    let address = format!("{},{}", member.grpc, absent.grpc);
    member.start_with(&[
        "--cluster",
        &address,
        "--tls-ca",
        path(&roots),
        "--tls-cert",
        path(&pems),
        "--tls-key",
        path(&pems),
    ]);
    for (text, outcome) in [
        (issue("127.0.0.1", &foreign), "would refuse it: invalid peer certificate"),
        (issue("other.example", &own), "would refuse it: it must name"),
        (issue("127.0.0.1", &own), "reloaded the certificate"),
    ] {
        std::fs::write(&pems, text).unwrap();
        member.signal(Signal::HUP);
        member.until_logged(outcome);
    }
}
