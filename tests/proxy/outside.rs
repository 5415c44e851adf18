//! Sources outside the catalog: other datacenters, and an authority of the host's.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::json;
use watchpost::certificates::{CaRoots, Certificates, Leaf, LeafRequest};
use watchpost::federation::{Datacenters, LinkedCatalogs, Replica};
use watchpost::proxy::*;
use watchpost::runtime::{BoxFuture, SourceError, Updates};
use watchpost::*;

use crate::support::*;

const FIRST_PAUSE: Duration = Duration::from_millis(250);

type Script<T> = (Option<Result<T, SourceError>>, Signal);

/// Every follower gets what was last set, and then whatever is set later.
#[derive(Clone)]
struct Dial<T> {
    script: Arc<Mutex<Script<T>>>,
    seen: Option<Signal>,
}

impl<T> Dial<T> {
    fn silent() -> Self {
        Self { script: Arc::default(), seen: None }
    }

    fn set(&self, answer: Result<T, &str>) {
        let new = (Some(answer.map_err(SourceError::new)), Signal::new());
        let (_, changed) = std::mem::replace(&mut *self.script.lock(), new);
        changed.fire();
    }
}

impl<T: Clone + Send> Updates<T> for Dial<T> {
    fn next(&mut self) -> BoxFuture<'_, Result<T, SourceError>> {
        Box::pin(async move {
            loop {
                if let Some(changed) = &self.seen {
                    let watch = WatchSet::new();
                    watch.add_signal(changed);
                    watch.changed().await;
                }
                let (answer, changed) = self.script.lock().clone();
                self.seen = Some(changed);
                if let Some(answer) = answer {
                    return answer;
                }
            }
        })
    }
}

impl Datacenters for Dial<Vec<ServiceHealth>> {
    fn connect_health(&self, _: &str, _: &str) -> Box<dyn Updates<Vec<ServiceHealth>>> {
        Box::new(self.clone())
    }

    fn mesh_gateways(&self, _: &str) -> Box<dyn Updates<Vec<ServiceHealth>>> {
        Box::new(Self::silent())
    }

    fn config_entries(&self, _: &str) -> Box<dyn Updates<Replica<config::ConfigEntry>>> {
        unreachable!("proxies replicate nothing")
    }

    fn legacy_intentions(&self, _: &str) -> Box<dyn Updates<Replica<config::Intention>>> {
        unreachable!("proxies replicate nothing")
    }
}

impl Certificates for Dial<Leaf> {
    fn roots(&self) -> Box<dyn Updates<CaRoots>> {
        let roots = Dial::silent();
        roots.set(Ok(CaRoots::new("test.consul", Vec::new())));
        Box::new(roots)
    }

    fn leaf(&self, _: &LeafRequest) -> Box<dyn Updates<Leaf>> {
        Box::new(self.clone())
    }
}

fn reaching(datacenters: impl Datacenters + 'static) -> Rig {
    let rig = Rig::with(|it| it.with_datacenters(Arc::new(datacenters)), SourceOptions::new());
    rig.configure(
        json!({"Kind": "service-defaults", "Name": "db", "MeshGateway": {"Mode": "remote"}}),
    );
    let failover = json!({"*": {"Datacenters": ["dc2"]}});
    rig.configure(json!({"Kind": "service-resolver", "Name": "db", "Failover": failover}));
    rig
}

fn db_on(node: &str) -> Vec<ServiceHealth> {
    let catalog = Catalog::new();
    catalog.apply(on(node, sidecar("db"))).expect("the registration is valid");
    catalog.read().view().connect_health("db").value
}

fn unavailable(cause: &str) -> [Fault; 1] {
    [Fault::Unavailable(cause.to_owned())]
}

