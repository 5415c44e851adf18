//! The command line.

pub const USAGE: &str = "\
usage: cargo bench --bench workloads -- [--rows N] [--only a,b] [--runs R]

  --rows N    rows in the table: a multiple of 100, at least 100000 (default 100000)
  --only a,b  the workloads to run (default all)
  --runs R    repetitions to take the median of (default 3)";

pub struct Options {
    pub rows: usize,
    pub runs: usize,
    pub help: bool,
    only: Vec<String>,
}

impl Options {
    pub fn parse(mut args: impl Iterator<Item = String>, known: &[&str]) -> Result<Self, String> {
        let mut options = Self { rows: 100_000, runs: 3, help: false, only: Vec::new() };
        while let Some(arg) = args.next() {
            let (flag, attached) = arg.split_once('=').map_or((&*arg, None), |(f, v)| (f, Some(v)));
            let mut value = || {
                let value = attached.map(str::to_owned).or_else(|| args.next());
                value.filter(|v| !v.starts_with("--")).ok_or(format!("{flag} needs a value"))
            };
            let number = |text: String| {
                text.parse().map_err(|_| format!("{flag} needs a whole number, not `{text}`"))
            };
            match flag {
                "--rows" => options.rows = number(value()?)?,
                "--runs" => options.runs = number(value()?)?,
                "--only" => options
                    .only
                    .extend(value()?.split(',').filter(|name| !name.is_empty()).map(String::from)),
                "--help" | "-h" => options.help = true,
                // Cargo adds this.
                "--bench" => {}
                _ => return Err(format!("unknown argument `{arg}`")),
            }
        }
        if options.rows < 100_000 || !options.rows.is_multiple_of(100) {
            return Err("--rows must be a multiple of 100, at least 100000".into());
        }
        if options.runs == 0 {
            return Err("--runs must be positive".into());
        }
        match options.only.iter().find(|name| !known.contains(&name.as_str())) {
            Some(name) => Err(format!("unknown workload `{name}`")),
            None => Ok(options),
        }
    }

    pub fn selects(&self, workload: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name == workload)
    }
}
