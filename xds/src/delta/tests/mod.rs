//! The stream, between a model of Envoy and real translations, with no socket and no clock.

mod client;
mod model;

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::json;

use self::client::{Client, POISON, request};
use super::{Delta, PATIENCE};
use crate::resource::INBOUND_ROUTES;
use crate::resource::{Kind, Resource, Resources};
use crate::testing::Mesh;
use crate::wire::{Request, Response};

#[derive(Default)]
struct Link {
    client: Client,
    server: Delta,
    wanted: Option<Resources>,
    on_the_way: VecDeque<Response>,
    /// The kind of each response, and how many resources and removals it had.
    sent: Vec<(Kind, usize, usize)>,
}

impl Link {
    fn settled(mesh: &mut Mesh) -> Self {
        let mut link = Self::default();
        link.want(mesh.resources("web-proxy"));
        link.reconnect(0);
        link.settle();
        link
    }

    fn want(&mut self, resources: Resources) {
        self.server.want(self.wanted.insert(resources).clone());
        self.respond();
    }

    fn reconnect(&mut self, first: usize) {
        (self.server, self.on_the_way) = Default::default();
        self.wanted.iter().for_each(|it| self.server.want(it.clone()));
        self.client.connect(first);
    }

    fn respond(&mut self) {
        while let Some((kind, response)) = self.server.next_response() {
            self.sent.push((kind, response.resources.len(), response.removed.len()));
            self.on_the_way.push_back(response);
        }
    }

    fn deliver(&mut self, most: usize) {
        let count = most.min(self.on_the_way.len());
        self.on_the_way.drain(..count).for_each(|it| self.client.receive(&it));
    }

    fn answer(&mut self, most: usize) {
        for _ in 0..most {
            let Some(request) = self.client.outbox.pop_front() else { return };
            self.server.receive(request).unwrap();
            self.respond();
        }
    }

    /// Gives what was sent since the last time.
    fn settle(&mut self) -> Vec<(Kind, usize, usize)> {
        for _ in 0..200 {
            self.deliver(usize::MAX);
            self.answer(usize::MAX);
        }
        assert!(self.on_the_way.is_empty(), "the resends never stop");
        std::mem::take(&mut self.sent)
    }

    fn assert_that_all_is_held(&self) {
        let (wanted, held) = (self.wanted.as_ref().unwrap(), self.client.versions());
        for kind in [Kind::Cluster, Kind::Endpoint, Kind::Listener, Kind::Route] {
            // A tcp sidecar's inbound routes go only to a client that asks.
            let is_asked =
                |name: &str| name != INBOUND_ROUTES || held.contains_key(&(kind, name.into()));
            for it in wanted.all(kind).filter(|it| is_asked(it.name())) {
                assert_eq!(held.get(&(kind, it.name().to_owned())), Some(&it.version()), "{it:?}");
            }
        }
    }
}

fn web_calling_db(port: u16) -> Mesh {
    let mesh = Mesh::new();
    mesh.configure(json!({"Kind": "service-defaults", "Name": "db", "Protocol": "http"}));
    call_db(&mesh, port);
    mesh
}

fn call_db(mesh: &Mesh, port: u16) {
    mesh.sidecar(
        "web",
        21000,
        json!({"Upstreams": [{"DestinationName": "db", "LocalBindPort": port}]}),
    );
}

#[test]
fn an_endpoint_sends_one_assignment_and_a_timeout_sends_it_again() {
    let mut mesh = web_calling_db(1);
    let mut link = Link::settled(&mut mesh);
    mesh.sidecar("db", 21001, json!({}));
    link.want(mesh.resources("web-proxy"));
    assert_eq!(link.settle(), [(Kind::Endpoint, 1, 0)]);

    mesh.configure(json!({"Kind": "service-resolver", "Name": "db", "ConnectTimeout": "9s"}));
    link.want(mesh.resources("web-proxy"));
    assert_eq!(link.settle(), [(Kind::Cluster, 1, 0), (Kind::Endpoint, 1, 0)]);
}

