//! Who may watch, and what happens when a token changes.

use watchpost::acl::{Access, AclError, Rules, SecretHash, Token};
use watchpost::mesh::Proxy;
use watchpost::proxy::*;
use watchpost::*;

use crate::support::*;

fn for_web() -> Rules {
    Rules::everything(Access::Read).with_service("web", Access::Write)
}

fn with_db() -> Rig {
    let rig = Rig::new();
    rig.add(calling("web", "db"));
    ["a", "b"].into_iter().for_each(|node| rig.apply(on(node, sidecar("db"))));
    rig.apply(Token::anonymous(Rules::new()));
    rig
}

fn watch_as(rig: &Rig, name: &str, rules: Rules) -> Result<ProxyWatch, ProxyError> {
    rig.apply(Token::new(name, name, rules));
    rig.source.watch("home", "web-proxy", Some(SecretHash::of(name)))
}

#[test]
fn watching_takes_write_access_to_the_destination() {
    let rig = with_db();
    for refusal in [
        rig.source.watch("home", "web-proxy", None),
        rig.source.watch("home", "absent", None),
        rig.source.watch("home", "web-proxy", Some(SecretHash::of("unknown"))),
        watch_as(&rig, "reader", Rules::everything(Access::Read)),
        watch_as(&rig, "other", Rules::new().with_service("web-proxy", Access::Write)),
    ] {
        assert!(matches!(refusal, Err(ProxyError::Acl(_))), "{refusal:?}");
    }
    rig.await_idle();
}

#[test]
fn each_token_has_its_own_view_which_follows_its_rules() {
    let rig = with_db();
    let mut wide = watch_as(&rig, "wide", for_web()).unwrap();
    let mut narrow = watch_as(&rig, "narrow", for_web().with_node("a", Access::Deny)).unwrap();
    assert_eq!(nodes(&next(&mut wide)), ["a", "b"]);
    assert_eq!(nodes(&next(&mut narrow)), ["b"]);

    rig.apply(Token::new("wide", "wide", for_web().with_node("b", Access::Deny)));
    assert_eq!(nodes(&next(&mut wide)), ["a"]);
    assert!(is_quiet(&mut narrow));
    rig.apply(Token::new("narrow", "narrow", for_web()));
    assert_eq!(nodes(&next(&mut narrow)), ["a", "b"]);
}

#[test]
fn a_token_that_is_deleted_or_loses_write_ends_its_own_watch_alone() {
    let deleted = Command::delete_token("web");
    for change in [deleted, Token::new("web", "web", Rules::everything(Access::Read)).into()] {
        let rig = with_db();
        let [mut watch, mut other] =
            ["web", "other"].map(|it| watch_as(&rig, it, for_web()).unwrap());
        next(&mut watch);
        rig.apply(change);
        let cause = failure(&mut watch);
        assert!(matches!(cause, ProxyError::Acl(_)), "{cause:?}");

        let mut again = watch_as(&rig, "web", for_web()).unwrap();
        rig.apply(Deregistration::node("a"));
        until(&mut other, |it| nodes(it) == ["b"]);
        until(&mut again, |it| nodes(it) == ["b"]);
        assert_eq!(watch.recv(), Err(cause));
        drop((watch, other, again));
        rig.await_idle();
    }
}

#[test]
fn a_proxy_that_is_pointed_at_another_service_does_not_hand_over_its_key() {
    let rig = with_db();
    let mut watch = watch_as(&rig, "web", for_web()).unwrap();
    next(&mut watch);
    rig.add(sidecar("web").with_proxy(Proxy::new("vault")));
    assert!(matches!(watch.recv_timeout(GUARD), Err(ProxyError::Acl(_))));
}

#[test]
fn the_first_token_ends_anonymous_watches() {
    let rig = Rig::new();
    let (mut watch, snapshot) = rig.start(sidecar("web"));
    assert!(!format!("{snapshot:?}").contains("PRIVATE KEY"));
    rig.apply(Token::new("admin", "admin", Rules::everything(Access::Write)));
    assert!(matches!(failure(&mut watch), ProxyError::Acl(_)));
}

#[test]
fn a_watch_on_an_absent_proxy_ends_with_its_token() {
    let rig = Rig::new();
    let mut watch = watch_as(&rig, "web", for_web()).unwrap();
    rig.apply(Token::new("admin", "admin", Rules::everything(Access::Write)));
    let mut absent = rig.source.watch("a", "absent", Some(SecretHash::of("web"))).unwrap();
    rig.apply(Command::delete_token("web"));
    for watch in [&mut watch, &mut absent] {
        assert_eq!(failure(watch), ProxyError::Acl(AclError::UnknownToken));
    }
}
