//! A source on a catalog whose clock stands still, and ways to wait for what it does.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use watchpost::certificates::BuiltinCa;
use watchpost::config::ConfigEntry;
use watchpost::mesh::{Proxy, Upstream};
use watchpost::proxy::*;
use watchpost::runtime::ManualClock;
use watchpost::*;

pub use crate::waiting::{GUARD, eventually};

pub struct Rig {
    pub time: ManualClock,
    pub catalog: Catalog,
    pub ca: BuiltinCa,
    pub manager: Manager,
    pub source: ConfigSource,
}

impl Rig {
    pub fn new() -> Self {
        Self::with_source(SourceOptions::new())
    }

    pub fn with_source(options: SourceOptions) -> Self {
        Self::with(|manager| manager, options)
    }

    /// Changes are published without delay, unless `adjust` says otherwise.
    pub fn with(
        adjust: impl FnOnce(ManagerOptions) -> ManagerOptions,
        source: SourceOptions,
    ) -> Self {
        let time = ManualClock::new();
        time.advance(Duration::from_secs(1_700_000_000));
        let catalog = Catalog::with_clock(time.clock());
        let ca = BuiltinCa::new(&catalog);
        let options = ManagerOptions::new("dc1", Arc::new(ca.clone()));
        let manager = Manager::new(&catalog, adjust(options.with_burst_window(Duration::ZERO)));
        let source = ConfigSource::new(&manager, source);
        Self { time, catalog, ca, manager, source }
    }

    #[track_caller]
    pub fn apply(&self, command: impl Into<Command>) {
        self.catalog.apply(command).expect("the command is valid");
    }

    #[track_caller]
    pub fn configure(&self, entry: Value) {
        self.apply(serde_json::from_value::<ConfigEntry>(entry).expect("the entry is well formed"));
    }

    /// Registers on the node `home`.
    #[track_caller]
    pub fn add(&self, service: Service) {
        self.apply(on("home", service));
    }

    #[track_caller]
    pub fn watch(&self, service_id: &str) -> ProxyWatch {
        self.source.watch("home", service_id, None).expect("the proxy can be watched")
    }

    /// Registers a proxy and watches it, past its first snapshot.
    #[track_caller]
    pub fn start(&self, service: Service) -> (ProxyWatch, Arc<ProxySnapshot>) {
        self.add(service.clone());
        let mut watch = self.watch(&service.name);
        let first = next(&mut watch);
        (watch, first)
    }

    #[track_caller]
    pub fn await_idle(&self) {
        eventually("no proxy, query, watch or timer is left", || {
            let ManagerStats { proxies, queries, .. } = self.manager.stats();
            (proxies, queries, self.source.watches()) == (0, 0, 0)
                && self.catalog.stats().armed_sets == 0
                && self.time.until_next_timer().is_none()
        });
    }

    #[track_caller]
    pub fn await_timer(&self, due_in: Duration) {
        eventually("the timer is set", || self.time.until_next_timer() == Some(due_in));
    }
}

pub fn on(node: &str, service: Service) -> Registration {
    Registration::new(Node::new(node, "10.0.0.1")).with_service(service)
}

pub fn sidecar(service: &str) -> Service {
    Service::connect_proxy(format!("{service}-proxy"), service).with_port(21000)
}

pub fn calling(service: &str, upstream: &str) -> Service {
    let upstream = Upstream::new(upstream).with_local_bind_port(9000);
    sidecar(service).with_proxy(Proxy::new(service).with_upstream(upstream))
}

/// The nodes of the first upstream's endpoints.
pub fn nodes(snapshot: &ProxySnapshot) -> Vec<&str> {
    let lists = snapshot.upstreams[0].targets.iter().filter_map(|it| it.endpoints.as_deref());
    lists.flatten().map(|row| &*row.node.name).collect()
}

#[track_caller]
pub fn next(watch: &mut ProxyWatch) -> Arc<ProxySnapshot> {
    watch.recv_timeout(GUARD).expect("the watch goes on").expect("a snapshot comes")
}

/// Skips snapshots until one is as wanted.
#[track_caller]
pub fn until(
    watch: &mut ProxyWatch,
    wanted: impl Fn(&ProxySnapshot) -> bool,
) -> Arc<ProxySnapshot> {
    loop {
        let snapshot = next(watch);
        if wanted(&snapshot) {
            return snapshot;
        }
    }
}

/// Skips snapshots until there is an error.
#[track_caller]
pub fn failure(watch: &mut ProxyWatch) -> ProxyError {
    loop {
        match watch.recv_timeout(GUARD) {
            Ok(snapshot) => assert!(snapshot.is_some(), "no error came"),
            Err(error) => return error,
        }
    }
}

pub fn is_quiet(watch: &mut ProxyWatch) -> bool {
    watch.recv_timeout(Duration::ZERO) == Ok(None)
}
