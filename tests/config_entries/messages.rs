//! No error grows with the text that caused it.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use watchpost::acl::{Access, Authorizer, Resource, Rules};
use watchpost::config::{ConfigEntry, Intention, IntentionOp};
use watchpost::filter::Filter;
use watchpost::{Catalog, Command, Registration, Service, TxnOp};

use crate::samples;

const MOST_BYTES: usize = 2000;

/// `value` with one of its parts, or one of its keys, made `long`: in each way.
fn lengthened(value: &Value, long: &str) -> Vec<Value> {
    let mut all = vec![json!(long)];
    for (key, field) in value.as_object().into_iter().flatten() {
        let mut renamed = value.clone();
        renamed[long] = renamed[key].take();
        all.push(renamed);
        all.extend(lengthened(field, long).into_iter().map(|field| {
            let mut object = value.clone();
            object[key] = field;
            object
        }));
    }
    for (position, item) in value.as_array().into_iter().flatten().enumerate() {
        all.extend(lengthened(item, long).into_iter().map(|item| {
            let mut list = value.clone();
            list[position] = item;
            list
        }));
    }
    all
}

/// Returns how many variants were refused.
fn refusals<T: DeserializeOwned>(sample: &Value, command: impl Fn(T) -> Command) -> usize {
    let outcomes = lengthened(sample, &"é ".repeat(1500)).into_iter().map(|sent| {
        let read = serde_json::from_str(&sent.to_string()).map_err(|error| error.to_string())?;
        Catalog::new().apply(command(read)).map_err(|error| error.to_string())
    });
    outcomes.filter_map(Result::err).inspect(|it| assert!(it.len() < MOST_BYTES, "{it}")).count()
}

#[test]
fn refusals_of_records_stay_short() {
    let entries = samples().into_iter().map(|it| refusals::<ConfigEntry>(&it, Command::from));
    assert!(entries.sum::<usize>() > 500);

    let upstream = json!({"DestinationName": "db", "DestinationPeer": "east", "Datacenter": "dc2"});
    let service = json!({
        "Service": "p", "ID": "p", "Kind": "connect-proxy", "Port": 1, "Meta": {"a": "b"}, "Namespace": "n",
        "Proxy": {"DestinationServiceName": "web", "Upstreams": [upstream]},
    });
    let check = json!({"Node": "a", "CheckID": "c", "ServiceID": "s", "Definition": {"TTL": "1s"}});
    let node = json!({"ID": "", "Node": "a", "Address": "::1", "PeerName": "", "Partition": ""});
    for (key, part) in [("Service", &service), ("Check", &check)] {
        let mut registration = node.clone();
        registration[key] = part.clone();
        assert!(refusals::<Registration>(&registration, Command::from) > 10);
    }
    for verb in ["get", "set"] {
        let on_service = json!({"Verb": verb, "Node": "a", "Service": service});
        let on_node = json!({"Node": {"Verb": verb, "Node": node}});
        for operation in [
            on_node,
            json!({"Service": on_service}),
            json!({"Check": {"Verb": verb, "Check": check}}),
        ] {
            assert!(refusals(&operation, |it: TxnOp| vec![it].into()) > 5);
        }
    }
    let intention = json!({"ID": "i", "SourceNS": "", "SourceName": "a", "DestinationName": "b", "Action": "deny"});
    for operation in [IntentionOp::Create, IntentionOp::Update, IntentionOp::Set] {
        assert!(refusals(&intention, |it: Intention| operation(it).into()) > 0);
    }
}

#[test]
fn refusals_of_chains_filters_and_callers_stay_short() {
    let (catalog, name) = (Catalog::new(), |number: usize| format!("{number:0>200}"));
    let redirect = |from: usize| {
        let to = json!({"Service": name((from + 1) % 20)});
        let entry = json!({"Kind": "service-resolver", "Name": name(from), "Redirect": to});
        catalog.apply(crate::decode(&entry)).err().map(|error| error.to_string())
    };
    let mut messages = Vec::from_iter((0..20).filter_map(redirect));

    let long = "x".repeat(3000);
    for filter in [
        &long,
        &format!("Port == {long}"),
        &format!("ID matches `({long}`"),
        &format!("ID == a {long}"),
    ] {
        messages.push(Filter::<Service>::parse(filter).unwrap_err().to_string());
    }
    messages.push(
        Rules::new().require(Resource::Service(&long), Access::Read).unwrap_err().to_string(),
    );
    assert_eq!(messages.len(), 6);
    for message in messages {
        assert!(message.len() < MOST_BYTES, "{message}");
    }
}
