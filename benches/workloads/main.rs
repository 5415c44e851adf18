//! The workloads of `baseline/` on Watchpost's store, with one JSON object per figure.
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
mod tasks;
mod waiters;
mod wake;
mod writes;

use std::process::ExitCode;

use watchpost_benches::{Fixture, exit_on_any_panic};

use crate::measure::Meter;
use crate::options::{FEWEST_SERVICES, Options, USAGE};
use crate::tasks::Tasks;

/// A workload on the table that `F` holds.
enum Workload<F> {
    /// Makes its own stores.
    Fresh(fn(Meter)),
    /// Takes the store as the workloads before it left it.
    Loaded(fn(Meter, &mut F)),
}

use Workload::{Fresh, Loaded};

/// The order matters: `memory` needs a fresh process, reads precede the writes that scatter the
/// heap, `spurious` adds rows, and the two that Go lacks come last so that they disturb no other.
const ON_SERVICES: [(&str, Workload<Fixture>); 14] = [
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

/// The lists come before `churn`, which leaves keys with other numbers of rows.
const ON_TASKS: [(&str, Workload<Tasks>); 9] = [
    ("fill", Fresh(tasks::fill)),
    ("hit", Loaded(tasks::hit)),
    ("miss", Loaded(tasks::miss)),
    ("list10", Loaded(tasks::list10)),
    ("list100", Loaded(tasks::list100)),
    ("hit2", Loaded(tasks::hit2)),
    ("hit2_writer", Loaded(tasks::hit2_writer)),
    ("rekey", Loaded(tasks::rekey)),
    ("churn", Loaded(tasks::churn)),
];

fn main() -> ExitCode {
    let (services, tasks) = (ON_SERVICES.map(|it| it.0), ON_TASKS.map(|it| it.0));
    let usage =
        format!("{USAGE}\n\non services: {}\non tasks: {}", services.join(", "), tasks.join(", "));
    let options = match Options::parse(std::env::args().skip(1).collect(), &services, &tasks) {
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

    if options.rows >= FEWEST_SERVICES {
        run(&options, &ON_SERVICES, Fixture::new);
    }
    run(&options, &ON_TASKS, Tasks::loaded);
    ExitCode::SUCCESS
}

fn run<F>(options: &Options, workloads: &[(&str, Workload<F>)], load: fn(usize) -> F) {
    let (meter, mut fixture) = (Meter { rows: options.rows, runs: options.runs }, None);
    for (_, workload) in workloads.iter().filter(|(name, _)| options.selects(name)) {
        match workload {
            Fresh(run) => run(meter),
            Loaded(run) => run(meter, fixture.get_or_insert_with(|| load(meter.rows))),
        }
    }
}
