//! Criterion benchmarks of the catalog's commands, and of one service's health as the catalog grows.

mod timing;

use std::cell::LazyCell;
use std::time::Instant;

use criterion::{Bencher, BenchmarkId};
use watchpost::{
    Catalog, Check, CheckStatus, Command, Deregistration, Node, Registration, Service, TxnOp, Verb,
    WatchSet,
};
use watchpost_benches::{Random, service_name};

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];
const PER_NODE: usize = 10;
const PER_SERVICE: usize = 100;

/// Where an instance runs. Every node and every instance has one check.
struct Slot {
    node: String,
    service: String,
}

/// A command to time, and one that puts the catalog back as it was.
type Trial = fn(&Slot) -> (Command, Option<Command>);

fn main() {
    let mut criterion = timing::criterion();
    for size in SIZES {
        // A size that is filtered out is never built.
        let catalog = LazyCell::new(|| filled(size));
        // Reads come before the writes that scatter the heap.
        for (name, watched) in [("unwatched", false), ("watched", true)] {
            let id = BenchmarkId::new(name, size);
            let mut group = criterion.benchmark_group("health_100");
            group.bench_function(id, |b| health(b, &catalog, watched));
        }
        for (name, trial) in trials() {
            let id = BenchmarkId::new(name, size);
            let mut group = criterion.benchmark_group("command");
            group.bench_function(id, |b| command(b, &catalog, size, trial));
        }
    }
    criterion.final_summary();
}

fn filled(size: usize) -> Catalog {
    let catalog = Catalog::new();
    for number in 0..size {
        let request = Slot::new(number, size).request(80);
        let alive = Check::new("serfHealth", CheckStatus::Passing);
        catalog.apply(request.with_check(alive)).expect("the registration is valid");
    }
    catalog
}

/// Each query takes its own snapshot.
fn health(b: &mut Bencher<'_>, catalog: &Catalog, watched: bool) {
    let service = service_name(0);
    assert_eq!(catalog.read().view().health(&service).value.len(), PER_SERVICE);
    if watched {
        b.iter(|| catalog.read().watching(&WatchSet::new()).health(&service));
    } else {
        b.iter(|| catalog.read().view().health(&service));
    }
}

fn trials() -> [(&'static str, Trial); 5] {
    [
        ("register_new", |slot| {
            let new = Slot { node: slot.node.clone(), service: format!("{}-2", slot.service) };
            let mut request = new.request(80);
            request.service.iter_mut().for_each(|service| service.name.clone_from(&slot.service));
            (request.into(), Some(new.removal()))
        }),
        ("register_changed", |slot| (slot.request(81).into(), Some(slot.request(80).into()))),
        ("register_unchanged", |slot| (slot.request(80).into(), None)),
        ("check_flip", |slot| {
            (slot.report(CheckStatus::Critical), Some(slot.report(CheckStatus::Passing)))
        }),
        ("deregister", |slot| (slot.removal(), Some(slot.request(80).into()))),
    ]
}

/// Building the command and undoing it are left out of the time.
fn command(b: &mut Bencher<'_>, catalog: &Catalog, size: usize, trial: Trial) {
    let mut random = Random::new();
    let mut once = || {
        let (command, undo) = trial(&Slot::new(random.below(size), size));
        let start = Instant::now();
        let applied = catalog.apply(command);
        let took = start.elapsed();
        assert_eq!(applied.map(|applied| applied.changed), Ok(undo.is_some()));
        if let Some(undo) = undo {
            catalog.apply(undo).expect("the command is valid");
        }
        took
    };
    b.iter_custom(|times| (0..times).map(|_| once()).sum());
}

impl Slot {
    /// A service's instances are spread evenly over the nodes.
    fn new(number: usize, size: usize) -> Self {
        let node = format!("node-{:05}", number / PER_NODE);
        Self { node, service: service_name(number % (size / PER_SERVICE)) }
    }

    fn check(&self, status: CheckStatus) -> Check {
        let check = Check::new(format!("service:{}", self.service), status);
        check.with_node(&self.node).for_service(&self.service)
    }

    fn request(&self, port: u16) -> Registration {
        let service = Service::new(&self.service).with_id(&self.service).with_tags(["v1"]);
        Registration::new(Node::new(&self.node, "10.0.0.1"))
            .with_service(service.with_port(port))
            .with_check(self.check(CheckStatus::Passing))
    }

    fn report(&self, status: CheckStatus) -> Command {
        vec![TxnOp::check(Verb::Set, self.check(status))].into()
    }

    fn removal(&self) -> Command {
        Deregistration::service(&self.node, &self.service).into()
    }
}