#[test]
fn a_route_moves_after_its_new_cluster_is_warm_and_before_the_old_one_goes() {
    let mut mesh = web_calling_db(1);
    let mut link = Link::settled(&mut mesh);
    mesh.configure(json!({"Kind": "service-resolver", "Name": "db", "DefaultSubset": "v2", "Subsets": {"v2": {}}}));
    link.want(mesh.resources("web-proxy"));
    let in_order =
        [(Kind::Cluster, 1, 0), (Kind::Endpoint, 1, 0), (Kind::Route, 1, 0), (Kind::Cluster, 0, 1)];
    assert_eq!(link.settle(), in_order);
}

#[test]
fn an_intention_does_not_wait_for_a_warming_cluster() {
    let mut mesh = web_calling_db(1);
    let mut link = Link::settled(&mut mesh);
    mesh.configure(json!({"Kind": "service-resolver", "Name": "db", "DefaultSubset": "v2", "Subsets": {"v2": {}}}));
    mesh.configure(json!({"Kind": "service-intentions", "Name": "web", "Sources": [{"Name": "*", "Action": "deny"}]}));
    link.want(mesh.resources("web-proxy"));
    assert_eq!(link.sent, [(Kind::Cluster, 1, 0), (Kind::Listener, 1, 0)]);
}

#[test]
fn a_rejected_listener_is_tried_once_more_and_then_held_until_it_changes() {
    let mut mesh = web_calling_db(1);
    let mut link = Link::settled(&mut mesh);
    call_db(&mesh, POISON);
    link.want(mesh.resources("web-proxy"));
    let tries = link.settle().into_iter().filter(|it| it.0 == Kind::Listener && it.1 > 0);
    assert_eq!(tries.count(), 2);
    call_db(&mesh, 2);
    link.want(mesh.resources("web-proxy"));
    link.settle();
    link.assert_that_all_is_held();
}

#[test]
fn a_reconnection_is_sent_no_cluster_or_listener_that_it_has() {
    let mut mesh = web_calling_db(1);
    let mut link = Link::settled(&mut mesh);
    link.reconnect(2);
    let sent = link.settle();
    assert!(sent.contains(&(Kind::Cluster, 0, 0)) && sent.contains(&(Kind::Listener, 0, 0)));
    assert_eq!(sent.len(), Kind::ALL.len());
}

#[test]
fn a_client_keeps_its_endpoints_for_a_while_if_their_datacenter_is_silent() {
    let mut wanted = Resources::default();
    wanted.add(&Resource::new(Kind::Endpoint, "db", &(), Vec::new()).provisional_if(true).into());
    let subscribe = Request { subscribe: vec!["db".to_owned()], ..request(Kind::Endpoint) };
    let (mut new, mut returning) = (Delta::default(), Delta::default());
    let initial_versions = [("db".to_owned(), "1".to_owned())].into();
    returning.receive(Request { initial_versions, ..subscribe.clone() }).unwrap();
    new.receive(subscribe).unwrap();
    assert!(new.next_response().is_none(), "a proxy that is not ready gets silence");
    new.want(wanted.clone());
    assert!(new.next_response().is_some() && new.next_age().is_none());

    returning.want(wanted);
    returning.set_age(PATIENCE - Duration::from_secs(1));
    assert!(returning.next_response().is_none());
    returning.set_age(returning.next_age().unwrap());
    assert!(returning.next_response().is_some() && returning.next_age().is_none());
}

#[test]
fn bad_requests_are_refused_and_other_types_ignored() {
    let mut server = Delta::default();
    assert!(server.receive(Request::default()).is_err_and(|it| it.contains("type_url")));
    assert!(server.receive(Request { type_url: "other".to_owned(), ..Request::default() }).is_ok());
    let subscribe = (0..9).map(|it| it.to_string().repeat(1 << 20)).collect();
    let greedy = server.receive(Request { subscribe, ..request(Kind::Route) });
    assert!(greedy.is_err_and(|it| it.contains("8 MiB")));
}
