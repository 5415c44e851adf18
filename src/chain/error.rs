//! Why a set of entries makes no chain.

use std::fmt::Display;

use super::{ChainLimit, NodeKey, TargetId};
use crate::model::{abridge, clip};

/// Entries that do not fit together. Names held as text are cut short if they are long.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChainError {
    /// The request names no service.
    #[error("a discovery chain needs a service name")]
    MissingServiceName,
    /// Two services of the chain speak different protocols.
    #[error(
        "discovery chain {chain:?} uses inconsistent protocols; \
         service {service:?} has {found:?} which is not {expected:?}"
    )]
    #[non_exhaustive]
    InconsistentProtocols {
        /// The chain's service.
        chain: String,
        /// The service that differs.
        service: String,
        /// Its protocol.
        found: String,
        /// The protocol of the services met before it.
        expected: String,
    },
    /// The chain has a router or a splitter, but its protocol has no requests to tell apart.
    #[error(
        "discovery chain {chain:?} uses a protocol {protocol:?} that does not permit advanced \
         routing or splitting behavior; it must be http, http2 or grpc"
    )]
    #[non_exhaustive]
    NotHttp {
        /// The chain's service.
        chain: String,
        /// Its protocol.
        protocol: String,
    },
    /// Redirects go round in a circle. The first target is repeated at the end.
    #[error("detected circular resolver redirect: [{}]", arrows(.0))]
    RedirectLoop(Vec<TargetId>),
    /// Splitters go round in a circle. The first is repeated at the end.
    #[error("detected circular reference: [{}]", arrows(.0))]
    SplitterLoop(Vec<NodeKey>),
    /// A subset is named that the service's resolver does not define.
    #[error("service {service:?} does not have a subset named {subset:?}")]
    #[non_exhaustive]
    UnknownSubset {
        /// The service.
        service: String,
        /// The subset.
        subset: String,
    },
    /// A service outside the mesh has resolver settings that only make sense within it.
    #[error("service {service:?} has an external SNI set; its resolver cannot define {setting}")]
    #[non_exhaustive]
    ExternalSni {
        /// The service.
        service: String,
        /// `redirects`, `subsets` or `failover`.
        setting: &'static str,
    },
    /// This service's splitter has no splits.
    #[error("the splitter of service {0:?} has no splits")]
    EmptySplitter(String),
    /// Two targets have the same text, so that neither JSON nor a proxy could tell them apart.
    #[error(
        "{} and {} would both be named {:?}; rename one of them",
        describe(.0), describe(.1), clip(&.0.to_string())
    )]
    AmbiguousTargets(Box<TargetId>, Box<TargetId>),
    /// The chain passes a limit.
    #[error("discovery chain {chain:?} is too large: it has more than {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// The chain's service.
        chain: String,
        /// The limit.
        limit: ChainLimit,
    },
}

fn arrows(steps: &[impl Display]) -> String {
    abridge(Vec::from_iter(steps.iter().map(ToString::to_string)).join(" -> "))
}

fn describe(target: &TargetId) -> String {
    let service = format!("service {:?}", clip(&target.service));
    let datacenter = clip(&target.datacenter);
    if target.is_imported() {
        format!("{service} of peer {:?}", clip(&target.peer))
    } else if target.subset.is_empty() {
        format!("{service} in {datacenter:?}")
    } else {
        format!("subset {:?} of {service} in {datacenter:?}", clip(&target.subset))
    }
}
