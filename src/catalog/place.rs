//! One concrete scope, borrowed, as the first part of every key.

use serde::{Deserialize, Serialize};
use watchpost_store::{Encoder, Folded, Key, Table};

use crate::model::{Check, Deregistration, Node, Service, same_name, same_text};

/// A peer, a partition and a namespace, none of them a wildcard. Empty parts are the defaults,
/// so `Place::default()` is where a record is unless it says otherwise.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place<'a> {
    pub(super) peer: &'a str,
    pub(super) partition: &'a str,
    pub(super) namespace: &'a str,
}

/// The local default partition and namespace. It holds the config entries, and the counters of
/// whatever has no scope.
pub(super) const HOME: Place<'static> = Place::new("", "", "");

/// The key type whose borrowed form is [`Place`].
pub(super) type PlaceKey = Place<'static>;

impl Key for PlaceKey {
    type Ref<'a> = Place<'a>;

    /// The commonest place has no parts, which still sorts first and keeps more keys off the heap.
    #[inline]
    fn encode(place: &Place<'_>, out: &mut Encoder) {
        if !place.is_home() {
            out.push::<(Folded, Folded, Folded)>(place.parts());
        }
    }
}

impl<'a> Place<'a> {
    /// The place with these names. A node's has no namespace.
    pub const fn new(peer: &'a str, partition: &'a str, namespace: &'a str) -> Self {
        Self { peer, partition, namespace }
    }

    #[inline]
    pub(super) fn is_home(self) -> bool {
        self.peer.is_empty() && self.partition.is_empty() && self.namespace.is_empty()
    }

    pub(super) fn parts(self) -> (&'a str, &'a str, &'a str) {
        (self.peer, self.partition, self.namespace)
    }

    pub(super) fn is_same(self, other: Place<'_>) -> bool {
        same_name(self.peer, other.peer)
            && same_name(self.partition, other.partition)
            && same_name(self.namespace, other.namespace)
    }

    /// Where this place's nodes are: they belong to the partition, not to a namespace.
    pub(super) fn of_nodes(self) -> Self {
        Self { namespace: "", ..self }
    }
}

/// A place that holds a record, for wildcards to range over.
#[derive(Clone, Debug, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct KnownPlace {
    pub(super) peer: String,
    pub(super) partition: String,
    pub(super) namespace: String,
}

impl PartialEq for KnownPlace {
    fn eq(&self, other: &Self) -> bool {
        same_text(&self.peer, &other.peer)
            && same_text(&self.partition, &other.partition)
            && same_text(&self.namespace, &other.namespace)
    }
}

pub(super) static PLACES: Table<KnownPlace, (Folded, Folded, Folded)> =
    Table::new("scopes", |known| (&known.peer, &known.partition, &known.namespace));

/// Something that says where it lives.
pub(super) trait Placed {
    fn place(&self) -> Place<'_>;
}

impl Placed for Node {
    fn place(&self) -> Place<'_> {
        Place::new(&self.peer, &self.partition, "")
    }
}

impl Placed for Service {
    fn place(&self) -> Place<'_> {
        Place::new(&self.peer, &self.partition, &self.namespace)
    }
}

impl Placed for Check {
    fn place(&self) -> Place<'_> {
        Place::new(&self.peer, &self.partition, &self.namespace)
    }
}

impl Placed for Deregistration {
    fn place(&self) -> Place<'_> {
        Place::new(&self.peer, &self.partition, &self.namespace)
    }
}

impl Placed for KnownPlace {
    fn place(&self) -> Place<'_> {
        Place::new(&self.peer, &self.partition, &self.namespace)
    }
}

impl From<Place<'_>> for KnownPlace {
    fn from(Place { peer, partition, namespace }: Place<'_>) -> Self {
        Self { peer: peer.into(), partition: partition.into(), namespace: namespace.into() }
    }
}
