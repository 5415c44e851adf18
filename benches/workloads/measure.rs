//! Timing, and printing figures as the baseline does.

use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

/// Takes and prints figures.
#[derive(Clone, Copy)]
pub struct Meter {
    pub rows: usize,
    /// Repetitions to take the median of.
    pub runs: usize,
}

impl Meter {
    pub fn report(self, workload: &str, value: f64, unit: &str) {
        if !value.is_finite() {
            return eprintln!("{workload} cannot be measured on this system");
        }
        let rows = self.rows;
        println!(
            r#"{{"peer":"watchpost","workload":"{workload}","rows":{rows},"value":{value:.1},"unit":"{unit}"}}"#
        );
    }

    /// Reports the median cost per operation. `run` returns how many operations it did.
    pub fn measure(self, name: &str, unit: &str, mut run: impl FnMut() -> usize) {
        let mut timings = Timings::default();
        for _ in 0..self.runs {
            timings.add(&mut run);
        }
        timings.report(self, name, unit);
    }
}

/// Wall and CPU nanoseconds per operation, one entry per run. CPU time covers all threads.
#[derive(Default)]
pub struct Timings {
    wall: Vec<f64>,
    cpu: Vec<f64>,
}

impl Timings {
    /// Times `run`, which returns how many operations it did.
    pub fn add(&mut self, run: impl FnOnce() -> usize) {
        let (cpu, start) = (ProcessTime::now(), Instant::now());
        let operations = run() as f64;
        self.wall.push(nanos(start.elapsed()) / operations);
        self.cpu.push(nanos(cpu.elapsed()) / operations);
    }

    pub fn report(mut self, meter: Meter, name: &str, unit: &str) {
        meter.report(name, median(&mut self.wall), unit);
        meter.report(&format!("{name}_cpu"), median(&mut self.cpu), unit);
    }
}

pub fn nanos(duration: Duration) -> f64 {
    duration.as_nanos() as f64
}

pub fn quantile(samples: &mut [f64], q: f64) -> f64 {
    samples.sort_unstable_by(f64::total_cmp);
    samples[(q * (samples.len() - 1) as f64 + 0.5) as usize]
}

pub fn median(samples: &mut [f64]) -> f64 {
    quantile(samples, 0.5)
}
