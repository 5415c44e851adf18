//! Which of the catalog's separate parts a record lives in, or a query reads.

/// A peer, a partition and a namespace. The default is the local catalog's default namespace.
///
/// A partition or namespace of `default`, in any case, is kept as the empty string. One of `*`
/// reads across all of them, and no record can be written there.
///
/// ```
/// use watchpost::Scope;
///
/// let billing = Scope::peer("east").with_namespace("billing");
/// assert_eq!((billing.peer_name(), billing.namespace()), ("east", "billing"));
/// assert_eq!(Scope::local().with_partition("Default"), Scope::default());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    peer: String,
    partition: String,
    namespace: String,
}

impl Scope {
    /// The local catalog's default partition and namespace.
    pub const fn local() -> Self {
        Self { peer: String::new(), partition: String::new(), namespace: String::new() }
    }

    /// The default partition and namespace of what was imported from a peer.
    pub fn peer(name: impl Into<String>) -> Self {
        Self { peer: name.into(), ..Self::local() }
    }

    /// Moves to another partition.
    #[must_use]
    pub fn with_partition(mut self, partition: impl Into<String>) -> Self {
        self.partition = partition.into();
        clear_default(&mut self.partition);
        self
    }

    /// Moves to another namespace.
    #[must_use]
    pub fn with_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = namespace.into();
        clear_default(&mut self.namespace);
        self
    }

    /// The peer, or `""` for the local catalog.
    pub fn peer_name(&self) -> &str {
        &self.peer
    }

    /// The partition, or `""` for the default one.
    pub fn partition(&self) -> &str {
        &self.partition
    }

    /// The namespace, or `""` for the default one.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }
}

/// Gives the default partition or namespace its one spelling.
pub(crate) fn clear_default(name: &mut String) {
    if name.eq_ignore_ascii_case("default") {
        *name = String::new();
    }
}
