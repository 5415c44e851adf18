//! A view built from a subscription's events equals the direct query, whatever the subscriber
//! lives through: writes, restores, changes to its token, lag and reconnects.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use watchpost::acl::{Access, Authorizer, Permissions, Resource, Rules, SecretHash, Token};
use watchpost::stream::{
    Event, HealthEvent, HealthOp, Publisher, ServiceSubject, Subscribe, Subscription, TopicOptions,
};
use watchpost::{Catalog, Scope, ServiceHealth, TxnOp, Verb};
use watchpost_fuzz::{Reached, play_all};

use crate::steps::{self, Action, Run};

const SITUATIONS: [&str; 6] =
    ["reset by lag", "reset on return", "resumed", "TokenChanged", "Restored", "deregistered"];
const SECRET: &str = "secret";

type View = BTreeMap<[String; 5], ServiceHealth>;

/// What happens after a command. The masks have a bit for each client.
#[derive(Clone, Debug)]
struct Turn {
    upset: Upset,
    reading: u16,
    reconnecting: u16,
}

#[derive(Clone, Copy, Debug)]
enum Upset {
    None,
    Save,
    Restore,
    HideNode(&'static str),
}

#[derive(Clone, Copy, Debug)]
struct Interest {
    connect: bool,
    service: Option<&'static str>,
    restricted: bool,
}

struct World<'a> {
    catalog: Catalog,
    publisher: Publisher,
    home: &'a Scope,
    reached: &'a Reached,
}

struct Client {
    interest: Interest,
    subscription: Subscription<HealthEvent>,
    view: View,
    /// `None` during a snapshot.
    cursor: Option<u64>,
    has_just_returned: bool,
}

#[test]
fn a_view_built_from_events_equals_the_direct_query() {
    let reached = Reached::default();
    let runs = (steps::run(), vec(turn(), 70), 1..6_usize, any::<bool>());
    play_all(watchpost_fuzz::seeded(96), &runs, |(run, turns, capacity, shares_snapshots)| {
        let ttl = Duration::from_secs(if shares_snapshots { 3600 } else { 0 });
        let options = TopicOptions::new().with_capacity(capacity).with_snapshot_ttl(ttl);
        play(&run, &turns, options.allow_wildcard(), &reached);
    });
    reached.assert_each_at_least(20, SITUATIONS);
}

fn turn() -> impl Strategy<Value = Turn> {
    let upset = prop_oneof![
        36 => Just(Upset::None),
        3 => Just(Upset::Save),
        1 => Just(Upset::Restore),
        3 => prop::sample::select(&["ab", "birch", "cedar"][..]).prop_map(Upset::HideNode),
    ];
    let seldom = || any::<[u16; 2]>().prop_map(|[a, b]| a & b);
    (upset, seldom(), seldom(), seldom()).prop_map(|(upset, reading, a, b)| Turn {
        upset,
        reading,
        reconnecting: a & b,
    })
}

fn token_hiding(node: &str) -> Token {
    let rules = Rules::everything(Access::Read).with_service("api", Access::Deny);
    Token::new("limited", SECRET, rules.with_node(node, Access::Deny))
}

fn play(run: &Run, turns: &[Turn], options: TopicOptions, reached: &Reached) {
    let catalog = Catalog::new();
    catalog.apply(token_hiding("ab")).expect("the token is valid");
    let mut saved = catalog.read();
    let publisher = Publisher::with_options(&catalog, options);
    let world = World { catalog, publisher, home: &run.lenses[0].scope, reached };
    let mut clients = Vec::new();
    for connect in [false, true] {
        for service in [None, Some("WEB"), Some("api")] {
            for restricted in [false, true] {
                clients.push(Client::new(&world, Interest { connect, service, restricted }));
            }
        }
    }
    for (step, turn) in run.steps.iter().zip(turns) {
        let index = world.catalog.read().last_index() + 1 + step.gap;
        // A refused command must simply make no events.
        match step.action.clone() {
            Action::Apply(command) => _ = world.catalog.apply_at(index, command),
            Action::Transact(operations) => {
                let operations = operations.into_iter().map(|(it, _)| unconditional(it));
                _ = world.catalog.apply_at(index, Vec::from_iter(operations));
            }
            Action::Repeat => {}
        }
        match turn.upset {
            Upset::None => {}
            Upset::Save => saved = world.catalog.read(),
            Upset::Restore => world.catalog.restore(&saved),
            Upset::HideNode(node) => assert!(world.catalog.apply(token_hiding(node)).is_ok()),
        }
        for (bit, client) in clients.iter_mut().enumerate() {
            if turn.reconnecting >> bit & 1 == 1 {
                client.reconnect(&world);
            }
            if turn.reading >> bit & 1 == 1 {
                client.drain_and_compare(&world);
            }
        }
    }
    clients.iter_mut().for_each(|client| client.drain_and_compare(&world));
}

