//! The same site at several sizes, with each cost divided by what it should grow with.

use std::hint::black_box;
use std::time::{Duration, Instant};

use cpu_time::{ProcessTime, ThreadTime};
use watchpost::Catalog;
use watchpost_benches::Random;

use crate::Verdict;
use crate::churn::Churn;
use crate::footprint::{heap_bytes, resident_bytes};
use crate::latency::Kind;
use crate::options::Options;
use crate::site::{Site, fill};
use crate::world::{Size, World};

const SMALLEST: usize = 10_000;
const QUERIES: usize = 2_000;

/// How far a figure may rise from one size to the next, which is ten times as large. One that
/// followed the data would rise tenfold; times rise somewhat as the data outgrows the caches.
const BYTES: f64 = 1.25;
const TIME: f64 = 4.0;
const NOT_A_COST: f64 = f64::INFINITY;
/// A proxy may hold a change back for so long, so a shorter lag is chance, and often zero.
const BURST_WINDOW: Duration = Duration::from_millis(25);

struct Figure {
    name: String,
    value: f64,
    most_rise: f64,
}

pub fn run(options: &Options) -> Verdict {
    let tenth = |it: &Size| Size { instances: it.instances / 10, proxies: it.proxies / 10, ..*it };
    let smaller = |size: &Size| Some(tenth(size)).filter(|it| it.instances >= SMALLEST);
    let mut sizes = Vec::from_iter(std::iter::successors(Some(options.size), smaller));
    sizes.reverse();
    let Options { rate, duration, .. } = options;
    println!("Everything grows in proportion but a service's instances, a node's, and the churn:");
    println!("{rate} commands a second for {duration:?}.");
    let columns = sizes.iter().map(|&size| measure(size, options));
    let columns = columns.collect::<Verdict<Vec<_>>>()?;

    print!("\n{:<46}", "instances");
    sizes.iter().for_each(|size| print!("{:>10}{:8}", size.instances, ""));
    for (row, Figure { name, value: smallest, .. }) in columns[0].iter().enumerate() {
        print!("\n{name:<46}");
        for Figure { value, .. } in columns.iter().map(|column| &column[row]) {
            let ratio = Some(value / smallest).filter(|ratio| ratio.is_finite());
            print!("{value:>10.1}{:>8}", ratio.map_or(String::new(), |it| format!("{it:.2}x")));
        }
    }
    println!("\n\nA ratio that stays near 1 is a cost that grows no faster than the data.");
    println!("At each size every view equalled a direct query, and no watch was left.");
    columns.windows(2).try_for_each(|pair| check_rises(&pair[0], &pair[1]))
}

fn check_rises(smaller: &[Figure], larger: &[Figure]) -> Verdict {
    for (before, Figure { name, value, most_rise }) in smaller.iter().zip(larger) {
        let rise = value / before.value;
        if rise > *most_rise {
            return Err(format!("`{name}` rose {rise:.2}x in one step; the limit is {most_rise}x"));
        }
    }
    Ok(())
}

fn measure(size: Size, options: &Options) -> Verdict<Vec<Figure>> {
    println!("{size}");
    let mut figures = Vec::new();
    let mut note = |name: &str, most_rise, value| {
        figures.push(Figure { name: name.to_owned(), value, most_rise });
    };
    let per_instance = |total: f64| total / size.instances as f64;
    let each = |total: Duration| per_instance(micros(total));

    let world = World::new(size);
    let (empty, start) = (heap_bytes(), Instant::now());
    let catalog = fill(&world);
    note("fill, µs an instance", TIME, each(start.elapsed()));
    note("heap of the catalog, bytes an instance", BYTES, per_instance(heap_bytes() - empty));
    note("health of a random service, µs", TIME, micros(query_health(&world, &catalog)));

    let (start, mut site) = (Instant::now(), Site::start(world, catalog));
    note("views settle at the start, µs an instance", TIME, each(site.settle(start)?.viewers));
    note("heap of everything, bytes an instance", BYTES, per_instance(heap_bytes() - empty));

    let (mut churn, cpu) = (Churn::new(options.rate), ProcessTime::now());
    churn.run(&mut site, options.duration);
    // What the jobs do after the last command counts, and the comparisons do not.
    let comparing = ThreadTime::now();
    let settled = site.settle(Instant::now())?;
    let (comparing, cpu) = (comparing.elapsed(), cpu.elapsed());
    let cpu = cpu.saturating_sub(comparing);
    note(
        "churn, commands a second",
        NOT_A_COST,
        churn.commands as f64 / options.duration.as_secs_f64(),
    );
    note("churn, µs of all threads' CPU a command", TIME, micros(cpu) / churn.commands as f64);
    for kind in Kind::ALL {
        let median = churn.latencies.micros(kind, 0.5);
        match kind {
            Kind::WriteExports => {
                note(
                    &format!("{kind}, median µs a name"),
                    TIME,
                    median / size.exports().len() as f64,
                );
            }
            _ => note(&format!("{kind}, median µs"), TIME, median),
        }
    }
    let lag = settled.viewers.max(BURST_WINDOW);
    note("views settle after the churn, within ms", TIME, micros(lag) / 1e3);

    let (start, backup) = (Instant::now(), site.save());
    note("save, µs an instance", TIME, each(start.elapsed()));
    note("saved bytes an instance", BYTES, per_instance(backup.bytes.len() as f64));
    let start = Instant::now();
    site.restore(backup);
    note("read and restore, µs an instance", TIME, each(start.elapsed()));
    note("the same until views settle, µs an instance", TIME, each(site.settle(start)?.viewers));
    note("heap after that, bytes an instance", BYTES, per_instance(heap_bytes() - empty));
    println!("  {:.0} MB resident at the end", resident_bytes() / 1e6);
    site.shut_down()?;
    Ok(figures)
}

fn query_health(world: &World, catalog: &Catalog) -> Duration {
    let mut random = Random::new();
    let name = |_| world.service_name(random.below(world.size.services()));
    let (names, start) = (Vec::from_iter((0..QUERIES).map(name)), Instant::now());
    for name in &names {
        black_box(catalog.read().view().health(name));
    }
    start.elapsed() / QUERIES as u32
}

fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}
