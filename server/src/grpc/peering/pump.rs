//! Passes messages between the wire and one end of a connection, for either side.

use std::convert::Infallible;
use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Bytes;
use futures_util::{Stream, stream};
use hyper::body::Frame;
use tokio::sync::{mpsc, watch};
use tokio::task::block_in_place;
use tokio::time::timeout;
use watchpost::peering::{Code, Connection, Message, Status};

use super::frames::{Frames, frame};
use super::{MOST_STREAM_BYTES, codec};
use crate::grpc::proto::MOST_MESSAGE_BYTES;

/// By then the other side has missed our heartbeats, whatever else is wrong with it.
const STALL_TIME: Duration = Duration::from_secs(120);

/// What this side has said so far. It says nothing to a caller whom it has not judged.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Said {
    Nothing,
    /// Which a caller hears without showing a secret.
    OnlyFarewell,
    Something,
}

/// Gives the body to send, and the pump that fills it. `send_limit` is the largest message that the
/// other side is known to take.
pub fn pump(
    connection: Connection,
    send_limit: usize,
) -> (impl Stream<Item = Result<Frame<Bytes>, Infallible>> + Send + use<>, Pump) {
    let (outgoing, mut queue) = mpsc::channel(1);
    let body = stream::poll_fn(move |context| {
        queue.poll_recv(context).map(|bytes| bytes.map(|bytes| Ok(Frame::data(bytes))))
    });
    (
        body,
        Pump {
            connection,
            outgoing,
            send_limit: send_limit.into(),
            said: watch::Sender::new(Said::Nothing),
        },
    )
}

pub struct Pump {
    connection: Connection,
    outgoing: mpsc::Sender<Bytes>,
    send_limit: AtomicUsize,
    said: watch::Sender<Said>,
}

impl Pump {
    /// Says that the other side has turned out to be Watchpost.
    pub fn lift_send_limit(&self) {
        self.send_limit.store(MOST_STREAM_BYTES, Ordering::Relaxed);
    }

    /// Ends with the connection's status, once all that was sent before it is in the body.
    pub async fn run(&self, incoming: impl Future<Output = Result<Frames, Status>>) -> Status {
        let reading = async {
            let Err(status) = self.read(incoming).await;
            self.connection.close(status);
            pending().await
        };
        let Err(status) = tokio::select! {
            ended = self.write() => ended,
            ended = reading => ended,
        };
        self.connection.close(status.clone());
        status
    }

    async fn read(
        &self,
        incoming: impl Future<Output = Result<Frames, Status>>,
    ) -> Result<Infallible, Status> {
        let (mut frames, mut said) = (incoming.await?, self.said.subscribe());
        loop {
            let is_admitted = *said.borrow() == Said::Something;
            let limit = if is_admitted { MOST_STREAM_BYTES } else { MOST_MESSAGE_BYTES };
            let bytes = frames.next(limit).await?;
            match aside(bytes.len() > MOST_MESSAGE_BYTES, move || codec::decode(&bytes))? {
                Some(message) => self.connection.send(message).await?,
                // A newer peer may have more kinds.
                None if is_admitted => {}
                None => return Err(Status::new(Code::INVALID_ARGUMENT, "the message is empty")),
            }
            // A caller gets one small message, and then waits for the verdict.
            _ = said.wait_for(|said| *said != Said::Nothing).await;
        }
    }

    async fn write(&self) -> Result<Infallible, Status> {
        let mut is_deleted = false;
        loop {
            let message = self.connection.recv().await.map_err(|status| match status.code {
                // A peer answers a farewell by hanging up, which is not why the stream ended.
                Code::OK if is_deleted => Status::new(Code::ABORTED, "the peering is deleted"),
                _ => status,
            })?;
            is_deleted |= message == Message::Terminated;
            if *self.said.borrow() != Said::Something {
                self.said.send_replace(if is_deleted {
                    Said::OnlyFarewell
                } else {
                    Said::Something
                });
            }
            let limit = self.send_limit.load(Ordering::Relaxed);
            let bytes =
                aside(codec::is_large(&message), move || frame(&codec::encode(&message, limit)));
            // If the body is gone, the reader finds out why, after the other side's last words.
            if timeout(STALL_TIME, self.outgoing.send(bytes)).await.is_err() {
                return Err(Status::new(Code::DEADLINE_EXCEEDED, "the other side stopped reading"));
            }
        }
    }
}

/// Long work must not stall the tasks that share the thread.
fn aside<T>(is_long: bool, work: impl FnOnce() -> T) -> T {
    if is_long { block_in_place(work) } else { work() }
}
