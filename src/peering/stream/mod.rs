//! Drives an open stream: reads it, writes it, and ends it when it may not go on.

mod protocol;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::sync::Arc;

use async_channel::{Receiver, Sender};
use futures_lite::future::{or, pending, yield_now};
use parking_lot::Mutex;
use watchpost_store::{Pace, WatchSet};

use self::protocol::{Protocol, Step};
use super::export::{Parties, Round};
use super::import::Importer;
use super::quota::Quota;
use super::shared::Shared;
use super::status::Happened;
use super::{Code, Connection, Content, Message, Peering, PeeringState, Request, Response, Status};
use crate::catalog::PeeringOp;
use crate::model::{Hold, PeeringSecrets, SecretHash};

/// What a stream was opened on. It ends when any of this no longer holds.
pub(super) struct Grounds {
    pub(super) peering: Arc<Peering>,
    pub(super) secret: SecretHash,
    pub(super) hold: Option<Hold>,
    /// The catalog's, which a restore changes.
    pub(super) generation: u64,
}

enum End {
    Closed(Status),
    DeletedHere,
}

impl From<Status> for End {
    fn from(status: Status) -> Self {
        Self::Closed(status)
    }
}

struct Stream<'a> {
    shared: &'a Shared,
    grounds: &'a Grounds,
    connection: &'a Connection,
    protocol: Mutex<Protocol>,
    /// Wakes the writer.
    bell: (Sender<()>, Receiver<()>),
}

/// Marks the stream as gone however it ends, a dropped future included.
struct Connected<'a> {
    shared: &'a Shared,
    id: &'a str,
    ending: Status,
}

impl Drop for Connected<'_> {
    fn drop(&mut self) {
        self.shared.note(self.id, Happened::Disconnected(self.ending.clone()));
    }
}

/// Runs until the stream ends, closes it, and says why. `first` is a message that was read already.
pub(super) async fn run(
    shared: &Shared,
    grounds: &Grounds,
    connection: &Connection,
    first: Option<Message>,
) -> Status {
    let Peering { id, name, .. } = &*grounds.peering;
    if let Err(refusal) = shared.tracker.connect(id) {
        return refusal;
    }
    let ending = Status::new(Code::UNAVAILABLE, "the stream was dropped");
    let mut connected = Connected { shared, id, ending };
    tracing::info!(peer = ?name, "a peering stream is open");
    let parties = Parties { datacenter: shared.options.datacenter.clone(), peer: name.clone() };
    let mut protocol = Protocol::new(parties, grounds.peering.dials(), shared.clock().uptime());
    if grounds.hold.is_some() {
        protocol.ask_for_no_services();
    }
    let stream = Stream {
        shared,
        grounds,
        connection,
        protocol: Mutex::new(protocol),
        bell: async_channel::bounded(1),
    };
    let Err(end) = or(stream.guard(), or(stream.read(first), stream.write())).await;
    let status = match end {
        End::Closed(status) => status,
        End::DeletedHere => shared.say_farewell(connection, &grounds.peering).await,
    };
    tracing::info!(peer = ?name, cause = ?status.message, "a peering stream has ended");
    connected.ending = status.clone();
    // The place is free before the peer can notice, and dial again.
    drop(connected);
    connection.close(status.clone());
    status
}

fn list_in(response: &Response) -> Option<Vec<String>> {
    match &response.content {
        Some(Content::ServiceList(names)) => Some(names.clone()),
        _ => None,
    }
}

