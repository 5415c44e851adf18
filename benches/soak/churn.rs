//! The random changes, and their pace.

use std::time::{Duration, Instant};

use watchpost::Command;
use watchpost::config::ConfigKind;
use watchpost_benches::Random;

use crate::latency::{Kind, Latencies};
use crate::site::Site;

type Step = fn(&mut Churn, &mut Site);

/// Each step, with how many of a hundred it makes up.
const MIX: [(usize, Step); 10] = [
    (45, Churn::flip_check),
    (3, Churn::flip_node_check),
    (15, Churn::change_port),
    (15, Churn::replace_instance),
    (3, Churn::replace_node),
    (3, Churn::replace_job),
    (2, Churn::change_defaults),
    (2, Churn::change_resolver),
    (2, Churn::replace_intention),
    (10, Churn::reconnect),
];

pub struct Churn {
    pub latencies: Latencies,
    pub commands: usize,
    rate: usize,
    random: Random,
}

impl Churn {
    pub fn new(rate: usize) -> Self {
        Self { latencies: Latencies::new(), commands: 0, rate, random: Random::new() }
    }

    /// Falls short of the rate, rather than run over the time.
    pub fn run(&mut self, site: &mut Site, spell: Duration) {
        let steps = MIX.iter().flat_map(|&(share, step)| std::iter::repeat_n(step, share));
        let (steps, start, before) = (Vec::from_iter(steps), Instant::now(), self.commands);
        while start.elapsed() < spell {
            steps[self.random.below(steps.len())](self, site);
            let due = Duration::from_secs((self.commands - before) as u64) / self.rate as u32;
            std::thread::sleep(due.saturating_sub(start.elapsed()));
        }
    }

    fn apply(&mut self, site: &Site, kind: Kind, command: Command) {
        let start = Instant::now();
        let applied = site.catalog.apply(command);
        self.latencies.record(kind, start.elapsed());
        self.commands += 1;
        assert_eq!(applied.map(|it| it.changed), Ok(true), "a command to {kind} had no effect");
    }

    fn flip_check(&mut self, site: &mut Site) {
        let instance = self.random.below(site.world.instances.len());
        site.world.instances[instance].is_up ^= true;
        self.apply(site, Kind::FlipCheck, site.world.report(instance));
    }

    fn flip_node_check(&mut self, site: &mut Site) {
        let host = self.random.below(site.world.hosts.len());
        site.world.hosts[host].is_up ^= true;
        self.apply(site, Kind::WriteNode, site.world.register_host(host));
    }

    fn change_port(&mut self, site: &mut Site) {
        let instance = self.random.below(site.world.instances.len());
        site.world.instances[instance].port ^= 1;
        self.apply(site, Kind::ChangeInstance, site.world.register(instance));
    }

    fn replace_instance(&mut self, site: &mut Site) {
        let instance = self.random.below(site.world.instances.len());
        self.apply(site, Kind::RemoveInstance, site.world.deregister(instance));
        self.add_successor(site, instance);
    }

    fn replace_node(&mut self, site: &mut Site) {
        let host = self.random.below(site.world.hosts.len());
        self.apply(site, Kind::RemoveNode, site.world.deregister_host(host));
        site.world.hosts[host].suffix = site.world.suffixes.fresh();
        self.apply(site, Kind::WriteNode, site.world.register_host(host));
        for instance in site.world.hosts[host].instances.clone() {
            self.add_successor(site, instance);
        }
    }

    /// Watchers come first, so some find nothing there yet.
    fn add_successor(&mut self, site: &mut Site, instance: usize) {
        site.world.instances[instance].suffix = site.world.suffixes.fresh();
        site.audience.follow_instance(&site.world, instance);
        self.apply(site, Kind::AddInstance, site.world.register(instance));
    }

    fn replace_job(&mut self, site: &mut Site) {
        let size = site.world.size;
        let job = size.jobs().start + self.random.below(size.jobs().len());
        for instance in size.members_of(job) {
            self.apply(site, Kind::RemoveInstance, site.world.deregister(instance));
        }
        for kind in [ConfigKind::ServiceDefaults, ConfigKind::ServiceResolver] {
            self.apply(site, Kind::WriteEntry, site.world.delete_entry(kind, job));
        }
        self.apply(site, Kind::WriteIntention, site.world.forget_caller(job));

        site.world.services[job].suffix = site.world.suffixes.fresh();
        site.audience.follow_service(&site.world, job);
        for instance in size.members_of(job) {
            self.add_successor(site, instance);
        }
        self.apply(site, Kind::WriteEntry, site.world.set_defaults(job));
        self.apply(site, Kind::WriteEntry, site.world.set_resolver(job));
        self.apply(site, Kind::WriteIntention, site.world.allow_caller(job));
        if size.exports().any(|service| service == job) {
            self.apply(site, Kind::WriteExports, site.world.set_exports());
        }
    }

    fn change_defaults(&mut self, site: &mut Site) {
        let service = self.random.below(site.world.services.len());
        site.world.services[service].connection_limit += 1;
        self.apply(site, Kind::WriteEntry, site.world.set_defaults(service));
    }

    fn change_resolver(&mut self, site: &mut Site) {
        let service = self.random.below(site.world.services.len());
        site.world.services[service].timeout_ms += 1;
        self.apply(site, Kind::WriteEntry, site.world.set_resolver(service));
    }

    fn replace_intention(&mut self, site: &mut Site) {
        let service = self.random.below(site.world.services.len());
        self.apply(site, Kind::WriteIntention, site.world.forget_caller(service));
        site.world.services[service].caller = site.world.suffixes.fresh();
        self.apply(site, Kind::WriteIntention, site.world.allow_caller(service));
    }

    fn reconnect(&mut self, site: &mut Site) {
        site.audience.reconnect_one(&mut self.random);
    }
}
