//! One end of an open stream, as a state machine: messages and time in, messages out.

use std::collections::VecDeque;
use std::time::Duration;

use crate::peering::export::{Exporter, Parties, Round};
use crate::peering::status::Happened;
use crate::peering::{Code, Message, Request, ResourceType, Response, Status};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);
pub(super) const LONGEST_SILENCE: Duration = Duration::from_secs(120);
/// Answers cannot be coalesced, and to stop reading until they are sent could deadlock both ends.
const MOST_UNSENT_BYTES: usize = 32 << 20;

/// Times are the clock's uptime.
pub(super) struct Protocol {
    pub(super) exporter: Exporter,
    requests: VecDeque<Request>,
    unsent_bytes: usize,
    responses: VecDeque<Response>,
    heartbeat_due: Duration,
    last_heard: Duration,
}

/// What a message calls for.
#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Note(Happened),
    /// Then hand the importer's answer to [`Protocol::answer`].
    Import(Response),
    Terminate,
}

fn size(request: &Request) -> usize {
    let error = request.error.as_ref().map_or(0, |status| status.message.len());
    size_of::<Request>() + request.nonce.len() + request.resource_type.url().len() + error
}

impl Protocol {
    pub(super) fn new(parties: Parties, dials: bool, now: Duration) -> Self {
        let wanted = ResourceType::KNOWN.into_iter();
        let wanted = wanted.filter(|it| dials || *it != ResourceType::ServerAddresses);
        let requests = VecDeque::from_iter(wanted.map(Request::subscribe));
        Self {
            exporter: Exporter::new(parties),
            unsent_bytes: requests.iter().map(size).sum(),
            requests,
            responses: VecDeque::new(),
            heartbeat_due: now + HEARTBEAT_INTERVAL,
            last_heard: now,
        }
    }

    /// Takes back the subscriptions to services and their list, before any is sent.
    pub(super) fn ask_for_no_services(&mut self) {
        let unwanted = [ResourceType::Service, ResourceType::ServiceList];
        self.requests.retain(|request| !unwanted.contains(&request.resource_type));
        self.unsent_bytes = self.requests.iter().map(size).sum();
    }

    /// An error ends the stream.
    pub(super) fn receive(&mut self, message: Message, now: Duration) -> Result<Step, Status> {
        let invalid = |cause: &str| Err(Status::new(Code::INVALID_ARGUMENT, cause));
        let Request { resource_type, nonce, error } = match message {
            Message::Open(_) => return invalid("the stream is open already"),
            Message::Heartbeat => {
                self.last_heard = now;
                return Ok(Step::Note(Happened::Heartbeat));
            }
            Message::Terminated => return Ok(Step::Terminate),
            Message::Response(response) => return Ok(Step::Import(response)),
            Message::Request(request) => request,
        };
        if let ResourceType::Unknown(url) = &resource_type {
            return invalid(&format!("subscription to an unknown resource type {url:?}"));
        }
        // The list comes with a subscription to services, and is answered like any other.
        let implied = resource_type == ResourceType::ServiceList
            && self.exporter.is_subscribed(&ResourceType::Service);
        if implied || self.exporter.is_subscribed(&resource_type) {
            self.exporter.answered(&nonce, error.is_none(), now);
        } else if !nonce.is_empty() || error.is_some() {
            return invalid("the first request for a resource type may have no nonce and no error");
        } else {
            self.exporter.subscribe(resource_type);
        }
        Ok(Step::Note(Happened::Answered(error)))
    }

    pub(super) fn answer(&mut self, request: Request) -> Result<(), Status> {
        self.unsent_bytes += size(&request);
        self.requests.push_back(request);
        if self.unsent_bytes > MOST_UNSENT_BYTES {
            return Err(Status::new(Code::RESOURCE_EXHAUSTED, "the peer sends, and does not read"));
        }
        Ok(())
    }

    /// The next message to send, if there is any.
    pub(super) fn send(&mut self, round: &Round<'_>) -> Option<Message> {
        if self.heartbeat_due <= round.now {
            self.heartbeat_due = round.now + HEARTBEAT_INTERVAL;
            return Some(Message::Heartbeat);
        }
        if let Some(request) = self.requests.pop_front() {
            self.unsent_bytes -= size(&request);
            return Some(Message::Request(request));
        }
        if self.responses.is_empty() {
            self.responses = self.exporter.round(round).into();
        }
        self.responses.pop_front().map(Message::Response)
    }

    /// When there will be something to send, if nothing else happens.
    pub(super) fn next_send(&self) -> Duration {
        self.exporter.next_resend().map_or(self.heartbeat_due, |at| at.min(self.heartbeat_due))
    }

    /// When to ask again. Only a heartbeat counts as a sign of life.
    pub(super) fn check_silence(&self, now: Duration) -> Result<Duration, Status> {
        let deadline = self.last_heard + LONGEST_SILENCE;
        if now < deadline {
            return Ok(deadline);
        }
        Err(Status::new(Code::DEADLINE_EXCEEDED, "no heartbeat has come for two minutes"))
    }
}
