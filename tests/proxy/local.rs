//! The hand-off to proxies that the host knows itself.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};

use serde_json::json;
use watchpost::acl::{Access, AclError, Rules, SecretHash, Token};
use watchpost::mesh::{Proxy, Upstream};
use watchpost::proxy::*;
use watchpost::*;

use crate::support::*;

/// Its source allows one watch of the catalog.
fn with_local() -> (Rig, Arc<LocalProxies>) {
    let rig = Rig::new();
    let local = Arc::new(LocalProxies::new(&rig.manager, "home"));
    let options = SourceOptions::new().with_local(local.clone()).with_watch_limit(1);
    (Rig { source: ConfigSource::new(&rig.manager, options), ..rig }, local)
}

#[test]
fn the_local_source_answers_for_its_own_proxies_and_takes_no_place() {
    let (rig, local) = with_local();
    local.add(sidecar("web").with_port(1), None).unwrap();
    rig.add(Service::new("web-proxy"));
    rig.apply(on("away", sidecar("web").with_port(2)));
    rig.add(sidecar("api").with_port(3));
    assert_eq!(next(&mut rig.watch("api-proxy")).service.port, 3);

    let mut away = rig.source.watch("away", "web-proxy", None).unwrap();
    let mut home = rig.source.watch("Home", "WEB-proxy", None).unwrap();
    assert_eq!((next(&mut home).service.port, next(&mut away).service.port), (1, 2));
    assert_eq!(rig.source.watches(), 1);
    rig.source.shutdown();
    assert_eq!(home.recv(), Err(ProxyError::Shutdown));
}

#[test]
fn a_local_proxy_follows_the_central_configuration_and_its_replacement() {
    let (rig, local) = with_local();
    local.add(sidecar("web"), None).unwrap();
    let mut watch = rig.watch("web-proxy");
    let first = next(&mut watch);
    rig.configure(json!({"Kind": "service-defaults", "Name": "web", "Protocol": "http"}));
    assert_eq!(json!(next(&mut watch).service.proxy)["Config"], json!({"protocol": "http"}));

    let refusal = local.add(Service::new("web-proxy"), None);
    assert_eq!(refusal, Err(ProxyError::NotAProxy("web-proxy".to_owned())));
    local.add(sidecar("web").with_port(1), None).unwrap();
    let replaced = next(&mut watch);
    assert_eq!((replaced.service.port, &replaced.leaf), (1, &first.leaf));

    drop(watch);
    local.remove("web-proxy");
    rig.await_idle();
    assert_eq!(rig.start(sidecar("web").with_port(2)).1.service.port, 2);
}

#[test]
fn a_local_proxy_is_given_only_to_callers_who_may_write_its_service() {
    let (rig, local) = with_local();
    let grant = |name: &str, service, access| {
        rig.apply(Token::new(name, name, Rules::new().with_service(service, access)));
        Some(SecretHash::of(name))
    };
    let (agent, writer) =
        (grant("agent", "web", Access::Write), grant("writer", "web", Access::Write));
    let strangers =
        [None, grant("reader", "web", Access::Read), grant("other", "api", Access::Write)];
    assert!(matches!(local.add(sidecar("web"), None), Err(ProxyError::Acl(_))));
    local.add(sidecar("web"), agent).unwrap();

    let first = |token| rig.source.watch("home", "web-proxy", token)?.recv();
    // The first may ask before there is a snapshot, and the rest ask after.
    for token in strangers {
        assert!(matches!(first(token), Err(ProxyError::Acl(_))));
        assert!(first(writer).unwrap().leaf.is_some());
    }

    let mut watch = rig.source.watch("home", "web-proxy", writer).unwrap();
    next(&mut watch);
    grant("writer", "web", Access::Read);
    local.add(sidecar("web").with_port(1), agent).unwrap();
    assert!(matches!(watch.recv(), Err(ProxyError::Acl(_))));
    assert_eq!(first(agent).unwrap().service.port, 1);
}

fn writer_of(rig: &Rig, name: &str, service: &str) -> Option<SecretHash> {
    rig.apply(Token::new(name, name, Rules::new().with_service(service, Access::Write)));
    Some(SecretHash::of(name))
}

#[test]
fn an_anonymous_watch_that_came_first_does_not_get_a_local_proxys_key() {
    let (rig, local) = with_local();
    let agent = writer_of(&rig, "agent", "web");
    rig.apply(Token::anonymous(Rules::new().with_service("api", Access::Write)));
    let mut early = rig.watch("web-proxy");
    local.add(sidecar("web"), agent).unwrap();
    let outcome = early.recv_timeout(GUARD).map(|it| it.map(|it| it.leaf.is_some()));
    assert!(matches!(outcome, Err(ProxyError::Acl(AclError::Denied { .. }))), "{outcome:?}");
}

struct Notify(mpsc::Sender<()>);

impl Wake for Notify {
    fn wake(self: Arc<Self>) {
        _ = self.0.send(());
    }
}

#[test]
fn a_waiting_watcher_of_a_local_proxy_is_woken_when_its_token_goes() {
    let (rig, local) = with_local();
    local.add(sidecar("web"), writer_of(&rig, "agent", "web")).unwrap();
    let mut watch = rig.source.watch("home", "web-proxy", writer_of(&rig, "user", "web")).unwrap();
    next(&mut watch);
    let (woken, wakes) = mpsc::channel();
    let waker = Waker::from(Arc::new(Notify(woken)));
    let mut delivery = pin!(watch.recv_async());
    let mut poll = || delivery.as_mut().poll(&mut Context::from_waker(&waker));
    assert!(poll().is_pending());

    rig.apply(Command::delete_token("user"));
    wakes.recv_timeout(GUARD).expect("the watcher is woken");
    assert_eq!(poll(), Poll::Ready(Err(ProxyError::Acl(AclError::UnknownToken))));
}

#[test]
fn a_local_proxy_works_again_once_its_token_does() {
    let (rig, local) = with_local();
    let (agent, user) = (writer_of(&rig, "agent", "web"), writer_of(&rig, "user", "web"));
    local.add(sidecar("web").with_port(1), agent).unwrap();
    let first = || rig.source.watch("home", "web-proxy", user)?.recv();
    rig.apply(Command::delete_token("agent"));
    assert_eq!(first(), Err(ProxyError::Acl(AclError::UnknownToken)));
    writer_of(&rig, "agent", "web");
    assert_eq!(first().unwrap().service.port, 1);
}

#[test]
fn defaults_that_grow_too_large_end_a_local_proxys_watch() {
    let (rig, local) = with_local();
    let upstream = |port: u16| Upstream::new(format!("db{port}")).with_local_bind_port(port);
    let proxy = (1..=100).map(upstream).fold(Proxy::new("web"), Proxy::with_upstream);
    local.add(sidecar("web").with_proxy(proxy), None).unwrap();
    let mut watch = rig.watch("web-proxy");
    let defaults = json!({"Defaults": {"EnvoyClusterJSON": "x".repeat(400_000)}});
    rig.configure(json!({"Kind": "service-defaults", "Name": "web", "UpstreamConfig": defaults}));
    assert!(matches!(failure(&mut watch), ProxyError::TooLarge(_)));
}

#[test]
fn a_local_proxy_meets_the_rules_of_a_registration() {
    let (rig, local) = with_local();
    let mut aimless = sidecar("web");
    aimless.proxy = None;
    let refusal = local.add(aimless, None).unwrap_err();
    assert_eq!(refusal.to_string(), InvalidRecord::MissingDestination.to_string());
    rig.await_idle();
}
