//! The workloads of `baseline/main.go` on Watchpost's store, with one JSON object per figure.
//!
//! Rows, random streams, counts, pauses and names are the baseline's, so change both or neither.
//! `idle_ranges` and `million` have no Go twin. `compare.py` runs the two programs side by side.

mod footprint;
mod idle;
mod loading;
mod measure;
mod million;
mod options;
mod reads;
mod spurious;
mod waiters;
mod wake;
mod writes;

use std::process::ExitCode;

use watchpost_benches::{Fixture, exit_on_any_panic};

use crate::measure::Meter;
use crate::options::{Options, USAGE};

enum Workload {
    /// Makes its own stores.
    Fresh(fn(Meter)),
    /// Takes the store as the workloads before it left it.
    Loaded(fn(Meter, &mut Fixture)),
}

use Workload::{Fresh, Loaded};

/// The order matters: `memory` needs a fresh process, reads precede the writes that scatter the
/// heap, `spurious` adds rows, and the two that Go lacks come last so that they disturb no other.
const WORKLOADS: [(&str, Workload); 14] = [
    ("memory", Fresh(loading::memory)),
    ("load", Fresh(loading::load)),
    ("get", Loaded(reads::get)),
    ("scan", Loaded(reads::scan)),
    ("watchget", Loaded(reads::watchget)),
    ("wake1", Loaded(wake::wake1)),
    ("commit1", Loaded(writes::commit1)),
    ("batch", Loaded(writes::batch)),
    ("mixed", Loaded(writes::mixed)),
    ("fanout", Loaded(wake::fanout)),
    ("idle", Loaded(idle::idle)),
    ("spurious", Loaded(spurious::spurious)),
    ("idle_ranges", Loaded(idle::idle_ranges)),
    ("million", Loaded(million::million)),
];

fn main() -> ExitCode {
    let names = WORKLOADS.map(|(name, _)| name);
    let usage = format!("{USAGE}\n\nworkloads: {}", names.join(", "));
    let options = match Options::parse(std::env::args().skip(1).collect(), &names) {
        Ok(options) => options,
        Err(problem) => {
            eprintln!("error: {problem}\n\n{usage}");
            return ExitCode::from(2);
        }
    };
    if options.help {
        println!("{usage}");
        return ExitCode::SUCCESS;
    }
    exit_on_any_panic();

    let meter = Meter { rows: options.rows, runs: options.runs };
    let mut fixture = None;
    for (_, workload) in WORKLOADS.iter().filter(|(name, _)| options.selects(name)) {
        match workload {
            Fresh(run) => run(meter),
            Loaded(run) => run(meter, fixture.get_or_insert_with(|| Fixture::new(meter.rows))),
        }
    }
    ExitCode::SUCCESS
}
