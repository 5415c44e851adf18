//! The command line.

use watchpost_benches::Flags;

pub const USAGE: &str = "\
usage: cargo bench --bench workloads -- [--rows N] [--only a,b] [--runs R]

  --rows N    rows in the table: a multiple of 100; at least 100000 for the services (default 100000)
  --only a,b  the workloads to run (default all)
  --runs R    repetitions to take the median of (default 3)";

pub const FEWEST_SERVICES: usize = 100_000;

pub struct Options {
    pub rows: usize,
    pub runs: usize,
    pub help: bool,
    only: Vec<String>,
}

impl Options {
    pub fn parse(
        arguments: Vec<String>,
        on_services: &[&str],
        on_tasks: &[&str],
    ) -> Result<Self, String> {
        let mut options = Self { rows: 100_000, runs: 3, help: false, only: Vec::new() };
        let mut flags = Flags::new(arguments);
        while let Some(flag) = flags.next_flag() {
            match &*flag {
                "--rows" => options.rows = flags.number()?,
                "--runs" => options.runs = flags.number()?,
                "--only" => {
                    let names = flags.value()?;
                    options.only.extend(names.split_terminator(',').map(String::from));
                }
                "--help" | "-h" => options.help = true,
                _ => return Err(format!("unknown argument `{flag}`")),
            }
        }
        if options.rows == 0 || !options.rows.is_multiple_of(100) {
            return Err("--rows must be a positive multiple of 100".into());
        }
        if options.runs == 0 {
            return Err("--runs must be positive".into());
        }
        let on_services = if options.rows < FEWEST_SERVICES { &[] } else { on_services };
        match options
            .only
            .iter()
            .find(|name| !on_services.iter().chain(on_tasks).any(|it| it == name))
        {
            Some(name) => Err(format!("at this size there is no workload `{name}`")),
            None => Ok(options),
        }
    }

    pub fn selects(&self, workload: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name == workload)
    }
}
