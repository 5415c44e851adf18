//! How a peering's stream is doing, and what each event does to that.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Peering, Status};
use crate::model::Timestamp;

/// How long a fault may last before a peering counts as unhealthy.
const PATIENCE: Duration = Duration::from_secs(120);

/// A peering, with the state of its stream on this server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct PeeringStatus {
    /// The record, whose state here may also be active, failing or suspended.
    #[serde(flatten)]
    pub peering: Peering,
    /// Where the peer is.
    pub remote: Remote,
    /// Why the peer's updates are not applied, until it is [accepted](super::Peerings::accept_peer).
    pub imports_held: Option<String>,
    /// The stream.
    #[serde(rename = "StreamStatus")]
    pub stream: StreamStatus,
    /// False once the stream has been down for two minutes, or either side has been refusing what
    /// it is sent for that long, and while the peering is suspended or its imports are held.
    pub healthy: bool,
}

/// Where a peer is. Both parts are empty until the peer has been heard from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
#[non_exhaustive]
pub struct Remote {
    /// Its partition.
    pub partition: String,
    /// Its datacenter.
    pub datacenter: String,
}

impl Remote {
    pub(super) fn of(datacenter: &str) -> Self {
        let partition = if datacenter.is_empty() { "" } else { "default" };
        Self { partition: partition.to_owned(), datacenter: datacenter.to_owned() }
    }
}

/// What has happened on a peering's streams since this server started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct StreamStatus {
    /// Whether a stream is open.
    pub connected: bool,
    /// Whether one has ever been.
    pub ever_connected: bool,
    /// While there is none: since when, and why the last one ended or could not be opened.
    pub disconnected: Option<Failure>,
    /// When the peer last subscribed, or accepted a resource.
    pub last_ack: Option<Timestamp>,
    /// When and why it last refused one.
    pub last_nack: Option<Failure>,
    /// When a resource was last sent.
    pub last_send: Option<Timestamp>,
    /// When and why a message last could not be.
    pub last_send_error: Option<Failure>,
    /// When the peer's last heartbeat came.
    pub last_heartbeat: Option<Timestamp>,
    /// When one of its resources was last applied.
    pub last_receive: Option<Timestamp>,
    /// When and why one was last refused.
    pub last_receive_error: Option<Failure>,
    /// The last list that was applied; empty once the peering has ended.
    pub imported_services: Vec<String>,
    /// The last list that was sent; empty once the peering has ended.
    pub exported_services: Vec<String>,
    #[serde(skip)]
    refused_by_peer_since: Option<Timestamp>,
    #[serde(skip)]
    refusing_since: Option<Timestamp>,
}

/// Something that went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Failure {
    /// When.
    pub at: Timestamp,
    /// Why.
    pub message: String,
}

/// Something that happened on a stream.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Happened {
    Disconnected(Status),
    DialFailed(Status),
    Answered(Option<Status>),
    Sent { list: Option<Vec<String>> },
    SendFailed(Status),
    Heartbeat,
    Applied { list: Option<Vec<String>> },
    Refused(Status),
}

impl StreamStatus {
    pub(super) fn note(&mut self, happened: Happened, at: Timestamp) {
        let failure = |status: Status| Some(Failure { at, message: status.message });
        match happened {
            Happened::Disconnected(status) => {
                (self.connected, self.disconnected) = (false, failure(status));
            }
            Happened::DialFailed(Status { message, .. }) => {
                let at = self.disconnected.as_ref().map_or(at, |since| since.at);
                self.disconnected = Some(Failure { at, message });
            }
            Happened::Answered(None) => {
                (self.last_ack, self.refused_by_peer_since) = (Some(at), None);
            }
            Happened::Answered(Some(status)) => {
                self.refused_by_peer_since.get_or_insert(self.last_ack.unwrap_or(at));
                self.last_nack = failure(status);
            }
            Happened::Sent { list } => {
                self.last_send = Some(at);
                if let Some(list) = list {
                    self.exported_services = list;
                }
            }
            Happened::SendFailed(status) => self.last_send_error = failure(status),
            Happened::Heartbeat => self.last_heartbeat = Some(at),
            Happened::Applied { list } => {
                (self.last_receive, self.refusing_since) = (Some(at), None);
                if let Some(list) = list {
                    self.imported_services = list;
                }
            }
            Happened::Refused(status) => {
                self.refusing_since.get_or_insert(at);
                self.last_receive_error = failure(status);
            }
        }
    }

    pub(super) fn is_healthy(&self, now: SystemTime) -> bool {
        let down_since = self.disconnected.as_ref().map(|it| it.at);
        let is_long_ago =
            |at: Timestamp| now.duration_since(at.into()).is_ok_and(|it| it > PATIENCE);
        ![down_since, self.refused_by_peer_since, self.refusing_since]
            .into_iter()
            .flatten()
            .any(is_long_ago)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peering::Code;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    fn fault() -> Status {
        Status::new(Code::INTERNAL, "broken")
    }

    /// The last second at which the peering is healthy, if there is one.
    fn healthy_until<const N: usize>(events: [(u64, Happened); N]) -> Option<u64> {
        let mut status = StreamStatus::default();
        events.into_iter().for_each(|(when, what)| status.note(what, at(when).into()));
        (0..1000).find(|&now| !status.is_healthy(at(now + 1)))
    }

    #[test]
    fn a_fault_is_borne_for_two_minutes_from_its_start() {
        let (ack, nack) = (|| Happened::Answered(None), || Happened::Answered(Some(fault())));
        let (refused, applied) = (|| Happened::Refused(fault()), Happened::Applied { list: None });
        let down = [(10, Happened::Disconnected(fault())), (90, Happened::DialFailed(fault()))];
        assert_eq!(healthy_until([]), None);
        assert_eq!(healthy_until(down), Some(130));
        assert_eq!(healthy_until([(10, ack()), (50, nack()), (90, nack())]), Some(130));
        assert_eq!(healthy_until([(10, nack()), (50, ack())]), None);
        assert_eq!(healthy_until([(10, refused()), (90, refused())]), Some(130));
        assert_eq!(healthy_until([(10, refused()), (50, applied)]), None);
    }
}
