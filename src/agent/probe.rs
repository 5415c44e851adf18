//! One run of an HTTP, TCP or gRPC check, which the host carries out.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::expose::rerouted;
use super::key::Key;
use super::outcome::{Outcome, output_limit, secrets};
use super::shared::Shared;
use super::state::State;
use crate::model::{AgentCheck, CheckDefinition};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// A check that is due. Carry it out, and [`finish`](Self::finish) it. Its check is not probed again
/// until then, and one that is dropped has failed.
#[must_use = "a probe that is dropped has failed"]
pub struct Probe {
    agent: Weak<Shared>,
    key: Key,
    given: Arc<AgentCheck>,
    rerouted: Option<Box<CheckDefinition>>,
    was_due: Duration,
    outcome: Option<Outcome>,
}

impl Probe {
    pub(super) fn take_due(agent: &Arc<Shared>, state: &mut State, now: Duration) -> Vec<Self> {
        let mut due = Vec::new();
        while state.probes.first().is_some_and(|(at, _)| *at <= now)
            && let Some((was_due, key)) = state.probes.pop_first()
            && let Some(check) = state.checks.get_mut(&key)
        {
            check.probe_at = None;
            let (given, rerouted) = (Arc::clone(&check.given), rerouted(check).map(Box::new));
            due.push(Self {
                agent: Arc::downgrade(agent),
                key,
                given,
                rerouted,
                was_due,
                outcome: None,
            });
        }
        due
    }

    /// What to do. Exactly one of `http`, `tcp` and `grpc` is set.
    pub fn definition(&self) -> &CheckDefinition {
        self.rerouted.as_deref().unwrap_or(&self.given.definition)
    }

    /// How long it may take in all, after which it has [timed out](Outcome::TimedOut).
    pub fn timeout(&self) -> Duration {
        Some(self.definition().timeout).filter(|it| !it.is_zero()).unwrap_or(DEFAULT_TIMEOUT)
    }

    /// How many bytes to keep from the end of an HTTP answer's body.
    pub fn body_bytes(&self) -> usize {
        // A secret that reaches into the output must be there whole, to be found.
        let longest = secrets(self.definition()).iter().map(String::len).max();
        output_limit(self.definition()) + longest.unwrap_or(0)
    }

    /// Gives the agent the result.
    pub fn finish(mut self, outcome: Outcome) {
        self.outcome = Some(outcome);
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        let Some(agent) = self.agent.upgrade() else { return };
        let dropped = || Outcome::Failed("the probe was not carried out".to_owned());
        let outcome = self.outcome.take().unwrap_or_else(dropped);
        agent.edit(|it, now| {
            it.state.update(&self.key, |check| {
                // The check may have been given another definition meanwhile.
                if Arc::ptr_eq(&check.given, &self.given) {
                    check.probed(outcome, self.was_due, now);
                }
            })
        });
    }
}

impl fmt::Debug for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Probe").field(&self.given.id).finish()
    }
}
