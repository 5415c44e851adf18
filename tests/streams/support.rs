//! Subscribing, and reading events as short lines of text.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures_lite::FutureExt;
use watchpost::stream::{
    Event, HealthEvent, HealthOp, Payload, Publisher, ServiceSubject, Subscribe, Subscription,
    Topic,
};
use watchpost::{Catalog, Service};

pub use crate::catalog::*;

pub const NOTHING: [&str; 0] = [];

pub fn start() -> (Catalog, Publisher) {
    let catalog = Catalog::new();
    let publisher = Publisher::new(&catalog);
    (catalog, publisher)
}

pub fn to(service: &str) -> Subscribe<ServiceSubject> {
    Subscribe::to(service.into())
}

pub fn instance(name: &str, id: &str) -> Service {
    Service::new(name).with_id(id)
}

pub trait Brief: Payload {
    fn brief(&self) -> String;
}

impl Brief for HealthEvent {
    fn brief(&self) -> String {
        let sign = if self.op == HealthOp::Register { '+' } else { '-' };
        format!("{sign}{}/{}", self.row.node.name, self.row.service.id)
    }
}

pub fn line<P: Brief>(event: &Event<P>) -> String {
    match event {
        Event::Batch { index, payloads, .. } => {
            payloads.iter().fold(index.to_string(), |line, it| format!("{line} {}", it.brief()))
        }
        Event::EndOfSnapshot { index, .. } => format!("end {index}"),
        Event::NewSnapshotToFollow => "reset".to_owned(),
        _ => panic!("an event of an unknown kind"),
    }
}

#[track_caller]
pub fn pending<P: Payload>(subscription: &mut Subscription<P>) -> Vec<Event<P>> {
    let next = || subscription.recv_timeout(Duration::ZERO).expect("the subscription is open");
    std::iter::from_fn(next).collect()
}

#[track_caller]
pub fn drain<P: Brief>(subscription: &mut Subscription<P>) -> Vec<String> {
    pending(subscription).iter().map(line).collect()
}

#[track_caller]
pub fn open<P: Payload>(topic: &Topic<P>, request: Subscribe<P::Subject>) -> Subscription<P> {
    topic.subscribe(request).expect("the subscription is accepted")
}

/// A subscription that is past its snapshot.
#[track_caller]
pub fn live<P: Payload>(topic: &Topic<P>, request: Subscribe<P::Subject>) -> Subscription<P> {
    let mut subscription = open(topic, request);
    pending(&mut subscription);
    subscription
}

#[track_caller]
pub fn next_payloads<P: Payload>(subscription: &mut Subscription<P>) -> Vec<Arc<P>> {
    match subscription.recv() {
        Ok(Event::Batch { payloads, .. }) => payloads,
        _ => panic!("a batch should be next"),
    }
}

struct OnWake<F>(F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

/// Leaves `future` waiting, to call `on_wake`.
pub fn park(future: &mut (impl Future + Unpin), on_wake: impl Fn() + Send + Sync + 'static) {
    let waker = Waker::from(Arc::new(OnWake(on_wake)));
    assert!(future.poll(&mut Context::from_waker(&waker)).is_pending());
}
