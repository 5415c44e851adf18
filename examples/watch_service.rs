//! Applies a file of registrations to a catalog, while another thread prints a service's healthy
//! instances each time they change.
//!
//! ```text
//! cargo run --release --example watch_service -- tests/data/shop.jsonl checkout
//! ```

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::{env, thread};

use watchpost::file::read_registrations;
use watchpost::{Catalog, Selection, Signal, WatchSet};

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [path, service] = &arguments[..] else {
        eprintln!("usage: watch_service FILE SERVICE");
        return ExitCode::from(2);
    };
    let problems = match File::open(path) {
        Ok(file) => run(file, &service.to_string_lossy(), io::stdout()),
        Err(error) => vec![error.to_string()],
    };
    for problem in &problems {
        eprintln!("{}: {problem}", path.display());
    }
    if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Returns what went wrong. A bad record is skipped, but broken JSON ends the file.
fn run(file: impl Read, service: &str, out: impl Write + Send) -> Vec<String> {
    let (catalog, loaded) = (Catalog::new(), Signal::new());
    thread::scope(|scope| {
        let watcher = scope.spawn(|| print_changes(&catalog, service, &loaded, out));
        let mut problems = load(&catalog, file);
        loaded.fire();
        if let Ok(Err(error)) = watcher.join() {
            problems.push(format!("could not print: {error}"));
        }
        problems
    })
}

fn load(catalog: &Catalog, file: impl Read) -> Vec<String> {
    let mut records = read_registrations(file).peekable();
    if records.peek().is_none() {
        return vec!["the file holds 0 records".to_owned()];
    }
    let outcomes = records.map(|record| {
        let record = record.map_err(|error| error.to_string())?;
        catalog.apply(record.registration).map_err(|error| format!("line {}: {error}", record.line))
    });
    outcomes.filter_map(Result::err).collect()
}

fn print_changes(
    catalog: &Catalog,
    service: &str,
    loaded: &Signal,
    mut out: impl Write,
) -> io::Result<()> {
    let passing = Selection::new().passing();
    let mut printed = None;
    loop {
        // Asked before the read, so that the last round sees everything.
        let is_last_round = loaded.is_fired();
        let watch = WatchSet::new();
        let healthy = catalog.read().watching(&watch).only(&passing).health(service).value;

        let mut addresses: Vec<_> =
            healthy.iter().map(|row| format!(" {}", row.best_address(false))).collect();
        addresses.sort();
        let is_news = match &printed {
            Some(printed) => *printed != addresses,
            None => is_last_round || !addresses.is_empty(),
        };
        if is_news {
            writeln!(out, "{service}:{}", addresses.concat())?;
            printed = Some(addresses);
        }
        if is_last_round {
            return Ok(());
        }
        watch.add_signal(loaded);
        watch.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shipped(name: &str) -> File {
        File::open(format!("{}/tests/data/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    }

    fn printed(file: impl Read, service: &str) -> (Vec<String>, Vec<String>) {
        let mut out = Vec::new();
        let problems = run(file, service, &mut out);
        (String::from_utf8(out).unwrap().lines().map(str::to_owned).collect(), problems)
    }

    #[test]
    fn the_last_line_lists_what_real_consul_found_healthy() {
        let answers: Vec<(String, String, Vec<String>)> =
            serde_json::from_reader(shipped("shop-expected.json")).unwrap();
        assert_eq!(answers.len(), 7);
        for (file, service, addresses) in answers {
            let (lines, problems) = printed(shipped(&file), &service);
            assert_eq!(problems, [""; 0]);
            assert_eq!(lines.last().unwrap(), &format!("{service}: {}", addresses.join(" ")));
            assert!(lines.windows(2).all(|pair| pair[0] != pair[1]), "a line repeats: {lines:?}");
        }
    }

    #[test]
    fn a_service_that_never_appears_gets_one_empty_line() {
        assert_eq!(printed(shipped("shop.jsonl"), "ghost").0, ["ghost:"]);
    }

    #[test]
    fn a_file_without_records_is_reported() {
        for file in ["", "\n", "[]"] {
            assert_eq!(printed(file.as_bytes(), "web").1, ["the file holds 0 records"]);
        }
    }

    #[test]
    fn bad_records_are_reported_with_their_lines_and_the_rest_are_applied() {
        let file = r#"{"Node": "a", "Service": {"Service": "web"}}

            {"Node": "b", "Address": "::1", "Service": {"Service": "web", "Port": "eighty"}}
            {"Node": "c", "Address": "::1", "Service": {"Service": "web", "Port": 80}}"#;
        let (lines, problems) = printed(file.as_bytes(), "web");
        assert_eq!(lines, ["web: [::1]:80"]);
        assert_eq!(problems.len(), 2);
        assert!(problems[0].starts_with("line 1: Address is empty"), "{problems:?}");
        assert!(
            problems[1].starts_with("line 3: ") && problems[1].contains("Port"),
            "{problems:?}"
        );
    }
}
