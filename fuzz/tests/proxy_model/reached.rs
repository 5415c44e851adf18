//! The situations that the generated runs must reach.

use watchpost::Command;
use watchpost::proxy::ProxySnapshot;
use watchpost_fuzz::Reached;

use crate::model::Refusal;
use crate::steps::Step;
use crate::watcher::Watcher;

pub const SITUATIONS: &[&str] = &[
    "passthrough tied",
    "passthrough outbid",
    "ingress",
    "ingress by wildcard",
    "passed by a mesh gateway",
    "centrally transparent",
    "explicit and implicit",
    "intention allows",
    "intention denies",
    "implied import",
    "upstream denied",
    "endpoint hidden",
    "several targets",
    "dialled name added",
    "subset",
    "remote endpoints",
    "gateways of dc1",
    "gateways of dc2",
    "peer by hostname",
    "trusted peer",
    "inbound bundle",
    "exposed check",
    "shared",
    "watch refused",
    "joined an ended watch",
    "back within grace",
    "kept by grace",
    "proxy returned",
    "UnknownToken",
    "Denied",
    "NotAProxy",
    "changed by a registration",
    "changed by a deregistration",
    "changed by an import",
    "changed by a trust bundle",
    "changed by an entry",
    "changed by an intention",
    "changed by a token",
    "changed by the other datacenter",
    "changed by a restore",
    "changed by a new root",
];

/// What became of a watcher at the check point after `step`.
pub fn note_outcome(
    reached: &Reached,
    step: Option<&Step>,
    before: Option<&ProxySnapshot>,
    watcher: &Watcher,
) {
    if let Some(error) = &watcher.end {
        return reached.note(&format!("{:?}", Refusal::of(error)));
    }
    let Some(now) = watcher.last.as_deref() else { return };
    reached.note_if("inbound bundle", !now.inbound_trust_bundles.is_empty());
    reached.note_if("exposed check", !now.exposed_checks.is_empty());
    let Some(step) = step else { return };
    let cause = match step {
        Step::Home(write) => match write.0 {
            Command::Register(_) => "a registration",
            Command::Deregister(_) => "a deregistration",
            Command::Import(_) => "an import",
            Command::SetTrustBundle(_) => "a trust bundle",
            Command::SetConfig { .. } => "an entry",
            Command::Intention(_) => "an intention",
            Command::ReplaceTokens(_) => "a token",
            _ => return,
        },
        Step::Away(_) => "the other datacenter",
        Step::RestoreHome => "a restore",
        Step::RotateRoot => "a new root",
        _ => return,
    };
    reached.note_if(&format!("changed by {cause}"), before.is_some_and(|before| before != now));
}