impl Stream<'_> {
    async fn read(&self, mut first: Option<Message>) -> Result<Infallible, End> {
        let importer = Importer::new(Arc::clone(&self.shared.apply), &self.grounds.peering);
        let mut quota = Quota::new(self.shared.options.import_quota, &self.grounds.peering.name);
        loop {
            let message = match first.take() {
                Some(message) => message,
                None => self.connection.recv().await?,
            };
            let step = self.protocol.lock().receive(message, self.shared.clock().uptime())?;
            match step {
                Step::Note(happened) => self.note(happened),
                Step::Import(response) => {
                    let list = list_in(&response);
                    let answer = self.import(&importer, &mut quota, response).await;
                    self.note(
                        answer.error.clone().map_or(Happened::Applied { list }, Happened::Refused),
                    );
                    self.protocol.lock().answer(answer)?;
                }
                Step::Terminate => return Err(self.terminate().await.into()),
            }
            _ = self.bell.0.try_send(());
            yield_now().await;
        }
    }

    async fn import(&self, importer: &Importer, quota: &mut Quota, response: Response) -> Request {
        let Grounds { peering, hold, .. } = self.grounds;
        let allowed = self.shared.check_hold(peering, *hold, &response).await;
        match allowed.and_then(|()| quota.admit(&self.shared.catalog, &response)) {
            Ok(charge) => {
                let answer = importer.process(response).await;
                if answer.error.is_none() {
                    quota.book(charge);
                }
                answer
            }
            Err(refusal) => Request::answer(response.resource_type, response.nonce, Some(refusal)),
        }
    }

    async fn terminate(&self) -> Status {
        match self.shared.write(PeeringOp::Terminate { id: self.grounds.peering.id.clone() }).await
        {
            Ok(()) => terminated(),
            Err(error) => error.into_status(),
        }
    }

    async fn write(&self) -> Result<Infallible, End> {
        let exports = self.protocol.lock().exporter.queue();
        loop {
            let Some(message) = self.next_message() else {
                let due = self.shared.clock().timer_at(self.protocol.lock().next_send());
                let rung = async { _ = self.bell.1.recv().await };
                let changed = async {
                    let job = exports.recv_async().await.expect("the exporter holds its store");
                    self.protocol.lock().exporter.schedule(job);
                };
                or(due.elapsed(), or(rung, changed)).await;
                // A change that the peer would not see sends nothing, and so gives no way below.
                yield_now().await;
                continue;
            };
            let sent = match &message {
                Message::Response(response) => Some(Happened::Sent { list: list_in(response) }),
                _ => None,
            };
            if let Err(status) = self.connection.send(message).await {
                self.note(Happened::SendFailed(status));
                // The reader ends the stream, once it has seen the peer's last words.
                return pending().await;
            }
            if let Some(sent) = sent {
                self.note(sent);
            }
            yield_now().await;
        }
    }

    fn next_message(&self) -> Option<Message> {
        let (snapshot, now) = (self.shared.catalog.read(), self.shared.clock().uptime());
        // What a restore brought may not be meant for this peer. The guard ends the stream.
        if snapshot.generation() != self.grounds.generation {
            return Some(Message::Heartbeat);
        }
        self.protocol.lock().send(&Round { snapshot: &snapshot, facts: &self.shared.facts, now })
    }

    async fn guard(&self) -> Result<Infallible, End> {
        let mut pace = Pace::new();
        loop {
            let watch = WatchSet::named("peering stream");
            self.check_grounds(&watch)?;
            let clock = self.shared.clock();
            let silent = clock.timer_at(self.protocol.lock().check_silence(clock.uptime())?);
            watch.add_signal(silent.signal());
            pace.wait(watch.changed()).await;
        }
    }

    fn check_grounds(&self, watch: &WatchSet) -> Result<(), End> {
        let aborted = |cause| Err(Status::new(Code::ABORTED, cause).into());
        self.shared.require_leader(watch)?;
        let (snapshot, id) = (self.shared.catalog.read(), &self.grounds.peering.id);
        // The peer would not send again what the restore took away.
        if snapshot.generation() != self.grounds.generation {
            return aborted("the catalog was restored, so the stream starts afresh");
        }
        let view = snapshot.watching(watch);
        match view.peering_by_id(id).map(|peering| peering.state) {
            None | Some(PeeringState::Deleting) => return Err(End::DeletedHere),
            Some(PeeringState::Terminated) => return Err(terminated().into()),
            Some(_) => {}
        }
        let PeeringSecrets { active, dialling, hold, .. } = view.peering_secrets(id);
        if !self.grounds.secret.is(dialling.map(|it| SecretHash::of(it.reveal())).or(active)) {
            return aborted("the peering was established again");
        }
        if hold != self.grounds.hold {
            return aborted("the hold on imports has changed, so the stream starts afresh");
        }
        Ok(())
    }

    fn note(&self, happened: Happened) {
        if let Happened::Refused(status) | Happened::Answered(Some(status)) = &happened {
            let peer = &self.grounds.peering.name;
            tracing::warn!(?peer, cause = ?status.message, "a peering resource was refused");
        }
        self.shared.note(&self.grounds.peering.id, happened);
    }
}

fn terminated() -> Status {
    Status::new(Code::OK, "the peer has deleted the peering")
}
