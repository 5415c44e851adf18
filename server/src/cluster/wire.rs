//! The messages whose JSON is ours to keep, since openraft's own has changed.

use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult, VoteRequest};
use serde::{Deserialize, Serialize};
use watchpost::Edition;

use super::types::{LogId, SnapshotMeta, Types, Vote};

/// A follower's answer to entries, or to a heartbeat.
#[derive(Serialize, Deserialize)]
pub(super) enum Appended {
    Success,
    PartialSuccess(Option<LogId>),
    Conflict,
    HigherVote(Vote),
}

/// The last entry of a request, or the one before it if it has none.
pub(super) fn last_of(request: &AppendEntriesRequest<Types>) -> Option<LogId> {
    request.entries.last().map(|entry| entry.log_id).or(request.prev_log_id)
}

impl Appended {
    pub(super) fn new(result: AppendResult<Types>, last_sent: Option<LogId>) -> Self {
        match result {
            Ok(last) if last == last_sent => Self::Success,
            Ok(last) => Self::PartialSuccess(last),
            Err(AppendError::Conflict { .. }) => Self::Conflict,
            Err(AppendError::HigherVote(vote)) => Self::HigherVote(vote),
        }
    }

    /// `None` if it cannot be an answer to `request`.
    pub(super) fn answering(
        self,
        request: &AppendEntriesRequest<Types>,
    ) -> Option<AppendResult<Types>> {
        Some(match self {
            Self::Success => Ok(last_of(request)),
            Self::PartialSuccess(last) => Ok(last),
            Self::Conflict => {
                Err(AppendError::Conflict { log_id: request.prev_log_id?, hint: None })
            }
            Self::HigherVote(vote) => Err(AppendError::HigherVote(vote)),
        })
    }
}

/// What comes with a snapshot. Edition 1 is left out, and its members refuse a third part.
#[derive(Serialize, Deserialize)]
pub(super) struct AboutSnapshot(
    pub(super) Vote,
    pub(super) SnapshotMeta,
    #[serde(default, skip_serializing_if = "Option::is_none")] pub(super) Option<Edition>,
);

/// A request for a vote.
#[derive(Serialize, Deserialize)]
pub(super) struct Ballot {
    vote: Vote,
    last_log_id: Option<LogId>,
    /// Written for members of edition 1, and never trusted: a delayed transfer would pass the lease
    /// of a later leader.
    #[serde(default)]
    leadership_transfer: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    leadership_transfer_from: Option<Vote>,
}

impl From<VoteRequest<Types>> for Ballot {
    fn from(request: VoteRequest<Types>) -> Self {
        let VoteRequest { vote, last_log_id, leadership_transfer_from } = request;
        let leadership_transfer = leadership_transfer_from.is_some();
        Self { vote, last_log_id, leadership_transfer, leadership_transfer_from }
    }
}

impl From<Ballot> for VoteRequest<Types> {
    fn from(Ballot { vote, last_log_id, leadership_transfer_from, .. }: Ballot) -> Self {
        Self { vote, last_log_id, leadership_transfer_from }
    }
}

#[cfg(test)]
mod tests {
    use openraft::raft::{
        SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse, VoteResponse,
    };
    use serde::de::DeserializeOwned;
    use serde_json::{Value, json};

    use super::*;

    #[track_caller]
    fn assert_kept<T: Serialize + DeserializeOwned>(message: Value) {
        let parsed = T::deserialize(&message).expect("the message is understood");
        assert_eq!(json!(parsed), message);
    }

    /// Most messages are openraft's types, and members are upgraded one at a time.
    #[test]
    fn the_messages_of_version_1_are_read_and_written_alike() {
        let leader = json!({"term": 2, "node_id": 7});
        let vote = json!({"leader_id": leader, "committed": true});
        let last = json!({"leader_id": leader, "index": 9});
        let entries = json!([{"log_id": last, "payload": "Blank"}]);
        assert_kept::<AppendEntriesRequest<Types>>(
            json!({"vote": vote, "prev_log_id": last, "entries": entries, "leader_commit": last}),
        );
        for answer in [
            json!("Success"),
            json!("Conflict"),
            json!({"PartialSuccess": last}),
            json!({"HigherVote": vote}),
        ] {
            assert_kept::<Appended>(answer);
        }
        assert_kept::<Ballot>(
            json!({"vote": vote, "last_log_id": last, "leadership_transfer": true}),
        );
        assert_kept::<VoteResponse<Types>>(
            json!({"vote": vote, "vote_granted": true, "last_log_id": last}),
        );
        assert_kept::<TransferLeaderRequest<Types>>(
            json!({"from_leader": vote, "to_node_id": 8, "last_log_id": last}),
        );
        assert_kept::<TransferLeaderResponse<Types>>(json!({"Ok": null}));
        assert_kept::<SnapshotResponse<Types>>(json!({"vote": vote}));
    }

    #[test]
    fn only_a_transfer_that_names_its_leader_passes_a_lease() -> serde_json::Result<()> {
        let (from, vote) = (Vote::new_committed(2, 7), Vote::new(3, 8));
        let request = VoteRequest { vote, last_log_id: None, leadership_transfer_from: Some(from) };
        let mut sent = json!(Ballot::from(request.clone()));
        assert_eq!(sent["leadership_transfer"], true);
        assert_eq!(VoteRequest::from(Ballot::deserialize(&sent)?), request);

        sent["leadership_transfer_from"].take();
        assert_eq!(VoteRequest::from(Ballot::deserialize(&sent)?), VoteRequest::new(vote, None));
        Ok(())
    }
}