#[test]
fn a_linked_catalogs_endpoints_and_gateways_are_followed() {
    let dc2 = Catalog::new();
    let rig = reaching(LinkedCatalogs::new().with_catalog("DC2", &dc2));
    let (mut watch, _) = rig.start(calling("web", "db"));
    dc2.apply(on("far", sidecar("db"))).unwrap();
    let snapshot = until(&mut watch, |it| nodes(it) == ["far"]);
    assert_eq!(snapshot.upstream("db").unwrap().serving()[0].id.datacenter, "dc2");

    let gateway = Service::new("gateway").with_kind(ServiceKind::MeshGateway).with_port(8443);
    dc2.apply(on("gate", gateway)).unwrap();
    until(&mut watch, |it| it.upstreams[0].gateways.get("dc2").is_some_and(|it| it.len() == 1));
    dc2.restore(&Catalog::new().read());
    until(&mut watch, |it| nodes(it).is_empty() && it.upstreams[0].gateways["dc2"].is_empty());
}

#[test]
fn a_silent_datacenter_holds_no_snapshot_back() {
    let (_, snapshot) = reaching(Dial::silent()).start(calling("web", "db"));
    let db = &snapshot.upstreams[0];
    assert_eq!(Vec::from_iter(db.targets.iter().map(|it| it.endpoints.is_some())), [true, false]);
    assert_eq!((db.gateways.len(), db.faults.len()), (0, 0));
}

#[test]
fn a_failing_datacenter_keeps_its_last_data_and_is_tried_ever_less_often() {
    let dc2 = Dial::silent();
    dc2.set(Ok(db_on("old")));
    let rig = reaching(dc2.clone());
    rig.add(calling("web", "db"));
    let mut watch = rig.watch("web-proxy");
    until(&mut watch, |it| nodes(it) == ["old"]);

    dc2.set(Err("cable cut"));
    let stale = next(&mut watch);
    assert_eq!(
        (nodes(&stale), &stale.upstreams[0].faults[..]),
        (vec!["old"], &unavailable("cable cut")[..])
    );
    for milliseconds in [250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000] {
        rig.await_timer(Duration::from_millis(milliseconds));
        rig.time.advance(Duration::from_millis(milliseconds));
    }
    rig.await_timer(Duration::from_secs(30));
    dc2.set(Ok(db_on("new")));
    assert!(is_quiet(&mut watch));
    rig.time.advance(Duration::from_secs(30));
    let fresh = next(&mut watch);
    assert_eq!((nodes(&fresh), fresh.upstreams[0].faults.len()), (vec!["new"], 0));

    dc2.set(Err("cut again"));
    rig.await_timer(FIRST_PAUSE);
    drop(watch);
    rig.await_idle();
}

#[test]
fn a_failing_authority_is_an_error_before_the_first_leaf_and_a_fault_after() {
    let (ca, epoch) = (Dial::silent(), SystemTime::UNIX_EPOCH.into());
    let options = ManagerOptions::new("dc1", Arc::new(ca.clone()));
    let rig = Rig::with(|_| options, SourceOptions::new());
    rig.add(sidecar("web"));
    let mut watch = rig.watch("web-proxy");
    let given_up = Signal::new();
    given_up.fire();
    let over = watch.wait(&Wait::after(0).until(&given_up));
    assert!(matches!(over, Err(ProxyError::NotReady(_))), "{over:?}");

    ca.set(Err("sealed"));
    let cause = failure(&mut watch);
    assert_eq!((&cause, cause.is_final()), (&ProxyError::NotReady("sealed".to_owned()), false));
    assert!(is_quiet(&mut watch), "one cause is told once");

    ca.set(Ok(Leaf::new("certificate", Secret::new("key"), epoch, epoch)));
    rig.time.advance(FIRST_PAUSE);
    let first = next(&mut watch);
    assert_eq!(first.faults, []);

    ca.set(Err("sealed"));
    let stale = next(&mut watch);
    assert_eq!((&stale.leaf, &stale.faults[..]), (&first.leaf, &unavailable("sealed")[..]));
}