fn unconditional(mut operation: TxnOp) -> TxnOp {
    if let TxnOp::Node { verb, .. } | TxnOp::Service { verb, .. } | TxnOp::Check { verb, .. } =
        &mut operation
    {
        *verb =
            if matches!(verb, Verb::Delete | Verb::DeleteCas) { Verb::Delete } else { Verb::Set };
    }
    operation
}

fn key(ServiceHealth { node, service, .. }: &ServiceHealth) -> [String; 5] {
    [&service.peer, &service.partition, &service.namespace, &node.name, &service.id]
        .map(|part| part.to_lowercase().replace("default", ""))
}

impl World<'_> {
    fn subscribe(&self, interest: Interest, after: u64) -> Subscription<HealthEvent> {
        let subject = interest.service.map(|name| ServiceSubject::new(self.home, name));
        let mut request = subject.map_or_else(Subscribe::to_all, Subscribe::to).after(after);
        if interest.restricted {
            request = request.for_caller(Some(SecretHash::of(SECRET)));
        }
        let topic =
            if interest.connect { self.publisher.connect() } else { self.publisher.health() };
        topic.subscribe(request).expect("the subscription is accepted")
    }

    fn query(&self, Interest { connect, service, restricted }: Interest) -> View {
        let snapshot = self.catalog.read();
        let view = snapshot.view();
        let mut rows = match service {
            Some(name) if connect => view.in_scope(self.home).connect_health(name).value,
            Some(name) => view.in_scope(self.home).health(name).value,
            None => ["", "east", "west"]
                .map(|peer| Scope::peer(peer).with_partition("*").with_namespace("*"))
                .iter()
                .flat_map(|scope| view.in_scope(scope).service_dump().value)
                .filter(|row| !connect || row.service.connect_name().is_some())
                .collect(),
        };
        let caller = Permissions::resolve(view, Some(SecretHash::of(SECRET)));
        let caller = caller.expect("the token exists").value;
        let reads = |resource: Resource<'_>| !restricted || caller.access(resource) >= Access::Read;
        rows.retain(|it| {
            reads(Resource::Node(&it.node.name)) && reads(Resource::Service(&it.service.name))
        });
        rows.into_iter().map(|row| (key(&row), row)).collect()
    }
}

impl Client {
    fn new(world: &World<'_>, interest: Interest) -> Self {
        let subscription = world.subscribe(interest, 0);
        Self { interest, subscription, view: View::new(), cursor: None, has_just_returned: false }
    }

    fn reconnect(&mut self, world: &World<'_>) {
        self.subscription = world.subscribe(self.interest, self.cursor.unwrap_or(0));
        self.has_just_returned = self.cursor.is_some();
    }

    fn drain_and_compare(&mut self, world: &World<'_>) {
        loop {
            let next = self.subscription.recv_timeout(Duration::ZERO);
            match (std::mem::take(&mut self.has_just_returned), &next) {
                (true, Ok(Some(Event::NewSnapshotToFollow))) => {
                    world.reached.note("reset on return");
                }
                (false, Ok(Some(Event::NewSnapshotToFollow))) => world.reached.note("reset by lag"),
                (true, Ok(_)) => world.reached.note("resumed"),
                _ => {}
            }
            match next {
                Ok(Some(event)) => self.take_in(event, world),
                Ok(None) => break,
                Err(error) => {
                    assert!(error.can_resubscribe(), "{error}");
                    world.reached.note(&format!("{error:?}"));
                    self.reconnect(world);
                }
            }
        }
        assert!(self.cursor.is_some(), "the snapshot never ended");
        assert_eq!(self.view, world.query(self.interest), "{:?}", self.interest);
    }

    fn take_in(&mut self, event: Event<HealthEvent>, world: &World<'_>) {
        match event {
            Event::NewSnapshotToFollow => (self.view, self.cursor) = (View::new(), None),
            Event::EndOfSnapshot { index, .. } => assert_eq!(self.cursor.replace(index), None),
            Event::Batch { index, payloads, .. } => {
                if let Some(cursor) = &mut self.cursor {
                    assert!(std::mem::replace(cursor, index) < index, "index {index} did not rise");
                }
                assert!(!payloads.is_empty());
                for HealthEvent { op, row, .. } in payloads.iter().map(|it| &**it) {
                    if *op == HealthOp::Register {
                        let before = self.view.insert(key(row), row.clone());
                        assert!(self.cursor.is_some() || before.is_none(), "a row came twice");
                    } else {
                        assert!(self.view.remove(&key(row)).is_some(), "{row:?} was not in view");
                        world.reached.note("deregistered");
                    }
                }
            }
            _ => panic!("an event of an unknown kind"),
        }
    }
}
