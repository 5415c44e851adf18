//! What a name under `consul.` asks for.

use std::net::IpAddr;

use watchpost::Scope;

pub const DOMAIN: &str = "consul";

#[derive(Debug, PartialEq)]
pub enum Lookup {
    /// `consul.` itself.
    Zone,
    /// The tag is empty for none.
    Service {
        name: String,
        tag: String,
        place: Place,
    },
    Connect {
        name: String,
        place: Place,
    },
    Virtual {
        name: String,
        place: Place,
    },
    Node {
        name: String,
        place: Place,
    },
    Address(IpAddr),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// Empty for this one.
    pub datacenter: String,
    pub scope: Scope,
}

impl Lookup {
    /// `labels` are lower-case, and without the domain.
    pub fn parse(labels: &[&str]) -> Option<Self> {
        if labels.is_empty() {
            return Some(Self::Zone);
        }
        // The last of them, since a tag or a node may be called `service` too.
        let kinds = (1..labels.len()).rev().filter(|&at| is_kind(labels[at]));
        let mut found =
            kinds.filter_map(|at| Self::of_kind(&labels[..at], labels[at], &labels[at + 1..]));
        // RFC 2782 names may leave out `service`.
        found.next().or_else(|| match labels {
            [name, tag, place @ ..] if is_rfc_2782(name, tag) => {
                Self::of_kind(&labels[..2], "service", place)
            }
            _ => None,
        })
    }

    fn of_kind(before: &[&str], kind: &str, after: &[&str]) -> Option<Self> {
        let (last, tags) = before.split_last()?;
        let (name, place) = ((*last).to_owned(), Place::parse(after)?);
        Some(match (kind, before) {
            ("service", [name, tag]) if is_rfc_2782(name, tag) => {
                let tag = if *tag == "_tcp" { "" } else { &tag[1..] };
                Self::Service { name: name[1..].to_owned(), tag: tag.to_owned(), place }
            }
            ("service", _) => Self::Service { name, tag: tags.join("."), place },
            ("connect", [_]) => Self::Connect { name, place },
            ("virtual", [_]) => Self::Virtual { name, place },
            ("node", _) => Self::Node { name: before.join("."), place },
            ("addr", [hex]) if hex.bytes().all(|it| it.is_ascii_hexdigit()) => {
                Self::Address(match hex.len() {
                    8 => u32::from_str_radix(hex, 16).ok()?.to_be_bytes().into(),
                    32 => u128::from_str_radix(hex, 16).ok()?.to_be_bytes().into(),
                    _ => return None,
                })
            }
            _ => return None,
        })
    }
}

fn is_kind(label: &str) -> bool {
    ["service", "connect", "virtual", "node", "addr"].contains(&label)
}

fn is_rfc_2782(name: &str, tag: &str) -> bool {
    name.starts_with('_') && tag.starts_with('_')
}

impl Place {
    /// A datacenter alone, or pairs such as `east.peer`.
    fn parse(labels: &[&str]) -> Option<Self> {
        if let [datacenter] = labels {
            return Some(Self { datacenter: (*datacenter).to_owned(), ..Self::default() });
        }
        let [mut datacenter, mut peer, mut partition, mut namespace] = [""; 4];
        for pair in labels.chunks(2) {
            let (value, slot) = match *pair {
                [value, "dc"] => (value, &mut datacenter),
                [value, "peer"] => (value, &mut peer),
                [value, "ap"] => (value, &mut partition),
                [value, "ns"] => (value, &mut namespace),
                _ => return None,
            };
            if !std::mem::replace(slot, value).is_empty() || value == "*" {
                return None;
            }
        }
        let scope = Scope::peer(peer).with_partition(partition).with_namespace(namespace);
        Some(Self { datacenter: datacenter.to_owned(), scope })
    }

    /// The labels that name this place for a node, with the domain.
    pub fn labels<'a>(&'a self, own_datacenter: &'a str) -> Vec<&'a str> {
        let datacenter = if self.datacenter.is_empty() { own_datacenter } else { &self.datacenter };
        let mut labels = Vec::new();
        for (value, kind) in [(self.scope.partition(), "ap"), (self.scope.peer_name(), "peer")] {
            labels.extend([value, kind].into_iter().filter(|_| !value.is_empty()));
        }
        match (labels.is_empty(), datacenter.eq_ignore_ascii_case(own_datacenter)) {
            (true, _) => labels.push(datacenter),
            (false, false) => labels.extend([datacenter, "dc"]),
            (false, true) => {}
        }
        labels.push(DOMAIN);
        labels
    }
}
