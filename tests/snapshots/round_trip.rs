//! What is saved comes back, whatever else goes on meanwhile.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::mpsc;
use std::thread;

use watchpost::mesh::{ConfigValue, Connect, Proxy};
use watchpost::{Catalog, Check, CheckStatus, Deregistration, Node, Registration, Service, Wait};

use crate::saving::bytes_of;
use crate::support::{HEADER, checksummed, encode, host, sample};

fn reloaded(catalog: &Catalog) -> Catalog {
    Catalog::read_from(&bytes_of(catalog)[..]).expect("what was saved can be read")
}

/// Has a row that spans many frames.
fn large() -> Catalog {
    let catalog = sample();
    let check = Check::new("chatty", CheckStatus::Passing).with_output("é\n\"".repeat(200_000));
    catalog.apply(Registration::new(host()).with_check(check)).expect("the check is valid");
    catalog
}

#[test]
fn the_same_contents_give_the_same_bytes() {
    assert_eq!(bytes_of(&sample()), bytes_of(&sample()));
    assert_eq!(bytes_of(&reloaded(&sample())), bytes_of(&sample()));
}

#[test]
fn an_empty_catalog_is_a_header_and_an_end() {
    assert_eq!(bytes_of(&Catalog::new()), checksummed(&[HEADER, &[0; 4]]));
    assert_eq!(reloaded(&Catalog::new()).read().last_index(), 1);
}

#[test]
fn an_absent_table_is_empty() {
    let snapshot = Catalog::read_from(&encode("#nodes\n{\"Node\":\"a\"}\n")[..]).unwrap().read();
    assert_eq!(snapshot.view().nodes().value.len(), 1);
    assert!(snapshot.view().tokens().value.is_empty());
}

#[test]
fn the_largest_and_deepest_rows_come_back() {
    let nest = |inner, _| ConfigValue::Map(BTreeMap::from([("in".to_owned(), inner)]));
    let config = (1..32).fold(ConfigValue::Null, nest);
    let upstream = watchpost::mesh::Upstream::new("db").with_config("deep", config);
    let innermost = Service::new("deep").with_proxy(Proxy::new("web").with_upstream(upstream));
    let deep = (0..32).fold(innermost, |inner, _| {
        Service::new("deep").with_connect(Connect::new().with_sidecar_service(inner))
    });
    let catalog = large();
    catalog.apply(Registration::new(host()).with_service(deep)).unwrap();
    assert!(reloaded(&catalog).read().view().node_dump() == catalog.read().view().node_dump());
}

#[test]
fn a_save_neither_holds_up_writers_nor_sees_them() {
    /// Commits from another thread before it takes each piece.
    struct Meddler<'a>(&'a Catalog, Vec<u8>);

    impl Write for Meddler<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let (catalog, node) = (self.0, Node::new(format!("at-{}", self.1.len()), "10.0.0.2"));
            thread::scope(|scope| {
                scope.spawn(|| {
                    catalog.apply(Registration::new(node)).unwrap();
                    catalog.apply(Deregistration::node("host-1")).unwrap();
                });
            });
            self.1.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let catalog = large();
    let before = bytes_of(&catalog);
    let mut output = Meddler(&catalog, Vec::new());
    catalog.read().write_to(&mut output).unwrap();
    assert!(output.1 == before);
    assert!(catalog.read().view().nodes().value.len() > 10, "the save was not streamed");
}

#[test]
fn a_blocked_query_returns_on_restore_and_the_next_read_sees_the_saved_rows() {
    let catalog = Catalog::new();
    catalog.apply_at(500, Registration::new(host())).unwrap();
    let (has_run, runs) = mpsc::channel();
    thread::scope(|scope| {
        let blocked = scope.spawn(|| {
            catalog.blocking_query(&Wait::after(500), |view| {
                has_run.send(()).unwrap();
                view.health("web")
            })
        });
        runs.recv().unwrap();
        catalog.restore(&reloaded(&sample()).read());
        assert_eq!(blocked.join().unwrap(), catalog.read().view().health("web"));
    });
    let web = catalog.read().view().health("web");
    assert_eq!((web.index, web.value.len()), (10, 1));
    assert_eq!(catalog.apply(Deregistration::node("host-1")).unwrap().index, 501);
}

#[test]
fn no_revision_comes_twice_whichever_snapshots_are_restored() {
    let register = |catalog: &Catalog, address| {
        let node = watchpost::Node::new("ash", address);
        catalog.apply(watchpost::Registration::new(node)).unwrap();
    };
    let revision = |catalog: &Catalog| {
        let snapshot = catalog.read();
        snapshot.view().tables().all(&watchpost::tables::NODES).stored().first().unwrap().revision()
    };
    let (catalog, mut bytes) = (Catalog::new(), Vec::new());
    register(&catalog, "10.0.0.1");
    let own = catalog.read();
    own.write_to(&mut bytes).unwrap();
    let loaded = Catalog::read_from(&bytes[..]).unwrap();

    let mut seen = vec![revision(&catalog)];
    for snapshot in [loaded.read(), loaded.read(), own] {
        catalog.restore(&snapshot);
        seen.push(revision(&catalog));
        register(&catalog, "10.0.0.2");
        seen.push(revision(&catalog));
    }
    assert!(seen.is_sorted_by(|earlier, later| earlier < later), "{seen:?}");
    assert_eq!(loaded.read().view().node("ash").value.unwrap().address, "10.0.0.1");
}
