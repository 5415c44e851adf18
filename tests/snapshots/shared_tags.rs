//! Checks that repeat a long list of tags are saved, and loaded, with one copy of it.

use watchpost::{Catalog, Check, CheckStatus, Edition, Registration, Service};

use crate::saving::bytes_of;
use crate::support::{decode, fixture, host};

/// `snapshot-v1-shared-tags.snap` was saved from this, with 3 checks.
fn with_checks(count: usize) -> Catalog {
    let catalog = Catalog::new();
    for (name, tags, count) in [("web", 200, count), ("api", 200, 1), ("db", 300, 1), ("kv", 2, 2)]
    {
        let service = Service::new(name).with_tags((0..tags).map(|tag| format!("tag-{tag}")));
        let check = |n| Check::new(format!("{name}-{n}"), CheckStatus::Passing).for_service(name);
        let request = Registration::new(host()).with_service(service);
        catalog
            .apply((0..count).map(check).fold(request, Registration::with_check))
            .expect("it is valid");
    }
    catalog
}

#[test]
fn either_edition_loads_the_same_checks_with_one_copy_of_their_tags() {
    let (catalog, mut old) = (with_checks(100), Vec::new());
    catalog.read().write_for(Edition::V1, &mut old).unwrap();
    let new = bytes_of(&catalog);
    assert!(!decode(&old).contains("#checks-by-tags"));
    assert_eq!([&old, &new].map(|bytes| decode(bytes).matches("tag-199").count()), [105, 5]);

    for bytes in [&old, &new] {
        let loaded = Catalog::read_from(&bytes[..]).unwrap();
        assert_eq!(loaded.read().view().checks(), catalog.read().view().checks());
        let web = loaded.read().view().service_checks("web").value;
        assert!(web.iter().all(|it| it.service_tags.as_ptr() == web[0].service_tags.as_ptr()));
        assert_eq!(bytes_of(&loaded), new);
    }
}

#[test]
fn the_fixture_with_shared_tags_has_its_checks() {
    let saved = fixture("snapshot-v1-shared-tags");
    assert!(decode(&saved).contains("#checks-by-tags"));
    let loaded = Catalog::read_from(&saved[..]).unwrap();
    assert_eq!(loaded.read().view().checks(), with_checks(3).read().view().checks());
}
