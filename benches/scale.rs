//! The embedded catalog at 100,000 instances: 10 on a node and 100 of a service, each with two tags,
//! two meta pairs, a check of its own and one of its node. It prints a line of JSON for each figure.
//!
//! It uses only the first release's API, so that `scripts/compare-commit.py` can build it at any commit.
//! `--instances=N` sets the size, `--save=FILE` writes the snapshot, and `--unique` gives each
//! instance a tag and a meta value that no other has. With `--in-turn` it waits for a line of input
//! after each line of its own, so that two builds can meet the same state of the machine.

#[allow(unused_imports, dead_code, reason = "the workloads use the rest")]
#[path = "workloads/footprint.rs"]
mod footprint;

use std::hint::black_box;
use std::time::{Duration, Instant};

use watchpost::{
    Catalog, Check, CheckStatus, Command, Deregistration, Node, Registration, Service, TxnOp, Verb,
};
use watchpost_benches::{Random, service_name};

use self::footprint::resident_bytes;

const PER_NODE: usize = 10;
const PER_SERVICE: usize = 100;
const TURNS: usize = 12;
const TURN: Duration = Duration::from_millis(60);

struct Shape {
    instances: usize,
    is_unique: bool,
}

fn main() {
    let instances = flag("--instances=").map_or(100_000, |it| it.parse().expect("it is a number"));
    let shape = Shape { instances, is_unique: flag("--unique").is_some() };

    let (empty, catalog) = (resident_bytes(), Catalog::new());
    for number in 0..instances {
        let alive = Check::new("serfHealth", CheckStatus::Passing);
        apply(&catalog, shape.registration(number, number).with_check(alive));
    }
    report("memory", "B", (resident_bytes() - empty) / instances as f64);

    let mut bytes = Vec::new();
    catalog.read().write_to(&mut bytes).expect("a vector takes any bytes");
    if let Some(path) = flag("--save=") {
        return std::fs::write(path, bytes).expect("the file can be written");
    }
    read(&catalog, &shape);
    write(&catalog, &shape);

    let start = Instant::now();
    let loaded = Catalog::read_from(&bytes[..]).expect("it was just saved");
    catalog.restore(&loaded.read());
    report("restore", "ms", start.elapsed().as_secs_f64() * 1e3);
    assert_eq!(catalog.read().view().health(&service_name(0)).value.len(), PER_SERVICE);
}

/// Each query takes its own snapshot, and frees its result on the clock.
fn read(catalog: &Catalog, shape: &Shape) {
    let mut random = Random::new();
    repeat("health", || {
        let name = service_name(random.below(shape.services()));
        timed(|| assert_eq!(catalog.read().view().health(&name).value.len(), PER_SERVICE))
    });
    repeat("services", || {
        timed(|| {
            assert_eq!(black_box(catalog.read().view().services()).value.len(), shape.services());
        })
    });
}

/// Each command is built, and undone, off the clock.
fn write(catalog: &Catalog, shape: &Shape) {
    let mut random = Random::new();
    let mut trial = |name, make: &dyn Fn(usize) -> [Command; 2]| {
        repeat(name, || {
            let [command, undo] = make(random.below(shape.instances));
            let took = timed(|| apply(catalog, command));
            apply(catalog, undo);
            took
        });
    };
    trial("register", &|like| {
        let new = shape.instances + like;
        [shape.registration(new, like).into(), Deregistration::service(node(like), id(new)).into()]
    });
    let flip = |check: Check| {
        let failing = check.clone().with_status(CheckStatus::Critical);
        [failing, check].map(|check| vec![TxnOp::check(Verb::Set, check)].into())
    };
    trial("flip", &|number| flip(own_check(number).with_node(node(number))));
    trial("flip_of_node", &|number| {
        flip(Check::new("serfHealth", CheckStatus::Passing).with_node(node(number)))
    });
}

impl Shape {
    fn services(&self) -> usize {
        self.instances / PER_SERVICE
    }

    /// On the node, and of the service, of the instance numbered `like`.
    fn registration(&self, number: usize, like: usize) -> Registration {
        let service = like % self.services();
        let own = if self.is_unique { number } else { service % 7 };
        let instance = Service::new(service_name(service))
            .with_id(id(number))
            .with_port(8000)
            .with_tags([format!("v{own}"), "http".to_owned()])
            .with_meta("version", format!("1.{own}"))
            .with_meta("team", format!("team-{}", service % 50));
        let zone = format!("zone-{}", like / PER_NODE % 4);
        Registration::new(Node::new(node(like), "10.0.0.1").with_meta("zone", zone))
            .with_service(instance)
            .with_check(own_check(number))
    }
}

fn node(instance: usize) -> String {
    format!("node-{:05}", instance / PER_NODE)
}

fn id(instance: usize) -> String {
    format!("instance-{instance}")
}

fn own_check(instance: usize) -> Check {
    Check::new(format!("service:{}", id(instance)), CheckStatus::Passing).for_service(id(instance))
}

fn apply(catalog: &Catalog, command: impl Into<Command>) {
    assert!(catalog.apply(command).expect("the command is valid").changed);
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Reports the mean of each turn.
fn repeat(name: &str, mut once: impl FnMut() -> Duration) {
    for _ in 0..TURNS {
        let (mut spent, mut runs) = (Duration::ZERO, 0);
        while spent < TURN {
            spent += once();
            runs += 1;
        }
        report(name, "µs", spent.as_secs_f64() * 1e6 / f64::from(runs));
    }
}

fn report(figure: &str, unit: &str, value: f64) {
    println!(r#"{{"figure":"{figure}","unit":"{unit}","value":{value:.2}}}"#);
    if flag("--in-turn").is_some() {
        std::io::stdin().read_line(&mut String::new()).expect("the input can be read");
    }
}

fn flag(name: &str) -> Option<String> {
    std::env::args().find_map(|it| Some(it.strip_prefix(name)?.to_owned()))
}
