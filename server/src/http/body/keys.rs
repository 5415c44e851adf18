//! The keys that some release of Consul or one of its clients sends, and our records have no field for.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_ignored::Path;
use watchpost::agent::{AgentCheck, ServiceDefinition};
use watchpost::config::{ConfigEntry, Intention};
use watchpost::{Deregistration, Registration, TxnOp};

/// A request's body.
pub trait Sent: DeserializeOwned {
    const PART: Part;
}

impl Sent for Registration {
    const PART: Part = Part::Registration;
}

impl Sent for Deregistration {
    const PART: Part = Part::Deregistration;
}

impl Sent for Vec<TxnOp> {
    const PART: Part = Part::Operation;
}

impl Sent for ServiceDefinition {
    const PART: Part = Part::AgentService;
}

impl Sent for AgentCheck {
    const PART: Part = Part::AgentCheck;
}

impl Sent for Intention {
    const PART: Part = Part::Intention;
}

/// Its reader skips nothing.
impl Sent for ConfigEntry {
    const PART: Part = Part::Other;
}

/// An object somewhere in a body.
#[derive(Clone, Copy)]
pub enum Part {
    Registration,
    Deregistration,
    Operation,
    ServiceOperation,
    CheckOperation,
    Service,
    AgentService,
    AgentCheck,
    Connect,
    Proxy,
    Check,
    CheckDefinition,
    Intention,
    Other,
}

/// What it means that a key was skipped.
pub enum Skipped {
    Harmless,
    /// It asks for something that we lack, unless its value is blank.
    Unsupported,
    Unknown,
}

impl Part {
    pub fn judge(self, trail: &Trail) -> Skipped {
        let mut keys = trail.0.iter().filter_map(|step| match step {
            Step::Key(key) => Some(key),
            Step::Item(_) => None,
        });
        let Some(skipped) = keys.next_back() else { return Skipped::Unknown };
        let part = keys.fold(self, |part, key| part.inside(key));
        let is_among = |names: &[&str]| names.iter().any(|name| same_key(skipped, name));
        if is_among(part.harmless()) {
            Skipped::Harmless
        } else if is_among(part.unsupported()) {
            Skipped::Unsupported
        } else {
            Skipped::Unknown
        }
    }

    fn inside(self, key: &str) -> Self {
        let parts: &[(&str, Self)] = match self {
            Self::Registration => {
                &[("Service", Self::Service), ("Check", Self::Check), ("Checks", Self::Check)]
            }
            Self::Operation => {
                &[("Service", Self::ServiceOperation), ("Check", Self::CheckOperation)]
            }
            Self::ServiceOperation => &[("Service", Self::Service)],
            Self::CheckOperation => &[("Check", Self::Check)],
            Self::Service => &[("Proxy", Self::Proxy), ("Connect", Self::Connect)],
            Self::AgentService => &[
                ("Proxy", Self::Proxy),
                ("Connect", Self::Connect),
                ("Check", Self::AgentCheck),
                ("Checks", Self::AgentCheck),
            ],
            Self::Connect => &[("SidecarService", Self::AgentService)],
            Self::Check => &[("Definition", Self::CheckDefinition)],
            _ => &[],
        };
        parts.iter().find(|(name, _)| same_key(key, name)).map_or(Self::Other, |&(_, part)| part)
    }

    /// Obsolete, derived by the server, or read by the route itself.
    fn harmless(self) -> &'static [&'static str] {
        match self {
            Self::Registration => &["WriteRequest", "Token"],
            Self::Deregistration => &["WriteRequest", "Token", "Address", "Datacenter"],
            // The library refuses these by name.
            Self::Operation => &["KV", "Session"],
            Self::Service => &["Name", "Token", "ContentHash", "Datacenter"],
            Self::AgentService => {
                &["Name", "Token", "ContentHash", "Datacenter", "Check", "Checks"]
            }
            Self::AgentCheck => &["Token"],
            Self::Intention => &["Hash", "DefaultAddr", "DefaultPort"],
            _ => &[],
        }
    }

    fn unsupported(self) -> &'static [&'static str] {
        match self {
            Self::Service | Self::AgentService => &["Ports", "ProxyDestination"],
            Self::Connect => &["Proxy"],
            Self::Proxy => &["MutualTLSMode"],
            Self::CheckDefinition | Self::AgentCheck => &["SessionName"],
            _ => &[],
        }
    }
}

/// As the library's readers match: in any case, and in snake case.
pub fn same_key(sent: &str, name: &str) -> bool {
    let letters = sent.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase());
    !sent.starts_with('_') && letters.eq(name.bytes().map(|byte| byte.to_ascii_lowercase()))
}

/// The way from a body's root to a value.
pub struct Trail(pub Vec<Step>);

pub enum Step {
    Key(String),
    Item(usize),
}

impl From<&Path<'_>> for Trail {
    fn from(mut path: &Path<'_>) -> Self {
        let mut steps = Vec::new();
        loop {
            path = match path {
                Path::Root => break,
                Path::Map { parent, key } => {
                    steps.push(Step::Key(key.clone()));
                    parent
                }
                Path::Seq { parent, index } => {
                    steps.push(Step::Item(*index));
                    parent
                }
                Path::Some { parent }
                | Path::NewtypeStruct { parent }
                | Path::NewtypeVariant { parent } => parent,
            };
        }
        steps.reverse();
        Self(steps)
    }
}

impl fmt::Display for Trail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(depth, step)| match step {
            Step::Key(key) if depth == 0 => f.write_str(key),
            Step::Key(key) => write!(f, ".{key}"),
            Step::Item(position) => write!(f, "[{position}]"),
        })
    }
}
