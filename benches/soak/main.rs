//! Runs every system together under churn, and fails if memory climbs, a view ends up wrong or a
//! watch is left. With `--scale` it fails if a cost grows faster than the catalog.

#[path = "../workloads/footprint.rs"]
mod footprint;

mod audience;
mod churn;
mod latency;
mod level;
mod options;
mod peer;
mod scale;
mod site;
mod soak;
mod verify;
mod viewer;
mod world;

use std::process::ExitCode;
use std::time::Duration;

use crate::options::{Options, USAGE};

/// What a check found wrong.
type Verdict<T = ()> = Result<T, String>;

/// How long a check waits for one thing that background jobs have yet to do.
const PATIENCE: Duration = Duration::from_secs(120);

fn main() -> ExitCode {
    let options = match Options::parse(std::env::args().skip(1).collect()) {
        Ok(options) => options,
        Err(problem) => {
            eprintln!("error: {problem}\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    if options.help {
        println!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    watchpost_benches::exit_on_any_panic();
    match if options.scale { scale::run(&options) } else { soak::run(&options) } {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("FAILED: {problem}");
            ExitCode::FAILURE
        }
    }
}
