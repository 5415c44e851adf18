//! All the viewers: one for each sidecar, several for each service that is read, and one of everything.

use tokio::runtime::Runtime;
use watchpost_benches::Random;

use crate::viewer::{Sources, Subject, Viewer};
use crate::world::World;

const THREADS: usize = 2;

/// Two of each kind that shares something.
const READERS: [fn(String) -> Subject; 6] = [
    Subject::HealthStream,
    Subject::HealthStream,
    Subject::ConnectStream,
    Subject::BlockingQuery,
    Subject::SharedQuery,
    Subject::SharedQuery,
];

pub struct Audience {
    /// By instance.
    proxies: Vec<Viewer>,
    /// In the order of the services.
    readers: Vec<[Viewer; READERS.len()]>,
    wildcard: Viewer,
    connector: Connector,
}

struct Connector {
    runtime: Runtime,
    sources: Sources,
}

impl Audience {
    pub fn new(sources: Sources, world: &World) -> Self {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(THREADS).enable_time().build();
        let to = Connector { runtime: runtime.expect("the runtime starts"), sources };
        let proxies = (0..world.size.sidecars()).map(|it| to.view(proxy(world, it))).collect();
        let readers =
            world.size.read_services().map(|it| to.read(world.service_name(it))).collect();
        Self { proxies, readers, wildcard: to.view(Subject::WildcardStream), connector: to }
    }

    pub fn viewers(&self) -> impl Iterator<Item = &Viewer> {
        self.proxies.iter().chain(self.readers.iter().flatten()).chain([&self.wildcard])
    }

    pub fn runtime(&self) -> &Runtime {
        &self.connector.runtime
    }

    /// Moves the viewers whose subjects have other names in `world`, and leaves the rest alone.
    pub fn follow(&mut self, world: &World) {
        (0..self.proxies.len()).for_each(|instance| self.follow_instance(world, instance));
        world.size.read_services().for_each(|service| self.follow_service(world, service));
    }

    pub fn follow_instance(&mut self, world: &World, instance: usize) {
        let Some(viewer) = self.proxies.get_mut(instance) else { return };
        let subject = proxy(world, instance);
        if viewer.subject != subject {
            *viewer = self.connector.view(subject);
        }
    }

    pub fn follow_service(&mut self, world: &World, service: usize) {
        if !service.is_multiple_of(world.size.read_one_in) {
            return;
        }
        let name = world.service_name(service);
        let readers = &mut self.readers[service / world.size.read_one_in];
        if readers[0].subject != READERS[0](name.clone()) {
            *readers = self.connector.read(name);
        }
    }

    /// The wildcard subscriber is spared, so that its view is made of every event of the run.
    pub fn reconnect_one(&mut self, random: &mut Random) {
        let viewers = match random.below(2) {
            0 => &mut self.proxies,
            _ => self.readers.as_flattened_mut(),
        };
        let viewer = &mut viewers[random.below(viewers.len())];
        let Connector { runtime, sources } = &self.connector;
        *viewer = Viewer::start(runtime, sources, viewer.subject.clone(), viewer.shared.clone());
    }
}

impl Connector {
    fn view(&self, subject: Subject) -> Viewer {
        Viewer::start(&self.runtime, &self.sources, subject, None)
    }

    fn read(&self, service: String) -> [Viewer; READERS.len()] {
        let subjects = READERS.map(|subject| subject(service.clone()));
        let shared = self.sources.catalog.shared_query(move |view| view.health(&service));
        subjects.map(|subject| {
            let shared = matches!(subject, Subject::SharedQuery(_)).then(|| shared.clone());
            Viewer::start(&self.runtime, &self.sources, subject, shared)
        })
    }
}

fn proxy(world: &World, instance: usize) -> Subject {
    let (node, id) = world.locate(instance);
    Subject::Proxy { node, id }
}
