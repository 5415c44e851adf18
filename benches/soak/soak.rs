//! The long run: churn, a restore midway, more churn, and the checks.

use std::time::Instant;

use crate::Verdict;
use crate::churn::Churn;
use crate::level::{SHORTEST_RUN, Sample, check_memory, check_rows};
use crate::options::Options;
use crate::site::{Settled, Site, fill};
use crate::world::World;

/// Each half has this many spells of churn, each followed by a comparison of all views and a sample.
const SPELLS: u32 = 20;
/// The restore undoes this many.
const UNDONE: u32 = 2;
/// A run that falls further behind its rate has not carried the load that it names.
const LEAST_OF_RATE: f64 = 0.9;

pub fn run(options: &Options) -> Verdict {
    let Options { size, duration, rate, .. } = *options;
    println!("{size}\n{rate} commands a second for {duration:?}");
    let (world, start) = (World::new(size), Instant::now());
    let catalog = fill(&world);
    println!("filled in {:.2?}", start.elapsed());
    let (start, mut site) = (Instant::now(), Site::start(world, catalog));
    settle(&site, start, "the start")?;

    let (mut churn, spell, mut spells) = (Churn::new(rate), duration / (2 * SPELLS), 0);
    let mut sample_spells = |site: &mut Site, count| {
        let spell_and_sample = |_| {
            churn.run(site, spell);
            spells += 1;
            // Work in flight holds old versions, as many as the jobs happen to lag by.
            let lag = site.settle(Instant::now())?.viewers.as_millis();
            let (sample, seconds) = (Sample::take(), (spell * spells).as_secs_f64());
            let [heap, resident] = [sample.heap, sample.resident].map(|bytes| bytes / 1e6);
            let commands = churn.commands;
            println!("{seconds:>7.1} {commands:>9} {heap:>9.1} {resident:>12.1} {lag:>13}");
            Ok(sample)
        };
        (0..count).map(spell_and_sample).collect::<Verdict<Vec<_>>>()
    };
    println!("seconds  commands   heap MB  resident MB  views lag ms");
    sample_spells(&mut site, SPELLS - UNDONE)?;
    let (start, backup) = (Instant::now(), site.save());
    println!("saved {:.1} MB in {:.2?}", backup.bytes.len() as f64 / 1e6, start.elapsed());
    sample_spells(&mut site, UNDONE)?;
    let start = Instant::now();
    site.restore(backup);
    println!("restored in {:.2?}", start.elapsed());
    // Until then the old rows are still held, which would hide a rise in the second half.
    settle(&site, Instant::now(), "the restore")?;
    let rows_midway = site.rows();
    let second_half = sample_spells(&mut site, SPELLS)?;
    // A view that was right in passing has had time to go wrong.
    site.settle(Instant::now())?;
    println!("at the end, every view and the peer's imports equal direct queries");

    let achieved = churn.commands as f64 / duration.as_secs_f64();
    println!("\n{} commands, {achieved:.0} a second\n{}", churn.commands, churn.latencies);
    let level = check_memory(&second_half, duration).and(check_rows(&rows_midway, &site.rows()));
    site.shut_down()?;
    println!("no watch is left in either catalog");
    if duration >= SHORTEST_RUN && achieved < LEAST_OF_RATE * rate as f64 {
        return Err(format!("only {achieved:.0} commands a second were applied, of {rate}"));
    }
    level.inspect(|()| println!("no table has grown\npassed"))
}

fn settle(site: &Site, start: Instant, event: &str) -> Verdict {
    let (Settled { viewers, peer }, views) = (site.settle(start)?, site.audience.viewers().count());
    println!(
        "after {event}, {views} views equal direct queries in {viewers:.2?}, \
         and the peer's imports in {peer:.2?}"
    );
    Ok(())
}
