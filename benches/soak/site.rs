//! A catalog with every system running on it, from start to shutdown.

use std::sync::Arc;
use std::time::{Duration, Instant};

use watchpost::Catalog;
use watchpost::certificates::BuiltinCa;
use watchpost::proxy::{ConfigSource, Manager, ManagerOptions, SourceOptions};
use watchpost::stream::Publisher;

use crate::audience::Audience;
use crate::peer::Peer;
use crate::verify::{Direct, caught_up};
use crate::viewer::Sources;
use crate::world::World;
use crate::{PATIENCE, Verdict};

pub const DATACENTER: &str = "dc1";
const BETWEEN_COUNTS: Duration = Duration::from_millis(10);

pub struct Site {
    pub world: World,
    pub catalog: Catalog,
    pub audience: Audience,
    peer: Peer,
    manager: Manager,
    sources: Sources,
}

pub struct Backup {
    pub bytes: Vec<u8>,
    world: World,
}

/// How long each took to catch up.
pub struct Settled {
    pub viewers: Duration,
    pub peer: Duration,
}

pub fn fill(world: &World) -> Catalog {
    let catalog = Catalog::new();
    for command in world.commands() {
        catalog.apply(command).expect("the command is valid");
    }
    catalog
}

impl Site {
    pub fn start(world: World, catalog: Catalog) -> Self {
        let peer = Peer::connect(&catalog);
        let options = ManagerOptions::new(DATACENTER, Arc::new(BuiltinCa::new(&catalog)));
        let manager = Manager::new(&catalog, options);
        let sources = Sources {
            catalog: catalog.clone(),
            publisher: Arc::new(Publisher::new(&catalog)),
            proxies: Arc::new(ConfigSource::new(&manager, SourceOptions::new())),
        };
        let audience = Audience::new(sources.clone(), &world);
        Self { world, catalog, audience, peer, manager, sources }
    }

    pub fn save(&self) -> Backup {
        let mut bytes = Vec::new();
        self.catalog.read().write_to(&mut bytes).expect("a vector takes any bytes");
        Backup { bytes, world: self.world.clone() }
    }

    /// Undoes every change since the backup, so indexes fall and old names return.
    pub fn restore(&mut self, Backup { bytes, world }: Backup) {
        let loaded = Catalog::read_from(&bytes[..]).expect("the snapshot is whole");
        drop(bytes);
        self.catalog.restore(&loaded.read());
        self.world = World { suffixes: self.world.suffixes, ..world };
        self.audience.follow(&self.world);
    }

    /// Waits until the peer and every view equal a direct query. Times count from `start`.
    pub fn settle(&self, start: Instant) -> Verdict<Settled> {
        let names = self.world.size.exports().map(|it| self.world.service_name(it)).collect();
        self.peer.caught_up(self.catalog.read().view(), &names)?;
        let peer = start.elapsed();

        let snapshot = self.catalog.read();
        let mut direct = Direct::new(snapshot.view());
        let (held, wanted) = (direct.instances(), self.world.instances.len());
        if held != wanted {
            return Err(format!("the catalog has {held} instances, and was given {wanted}"));
        }
        self.audience.runtime().block_on(async {
            let mut last_change = start;
            for viewer in self.audience.viewers() {
                last_change = last_change.max(caught_up(viewer, &mut direct).await?);
            }
            Ok(Settled { viewers: last_change - start, peer })
        })
    }

    /// The rows of each table, here and at the peer.
    pub fn rows(&self) -> Vec<(String, usize)> {
        let sides = [("the", &self.catalog), ("the peer's", &self.peer.catalog)];
        let tables = sides.into_iter().flat_map(|(whose, catalog)| {
            let tables = catalog.stats().tables.into_iter();
            tables.map(move |table| (format!("{whose} table `{}`", table.name), table.rows))
        });
        tables.collect()
    }

    /// The viewers go first, since closing a system would sweep away what they had left in it.
    pub fn shut_down(self) -> Verdict {
        let Self { catalog, audience, peer, manager, sources, .. } = self;
        drop(audience);
        until_none("proxy watches", || sources.proxies.watches())?;
        until_none("proxies in the manager", || manager.stats().proxies)?;
        until_none("queries in the manager", || manager.stats().queries)?;
        until_none("health subscriptions", || sources.publisher.health().subscribers())?;
        until_none("connect subscriptions", || sources.publisher.connect().subscribers())?;
        let imports = peer.catalog.clone();
        drop((peer, manager, sources));
        for (whose, catalog) in [("the", catalog), ("the peer's", imports)] {
            until_none(&format!("watch sets on {whose} catalog"), || catalog.stats().armed_sets)?;
            until_none(&format!("key spans on {whose} catalog"), || {
                catalog.stats().registered_spans
            })?;
        }
        Ok(())
    }
}

/// Cancelled jobs are dropped on the library's threads, and no event says when. So this samples.
fn until_none(what: &str, count: impl Fn() -> usize) -> Verdict {
    let start = Instant::now();
    loop {
        match count() {
            0 => return Ok(()),
            left if start.elapsed() > PATIENCE => {
                return Err(format!("{what} outlived their handles: {left} left"));
            }
            _ => std::thread::sleep(BETWEEN_COUNTS),
        }
    }
}
