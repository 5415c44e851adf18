//! Whose certificates a proxy believes: each datacenter and each peer has an authority of its own.

use std::collections::BTreeMap;

use rustls_pki_types::CertificateDer;
use rustls_pki_types::pem::PemObject;
use watchpost::certificates::{CaRoots, TrustBundle};
use watchpost::proxy::ProxySnapshot;
use watchpost::unstable::folded;

use super::part::Part;

#[derive(Clone, PartialEq)]
pub(super) struct Domain {
    pub(super) name: String,
    /// In PEM.
    pub(super) roots: String,
}

pub(super) struct Trust {
    pub(super) own: Domain,
    /// The others, by folded name.
    pub(super) datacenters: BTreeMap<String, Domain>,
    /// Those that may call, by folded name.
    pub(super) peers: BTreeMap<String, Domain>,
    /// Some datacenter has not given its roots.
    pub(super) is_partial: bool,
}

impl Trust {
    pub(super) fn of(snapshot: &ProxySnapshot, out: &mut Part) -> Self {
        let mut trust = Self {
            own: Domain::of(&snapshot.roots),
            datacenters: BTreeMap::new(),
            peers: BTreeMap::new(),
            is_partial: snapshot.datacenter_roots.values().any(Option::is_none),
        };
        for (name, roots) in &snapshot.datacenter_roots {
            match roots.as_deref().map(Domain::of) {
                Some(domain) if domain.is_sound() => {
                    _ = trust.datacenters.insert(name.clone(), domain);
                }
                Some(_) => out.invalid(format!("the roots of datacenter {name:?} are unreadable")),
                None => {}
            }
        }
        let bundles = snapshot.inbound_trust_bundles.iter();
        let peers = Vec::from_iter(bundles.filter_map(|it| Some((&it.peer, trust.peer(it, out)?))));
        for (peer, domain) in &peers {
            // Either could be posing as the other.
            if peers.iter().any(|(_, other)| other.name == domain.name && other != domain) {
                out.invalid(format!("peer {peer:?} claims the trust domain of another peer"));
            } else {
                trust.peers.insert(folded(peer), domain.clone());
            }
        }
        trust
    }

    /// Those whose services intentions name without a peer.
    pub(super) fn federated(&self) -> impl Iterator<Item = &Domain> {
        [&self.own].into_iter().chain(self.datacenters.values())
    }

    /// A peer says what its bundle holds, so one bad peer must not spoil a secret that all share.
    pub(super) fn peer(&self, bundle: &TrustBundle, out: &mut Part) -> Option<Domain> {
        let domain = Domain::new(&bundle.trust_domain, bundle.root_pems.iter());
        let cause = if !domain.is_sound() {
            "has sent unreadable roots"
        } else if self.federated().any(|it| it.name == domain.name) {
            "claims a trust domain of ours"
        } else {
            return Some(domain);
        };
        out.invalid(format!("peer {:?} {cause}", bundle.peer));
        None
    }
}

impl Domain {
    fn of(roots: &CaRoots) -> Self {
        Self::new(&roots.trust_domain, roots.roots.iter().map(|root| &root.pem))
    }

    fn new<'a>(name: &str, pems: impl Iterator<Item = &'a String>) -> Self {
        Self { name: name.to_owned(), roots: pems.flat_map(|it| [it.trim_end(), "\n"]).collect() }
    }

    fn is_sound(&self) -> bool {
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' | b'_');
        let roots = CertificateDer::pem_slice_iter(self.roots.as_bytes());
        let readable = roots.filter(|root| {
            root.as_ref().is_ok_and(|root| webpki::anchor_from_trusted_cert(root).is_ok())
        });
        let blocks = self.roots.matches("-----BEGIN").count();
        (1..=128).contains(&self.name.len())
            && self.name.bytes().all(is_plain)
            && blocks > 0
            && readable.count() == blocks
    }
}
