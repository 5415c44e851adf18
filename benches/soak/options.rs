//! The command line.

use std::time::Duration;

use crate::world::Size;
use watchpost_benches::Flags;

pub const USAGE: &str = "\
usage: cargo bench --bench soak -- [--scale] [--seconds S] [--instances N] [--proxies P] [--rate R]

  --scale        measure at N instances, a tenth of that, and so on down to 10000
  --seconds S    how long to churn (default 600; with --scale, 20 at each size)
  --instances N  service instances, at least 1000 (default 100000; with --scale, 1000000)
  --proxies P    watched sidecars, besides those (default N/10; with --scale, N/50)
  --rate R       commands a second (default 500)";

pub struct Options {
    pub size: Size,
    pub duration: Duration,
    pub rate: usize,
    pub scale: bool,
    pub help: bool,
}

impl Options {
    pub fn parse(arguments: Vec<String>) -> Result<Self, String> {
        let is_measuring = arguments.iter().any(|argument| argument == "--bench");
        let (mut seconds, mut instances, mut proxies) = (None, None, None);
        let (mut rate, mut scale, mut help) = (500, false, false);
        let mut flags = Flags::new(arguments);
        while let Some(flag) = flags.next_flag() {
            match &*flag {
                "--seconds" => seconds = Some(flags.number()?),
                "--instances" => instances = Some(flags.number()?),
                "--proxies" => proxies = Some(flags.number()?),
                "--rate" => rate = flags.number()?,
                "--scale" => scale = true,
                "--help" | "-h" => help = true,
                _ => return Err(format!("unknown argument `{flag}`")),
            }
        }
        let (usual_seconds, usual_instances) = match (is_measuring, scale) {
            (true, false) => (600, 100_000),
            (true, true) => (20, 1_000_000),
            // Under `cargo test` the run only shows that it works.
            (false, _) => (2, Size::FEWEST_INSTANCES),
        };
        let seconds = seconds.unwrap_or(usual_seconds);
        let instances = instances.unwrap_or(usual_instances);
        // A fifth of the audience lets a million instances and their restore fit in 12 GB.
        let thinning = if scale { 5 } else { 1 };
        let proxies = proxies.unwrap_or(instances / 10 / thinning);
        if instances < Size::FEWEST_INSTANCES {
            return Err(format!("--instances must be at least {}", Size::FEWEST_INSTANCES));
        }
        if seconds == 0 || rate == 0 {
            return Err("--seconds and --rate must be positive".into());
        }
        let duration = Duration::from_secs(seconds as u64);
        let size = Size { instances, proxies, read_one_in: thinning };
        Ok(Self { size, duration, rate, scale, help })
    }
}
