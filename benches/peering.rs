//! Criterion benchmarks of importing one service from a peer, as the service grows.

mod timing;

use std::sync::Arc;

use criterion::{BatchSize, BenchmarkId, SamplingMode, Throughput};
use futures_lite::future::{block_on, pending};
use watchpost::certificates::{CaRoots, Certificates, Leaf, LeafRequest};
use watchpost::peering::{
    Content, Invitation, LocalTransport, Operation, PeeringOptions, Peerings, ResourceType,
    Response,
};
use watchpost::runtime::{BoxFuture, SourceError, Updates};
use watchpost::unstable::Importer;
use watchpost::{Catalog, Check, CheckStatus, Node, Scope, Service, ServiceHealth};

const SIZES: [usize; 4] = [100, 1_000, 10_000, 100_000];

fn main() {
    let mut criterion = timing::criterion();
    let mut group = criterion.benchmark_group("upsert");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    for size in SIZES {
        group.throughput(Throughput::Elements(size as u64));
        group.bench_function(BenchmarkId::new("first", size), |b| {
            let setup = || (Importing::new(), update(size, 80));
            // The catalog is returned, so that it is dropped off the clock.
            let run = |(to, update): (Importing, Response)| (to.import(update), to);
            b.iter_batched(setup, run, BatchSize::PerIteration);
        });
        for (name, step, rows) in [("identical", 0, 0), ("one_changed", 1, 1)] {
            group.bench_function(BenchmarkId::new(name, size), |b| {
                let (to, mut port) = (Importing::new(), 80);
                to.import(update(size, port));
                let mut next = || {
                    port ^= step;
                    update(size, port)
                };
                assert_eq!(to.rows_written_by(next()), rows);
                b.iter_batched(next, |update| to.import(update), BatchSize::PerIteration);
            });
        }
    }
    group.finish();
    criterion.final_summary();
}

/// Each instance has a node and a check of its own. The first listens on `port`.
fn update(size: usize, port: u16) -> Response {
    let rows = (0..size).map(|number| {
        let id = format!("web-{number}");
        let check = Check::new(format!("{id}:overall-check"), CheckStatus::Passing);
        let check = Arc::new(check.for_service(&id));
        let port = if number == 0 { port } else { 80 };
        let service = Service::new("web").with_id(id).with_port(port);
        ServiceHealth::new(Node::new(format!("node-{number}"), "10.0.0.1"), service, vec![check])
    });
    Response::new("1", ResourceType::Service, "web", Operation::Upsert)
        .with_content(Content::Service(rows.collect()))
}

struct Importing {
    catalog: Catalog,
    importer: Importer,
}

impl Importing {
    fn new() -> Self {
        let catalog = Catalog::new();
        let options = PeeringOptions::new("dc1", Arc::new(LocalTransport::new()), Arc::new(NoCa));
        let invitation = Invitation::new("west").with_address("east:8502");
        block_on(Peerings::start(&catalog, options).generate_token(invitation))
            .expect("the invitation is valid");
        let peering = catalog.read().view().peering("west").value.expect("it was recorded");
        Self { importer: Importer::new(Arc::new(catalog.clone()), &peering), catalog }
    }

    fn import(&self, update: Response) {
        assert_eq!(block_on(self.importer.process(update)).error, None);
    }

    fn rows_written_by(&self, update: Response) -> usize {
        let before = self.catalog.read().last_index();
        self.import(update);
        let rows = self.catalog.read().view().in_scope(&Scope::peer("west")).health("web").value;
        let indexes = rows.iter().flat_map(|it| {
            [it.node.modify_index, it.service.modify_index, it.checks[0].modify_index]
        });
        indexes.filter(|&index| index > before).count()
    }
}

/// An authority that never answers, since importing needs none.
struct NoCa;

impl<T: 'static> Updates<T> for NoCa {
    fn next(&mut self) -> BoxFuture<'_, Result<T, SourceError>> {
        Box::pin(pending())
    }
}

impl Certificates for NoCa {
    fn roots(&self) -> Box<dyn Updates<CaRoots>> {
        Box::new(Self)
    }

    fn leaf(&self, _: &LeafRequest) -> Box<dyn Updates<Leaf>> {
        Box::new(Self)
    }
}
