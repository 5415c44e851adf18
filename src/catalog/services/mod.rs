//! Nodes, the service instances on them, their health checks, and services' virtual IPs.

pub(super) mod admit;
mod changes;
mod digest;
mod joined;
mod kept;
mod passing;
pub(super) mod prefetch;
mod query;
mod tables;
mod tally;
mod variants;
mod virtual_ips;
mod write;

pub(crate) use self::changes::{InstanceChange, instance_changes};
pub(super) use self::joined::{JOINED, Joined, Whole};
pub use self::kept::{Fate, KeptHealth, KeptList, KeptServices, Listed, ServicesMark};
pub(super) use self::query::distinct_names;
pub use self::query::{Browser, Callee, HealthRow, NodeInfo, NodeServices, Traits};
pub(super) use self::tables::NODE_BY_ID;
pub(super) use self::tables::instances_on;
pub use self::tables::{CHECKS, INSTANCES, Instance, NODES, NodeKey, OnNodeKey};
use self::tables::{
    CHECKS_BY_NODE, CHECKS_BY_SERVICE, CHECKS_BY_STATUS, INSTANCES_BY_CONNECT_NAME,
    INSTANCES_BY_KIND,
};
pub use self::virtual_ips::VirtualIp;
pub(super) use self::virtual_ips::{VIRTUAL_IP_SCHEMA, tag_with_held_virtual_ip};
pub(super) use self::write::prepare_operations;
use super::Schema;
use super::schema::Unsaved;

pub(super) static SCHEMA: Schema = Schema {
    tables: &[&NODES, &INSTANCES, &CHECKS],
    indexes: &[
        &NODE_BY_ID,
        &tables::OTHER_INSTANCES_BY_NODE,
        &INSTANCES_BY_CONNECT_NAME,
        &INSTANCES_BY_KIND,
        &CHECKS_BY_NODE,
        &CHECKS_BY_SERVICE,
        &CHECKS_BY_STATUS,
        &joined::JOINED_BY_CONNECT_NAME,
        &variants::VARIANTS_BY_NAME,
    ],
};

pub(super) static UNSAVED: Unsaved = Unsaved {
    tables: &[&JOINED, &joined::NODE_CHECKS, &passing::PASSING, &variants::VARIANTS],
    fill: &[joined::fill, passing::fill, variants::fill],
};
