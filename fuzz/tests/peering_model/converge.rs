//! `west` dials `east`, and both write at random. `north` dials `east` too, and never changes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_lite::future::block_on;
use proptest::test_runner::{Config, TestRunner};
use watchpost::peering::{Listening, LocalTransport};
use watchpost::{
    Catalog, CatalogSnapshot, CatalogView, Command, Node, NodeId, NodeInfo, Registration, Scope,
    Service, WatchSet,
};

use crate::cluster::{Cluster, GUARD, dump};
use crate::oracle::{Lines, exported, lines};
use crate::steps::{self, MARKER, Step, exports};

/// `east`, `west` and `north`.
struct World {
    network: LocalTransport,
    listening: Option<Listening>,
    clusters: [Cluster; 3],
    /// Catalogs that get the same writes, and do not peer.
    twins: [Catalog; 3],
    marks: u16,
}

impl World {
    fn new() -> Self {
        let network = LocalTransport::new();
        let clusters = ["east", "west", "north"].map(|name| Cluster::new(name, &network));
        let listening = Some(network.listen("east:1", &clusters[0].peerings));
        let mut world = Self { network, listening, clusters, twins: Default::default(), marks: 0 };
        let node = Node::new("n1", "10.0.0.9").with_id(NodeId::from_u128(3));
        world.write(2, Registration::new(node).with_service(Service::new("db").with_id("i1")));
        (0..3).for_each(|side| world.write(side, exports(&["*"])));
        for dialler in &world.clusters[1..] {
            let token = world.clusters[0].invite(dialler.name);
            block_on(dialler.peerings.establish("east", token.reveal(), BTreeMap::new()))
                .expect("the token is fresh");
        }
        world.until(0, |view| !view.in_scope(&Scope::peer("north")).nodes().value.is_empty());
        world.settle();
        world
    }

    fn write(&self, side: usize, command: impl Into<Command>) {
        let command = command.into();
        let on_twin = self.twins[side].apply(command.clone());
        assert_eq!(self.clusters[side].catalog.apply(command).err(), on_twin.err());
    }

    fn until(&self, side: usize, holds: impl Fn(CatalogView<'_, '_>) -> bool) {
        let start = Instant::now();
        loop {
            let watch = WatchSet::new();
            if holds(self.clusters[side].catalog.read().watching(&watch)) {
                return;
            }
            assert!(start.elapsed() < GUARD, "side {side} never caught up");
            // Of a dialler's timers, only the pauses between tries are powers of two.
            for Cluster { time, .. } in &self.clusters[1..] {
                let pause = time.until_next_timer().filter(|it| it.as_secs().is_power_of_two());
                pause.into_iter().for_each(|pause| time.advance(pause));
            }
            // A clock does not tell when a timer is set, so this looks again soon.
            watch.wait_timeout(Duration::from_millis(1));
        }
    }

    /// Gives what `east` holds of `west`.
    fn settle(&mut self) -> Lines {
        let listen = || self.network.listen("east:1", &self.clusters[0].peerings);
        self.listening.get_or_insert_with(listen);
        // The first mark may come on a stream that is ending, and the second in the middle of the
        // new stream's first round. The third follows that round.
        for _ in 0..3 {
            self.marks += 1;
            let marker = Service::new(MARKER).with_port(self.marks);
            let marker = Registration::new(Node::new(MARKER, "10.0.0.9")).with_service(marker);
            (0..2).for_each(|side| self.write(side, marker.clone()));
            for (to, from) in [(0, "west"), (1, "east")] {
                self.until(to, |view| {
                    let seen = view.in_scope(&Scope::peer(from)).service(MARKER, MARKER).value;
                    seen.is_some_and(|it| it.port == self.marks)
                });
            }
        }
        let [_, at_east] = [(0, 1), (1, 0)].map(|(from, to)| {
            let imported = lines(&dump(&self.clusters[to].catalog, self.clusters[from].name));
            assert_eq!(imported, exported(&self.twins[from], self.clusters[to].name));
            imported
        });
        at_east
    }

    fn save(&self, side: usize) -> [CatalogSnapshot; 2] {
        [self.clusters[side].catalog.read(), self.twins[side].read()]
    }

    fn assert_others_untouched(&self, from_north: &[NodeInfo]) {
        assert_eq!(dump(&self.clusters[0].catalog, "north"), from_north);
        for (cluster, twin) in self.clusters.iter().zip(&self.twins) {
            assert_eq!(lines(&dump(&cluster.catalog, "")), lines(&dump(twin, "")));
        }
    }
}

fn play(run: &[Step], compared: &mut Vec<String>) {
    let mut world = World::new();
    let from_north = dump(&world.clusters[0].catalog, "north");
    let mut saved = [world.save(0), world.save(1)];
    for step in run.iter().chain([&Step::Settle]) {
        match step {
            Step::Write(side, command) => world.write(*side, command.clone()),
            Step::Save(side) => saved[*side] = world.save(*side),
            Step::Restore(side) => {
                world.clusters[*side].catalog.restore(&saved[*side][0]);
                world.twins[*side].restore(&saved[*side][1]);
            }
            Step::Disconnect => world.listening = None,
            Step::Settle => compared.extend(world.settle()),
        }
        world.assert_others_untouched(&from_north);
    }
}

#[test]
fn once_quiet_the_imports_equal_the_export_and_nothing_else_has_changed() {
    let compared = RefCell::new(Vec::new());
    let config = Config { max_shrink_time: 20_000, ..watchpost_fuzz::seeded(20) };
    let outcome = TestRunner::new(config).run(&steps::run(), |run| {
        play(&run, &mut compared.borrow_mut());
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
    for sign in ["proxy-instance-1", "maintenance", "warning", "N1 is Some", "Typical API"] {
        let times = compared.borrow().iter().filter(|line| line.contains(sign)).count();
        assert!(times >= 3, "too few runs reach {sign:?}");
    }
}
