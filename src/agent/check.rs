//! One check's rules: results and the time go in, and its status and deadlines come out.

use std::sync::Arc;
use std::time::Duration;

use super::link::Credential;
use super::outcome::{Outcome, output_limit, shortened, without_login};
use crate::model::{AgentCheck, Check, CheckDefinition, CheckStatus};

pub(super) const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
const SHORTEST_REAPING: Duration = Duration::from_secs(60);
/// Output that differs each time, as with a time in it, would write to the catalog on every result.
const OUTPUT_PAUSE: Duration = Duration::from_secs(300);
/// Probes start on these ticks, so that many share one wake-up.
const TICK_MILLIS: u64 = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Ttl,
    Probed,
    Alias,
    /// It has no definition, and is critical for as long as it is there.
    Maintenance,
}

pub(super) struct Running {
    pub(super) given: Arc<AgentCheck>,
    pub(super) kind: Kind,
    pub(super) credential: Credential,
    pub(super) status: CheckStatus,
    pub(super) output: String,
    /// The output as the catalog is to have it, which may lag.
    pub(super) published: String,
    /// The port of a proxy that the probe goes through, and that proxy's address.
    pub(super) exposure: Option<(u16, String)>,
    /// `None` while a probe is under way.
    pub(super) probe_at: Option<Duration>,
    pub(super) expires_at: Option<Duration>,
    pub(super) reap_at: Option<Duration>,
    publish_at: Option<Duration>,
    /// Until then, a reported output that changes no status waits.
    quiet_until: Duration,
    successes: u32,
    failures: u32,
}

impl Running {
    /// `delay` is the time until the first probe.
    pub(super) fn new(
        given: AgentCheck,
        credential: Credential,
        now: Duration,
        delay: Duration,
    ) -> Self {
        let kind = match given.definition.check_type() {
            "" => Kind::Maintenance,
            "ttl" => Kind::Ttl,
            "alias" => Kind::Alias,
            _ => Kind::Probed,
        };
        Self {
            kind,
            credential,
            status: given.status,
            output: String::new(),
            published: String::new(),
            exposure: None,
            probe_at: (kind == Kind::Probed).then(|| on_a_tick(now + delay)),
            expires_at: (kind == Kind::Ttl).then(|| now.saturating_add(given.definition.ttl)),
            reap_at: None,
            publish_at: None,
            quiet_until: Duration::ZERO,
            // As in Consul, the first result counts at once.
            successes: given.success_before_passing,
            failures: given.failures_before_critical,
            given: Arc::new(given),
        }
    }

    /// Registering again keeps the last result. An equal definition keeps its schedule too, or an
    /// application that registers often would never be probed.
    pub(super) fn succeed(&mut self, old: &Self, now: Duration) {
        (self.status, self.exposure) = (old.status, old.exposure.clone());
        (self.output, self.published) = (old.output.clone(), old.published.clone());
        (self.publish_at, self.quiet_until) = (old.publish_at, old.quiet_until);
        if self.given == old.given {
            (self.given, self.probe_at) = (Arc::clone(&old.given), old.probe_at);
            (self.successes, self.failures) = (old.successes, old.failures);
        }
        // An application that has just come back needs its full time to get well.
        self.reap_at = old.reap_at.and(self.reaping_time(now));
    }

    pub(super) fn definition(&self) -> &CheckDefinition {
        &self.given.definition
    }

    /// When [`pass_time`](Self::pass_time) next has something to do.
    pub(super) fn deadline(&self) -> Option<Duration> {
        [self.expires_at, self.reap_at, self.publish_at].into_iter().flatten().min()
    }

    /// Takes a TTL check's report.
    pub(super) fn reported(&mut self, status: CheckStatus, output: String, now: Duration) {
        let output = shortened(output, output_limit(self.definition()));
        self.expires_at = Some(now.saturating_add(self.definition().ttl));
        if status == self.status && output != self.published && self.quiet_until <= now {
            (self.published, self.quiet_until) = (output.clone(), now + OUTPUT_PAUSE);
        }
        self.set(status, output, now);
    }

