//! The long run: churn, a restore midway, more churn, and the checks.

use std::time::Instant;

use crate::Verdict;
use crate::churn::Churn;
use crate::level::{Sample, check_memory, check_rows};
use crate::options::Options;
use crate::site::{Settled, Site, fill};
use crate::world::World;

/// Each half has this many spells of churn, with a sample after each.
const SPELLS: u32 = 20;
/// The restore undoes this many.
const UNDONE: u32 = 2;

pub fn run(options: &Options) -> Verdict {
    let Options { size, duration, rate, .. } = *options;
    println!("{size}\n{rate} commands a second for {duration:?}");
    let (world, start) = (World::new(size), Instant::now());
    let catalog = fill(&world);
    println!("filled in {:.2?}", start.elapsed());
    let (start, mut site) = (Instant::now(), Site::start(world, catalog));
    settle(&site, start, "the start")?;

    let (mut churn, spell, mut spells) = (Churn::new(rate), duration / (2 * SPELLS), 0);
    let mut churn_for = |site: &mut Site, count| {
        Vec::from_iter((0..count).map(|_| {
            churn.run(site, spell);
            spells += 1;
            let (sample, seconds) = (Sample::take(), (spell * spells).as_secs_f64());
            let [heap, resident] = [sample.heap, sample.resident].map(|bytes| bytes / 1e6);
            println!("{seconds:>7.1} {:>9} {heap:>9.1} {resident:>12.1}", churn.commands);
            sample
        }))
    };
    println!("seconds  commands   heap MB  resident MB");
    churn_for(&mut site, SPELLS - UNDONE);
    let (start, backup) = (Instant::now(), site.save());
    println!("saved {:.1} MB in {:.2?}", backup.bytes.len() as f64 / 1e6, start.elapsed());
    churn_for(&mut site, UNDONE);
    let start = Instant::now();
    site.restore(backup);
    println!("restored in {:.2?}", start.elapsed());
    // Until then the old rows are still held, which would hide a rise in the second half.
    settle(&site, Instant::now(), "the restore")?;
    let rows_midway = site.rows();
    let second_half = churn_for(&mut site, SPELLS);
    settle(&site, Instant::now(), "the last command")?;
    // A view that was right in passing has had time to go wrong.
    site.settle(Instant::now())?;

    let achieved = churn.commands as f64 / duration.as_secs_f64();
    println!("\n{} commands, {achieved:.0} a second\n{}", churn.commands, churn.latencies);
    let level = check_memory(&second_half, duration).and(check_rows(&rows_midway, &site.rows()));
    site.shut_down()?;
    println!("no watch is left in either catalog");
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
