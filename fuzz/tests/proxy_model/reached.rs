//! Counts the situations that the generated runs reach, so that the test cannot quietly go slack.

use std::cell::RefCell;
use std::collections::BTreeMap;

use watchpost::Command;
use watchpost::proxy::ProxySnapshot;

use crate::model::Refusal;
use crate::steps::Step;
use crate::watcher::Watcher;

const SITUATIONS: &[&str] = &[
    "passthrough tied",
    "passthrough outbid",
    "ingress",
    "ingress by wildcard",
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

#[derive(Debug, Default)]
pub struct Reached(RefCell<BTreeMap<String, usize>>);

impl Reached {
    pub fn note(&self, situation: &str) {
        *self.0.borrow_mut().entry(situation.to_owned()).or_default() += 1;
    }

    pub fn note_if(&self, situation: &str, reached: bool) {
        if reached {
            self.note(situation);
        }
    }

    /// What became of a watcher at the check point after `step`.
    pub fn note_outcome(
        &self,
        step: Option<&Step>,
        before: Option<&ProxySnapshot>,
        watcher: &Watcher,
    ) {
        if let Some(error) = &watcher.end {
            return self.note(&format!("{:?}", Refusal::of(error)));
        }
        let Some(now) = watcher.last.as_deref() else { return };
        self.note_if("inbound bundle", !now.inbound_trust_bundles.is_empty());
        self.note_if("exposed check", !now.exposed_checks.is_empty());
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
        self.note_if(&format!("changed by {cause}"), before.is_some_and(|before| before != now));
    }

    pub fn assert_each_at_least(&self, times: usize) {
        let counts = self.0.borrow();
        println!("{counts:#?}");
        for &situation in SITUATIONS {
            assert!(counts.get(situation) >= Some(&times), "too few runs reach {situation:?}");
        }
    }
}