    /// Takes the result of the probe that was due at `was_due`.
    pub(super) fn probed(&mut self, outcome: Outcome, was_due: Duration, now: Duration) {
        let interval = self.definition().interval.max(SHORTEST_INTERVAL);
        self.probe_at = Some(on_a_tick(was_due.saturating_add(interval).max(now)));
        let (found, output) = outcome.judge(self.definition());
        let given = &self.given;
        let status = if found < CheckStatus::Critical {
            (self.successes, self.failures) = (self.successes.saturating_add(1), 0);
            (self.successes >= given.success_before_passing).then_some(found)
        } else {
            (self.successes, self.failures) = (0, self.failures.saturating_add(1));
            let warns = (1..=self.failures).contains(&given.failures_before_warning);
            match self.failures >= given.failures_before_critical {
                true => Some(CheckStatus::Critical),
                // A failure never makes a check better.
                false => warns.then_some(self.status.max(CheckStatus::Warning)),
            }
        };
        if let Some(status) = status {
            self.set(status, output, now);
        }
    }

    pub(super) fn set(&mut self, status: CheckStatus, output: String, now: Duration) {
        self.reap_at =
            self.reap_at.or(self.reaping_time(now)).filter(|_| status == CheckStatus::Critical);
        if status != self.status || self.published.is_empty() && self.kind != Kind::Ttl {
            self.published.clone_from(&output);
        }
        let publish_at = self.publish_at.unwrap_or(now + OUTPUT_PAUSE);
        self.publish_at = (output != self.published).then_some(publish_at);
        (self.status, self.output) = (status, output);
    }

    /// When its instance goes, if it is critical from `now` on.
    fn reaping_time(&self, now: Duration) -> Option<Duration> {
        let after = self.definition().deregister_critical_service_after;
        let reaps = !after.is_zero() && !self.given.service_id.is_empty();
        reaps.then(|| now.saturating_add(after.max(SHORTEST_REAPING)))
    }

    /// Returns whether its instance has been critical for too long.
    pub(super) fn pass_time(&mut self, now: Duration) -> bool {
        if let Some(expired) = self.expires_at.take_if(|at| *at <= now) {
            let output = match &*self.output {
                last if last.starts_with("TTL expired") => last.to_owned(),
                "" => "TTL expired".to_owned(),
                last => format!("TTL expired (last output before timeout follows): {last}"),
            };
            self.published.clone_from(&output);
            self.set(CheckStatus::Critical, output, expired);
        }
        if self.publish_at.take_if(|at| *at <= now).is_some() {
            self.published.clone_from(&self.output);
            self.quiet_until = now + OUTPUT_PAUSE;
        }
        self.reap_at.take_if(|at| *at <= now).is_some()
    }

    /// As the catalog is to have it. Of its definition that has only what a proxy needs to expose it.
    pub(super) fn record(&self, node: &str) -> Check {
        let (given, definition) = (&self.given, self.definition());
        let exposed = self.exposure.as_ref().map(|_| match &*definition.http {
            "" => CheckDefinition::new().with_grpc(&definition.grpc),
            url => CheckDefinition::new().with_http(without_login(url)),
        });
        let check_type = match self.kind {
            Kind::Maintenance => "maintenance",
            _ => definition.check_type(),
        };
        Check {
            node: node.to_owned(),
            name: given.name.clone(),
            notes: given.notes.clone(),
            output: self.published.clone(),
            service_id: given.service_id.clone(),
            namespace: given.namespace.clone(),
            check_type: check_type.to_owned(),
            interval: definition.interval,
            timeout: definition.timeout,
            exposed_port: self.exposure.as_ref().map_or(0, |(port, _)| *port),
            definition: exposed.map(Box::new),
            ..Check::new(&given.id, self.status)
        }
    }
}

fn on_a_tick(time: Duration) -> Duration {
    let millis = u64::try_from(time.as_millis()).unwrap_or(u64::MAX / 2);
    Duration::from_millis(millis.next_multiple_of(TICK_MILLIS))
}
