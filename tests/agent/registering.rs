//! Definitions: their defaults, their refusals, and who may give them.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;
use watchpost::acl::{Access, Rules, SecretHash, Token};
use watchpost::agent::{AgentError, Credential, LinkError, ServiceDefinition};
use watchpost::certificates::BuiltinCa;
use watchpost::proxy::{ConfigSource, Manager, ManagerOptions, SourceOptions};
use watchpost::{CheckStatus, Node, Registration, Scope, Service};

use crate::support::*;

#[test]
fn a_sidecar_gets_the_defaults_keeps_its_port_and_goes_with_its_parent() {
    let site = Site::new();
    let agent = site.agent();
    let with_sidecar = |id| json!({"Name": "web", "ID": id, "Port": 80, "Tags": ["v1"], "Connect": {"SidecarService": {}}});
    ["a", "b", "a"].into_iter().for_each(|id| register(&agent, with_sidecar(id)));
    let [a, b] = ["a", "b"].map(|id| agent.service(&format!("{id}-sidecar-proxy")).unwrap());
    assert_eq!(
        (a.port, b.port, &*b.name, &b.tags[..]),
        (21000, 21001, "web-sidecar-proxy", &["v1".to_owned()][..])
    );
    let proxy = b.proxy.as_ref().unwrap();
    assert_eq!(
        (&*proxy.destination_service_id, &*proxy.local_service_address, proxy.local_service_port),
        ("b", "127.0.0.1", 80)
    );
    agent.deregister("A").unwrap();
    site.until_listed(&[
        "b",
        "b-sidecar-proxy",
        "service:b-sidecar-proxy:1=critical",
        "service:b-sidecar-proxy:2=passing",
    ]);

    for port in (21000..=21255).filter(|port| *port != 21001) {
        agent
            .register(ServiceDefinition::new(Service::new(format!("s{port}")).with_port(port)))
            .unwrap();
    }
    assert!(
        try_register(&agent, with_sidecar("c"))
            .unwrap_err()
            .contains("no port from 21000 to 21255")
    );
    assert!(agent.service("c").is_none());
}

#[test]
fn a_bad_definition_names_its_fault_and_changes_nothing() {
    let site = Site::new();
    let agent = site.agent();
    let http = |url: &str| json!({"HTTP": url, "Interval": "1s"});
    for (check, cause) in [
        (json!({"Args": ["true"], "Interval": "1s"}), "script checks are refused"),
        (json!({"script": "true"}), "script checks are refused"),
        (json!({"ScriptArgs": ["true"], "Interval": "1s"}), "script checks are refused"),
        (json!({"DockerContainerID": "c", "Interval": "1s"}), "Docker checks are refused"),
        (json!({"UDP": "a:1", "Interval": "1s"}), "UDP checks are unsupported"),
        (json!({"Name": "only"}), "TTL must be > 0"),
        (json!({"HTTP": "http://a"}), "Interval must be > 0"),
        (json!({"TCP": "a:1", "Interval": "1s", "TTL": "1s"}), "cannot both"),
        (json!({"TCP": "a", "Interval": "1s"}), "HOST:PORT"),
        (http("localhost:80/up"), "must be a URL"),
        (http("http://localhost:80800/"), "must be a URL"),
        (http("file:///etc/passwd"), "must be a URL"),
        (
            json!({"HTTP": "http://a", "Interval": "1s", "Header": {"A": ["b\r\nC: d"]}}),
            "cannot carry",
        ),
        (json!({"TTL": "1s", "CheckID": "SERFhealth"}), "reserved"),
        (json!({"TTL": "1s", "FailuresBeforeWarning": 2}), "cannot be higher"),
        (json!({"TTL": "1s", "Notes": "x".repeat(70_000)}), "64 KiB"),
    ] {
        let sidecar = json!({"Name": "web", "Connect": {"SidecarService": {"Check": check}}});
        for definition in [json!({"Name": "web", "Check": check}), sidecar] {
            let refusal = try_register(&agent, definition).unwrap_err();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
    for (definition, cause) in [
        (json!({"Port": 1}), "Missing service name"),
        (json!({"Name": "consul"}), "reserved"),
        (json!({"Name": "a", "Meta": {"a b": ""}}), "Service.Meta key"),
        (json!({"Name": "a", "Connect": {"SidecarService": {"ID": "b"}}}), "cannot specify an ID"),
        (
            json!({"Name": "a", "Connect": {"SidecarService": {"Proxy": {"Upstreams": [{}]}}}}),
            "DestinationName",
        ),
        (
            json!({"Name": "a", "Checks": [{"ID": "x", "TTL": "1s"}, {"ID": "X", "TTL": "2s"}]}),
            "two have the ID",
        ),
    ] {
        let refusal = try_register(&agent, definition).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(agent.services().is_empty() && agent.checks().is_empty() && site.listed().is_empty());
}

#[test]
fn registering_again_keeps_statuses_and_replaces_checks_only_if_asked() {
    let site = Site::new();
    let agent = site.agent();
    let definition = |ids: &[&str]| {
        let checks = Vec::from_iter(ids.iter().map(|id| json!({"ID": id, "TTL": "9s"})));
        serde_json::from_value::<ServiceDefinition>(
            json!({"Name": "web", "Tags": ids, "Checks": checks}),
        )
        .unwrap()
    };
    assert_eq!(agent.register(definition(&["a", "b"])), Ok(true));
    agent.report("a", CheckStatus::Passing, "").unwrap();
    agent.set_maintenance("web", Some("")).unwrap();
    assert_eq!(agent.register(definition(&["a"])), Ok(false));
    site.until_listed(&["web", "_service_maintenance:web=critical", "a=passing", "b=critical"]);
    assert!(agent.checks().iter().all(|it| it.service_tags.len() == 1));
    agent.register(definition(&["a"]).with_replaces_checks(true)).unwrap();
    site.until_listed(&["web", "_service_maintenance:web=critical", "a=passing"]);
}

#[test]
fn namespaces_keep_equal_ids_apart() {
    let site = Site::new();
    let (agent, team) = (site.agent(), Scope::local().with_namespace("team"));
    for agent in [agent.clone(), agent.in_scope(&team)] {
        register(&agent, json!({"Name": "web", "Check": {"TTL": "9s"}}));
    }
    agent.in_scope(&team).report("service:web", CheckStatus::Passing, "").unwrap();
    site.until_listed(&["web", "web", "service:web=critical", "service:web=passing"]);
    agent.deregister("web").unwrap();
    site.until_listed(&["web", "service:web=passing"]);
}

#[test]
fn a_caller_touches_only_its_own_service_here_and_in_the_catalog() {
    let site = Site::new();
    let (agent, rules) = (site.agent(), Rules::new().with_service("web", Access::Write));
    site.catalog.apply(Token::new("web", "s3cret", rules.clone())).unwrap();
    let theirs = Registration::new(Node::new(NODE, "10.0.0.1")).with_service(Service::new("mail"));
    site.catalog.apply(theirs).unwrap();
    register(&agent, json!({"Name": "db", "Check": {"TTL": "9s"}}));
    let web = agent.acting_for(rules, Credential::Hash(SecretHash::of("s3cret")));
    register(&web, json!({"Name": "web", "Check": {"TTL": "9s"}}));
    assert_eq!((web.services().len(), web.checks().len()), (1, 1));

    for definition in [
        json!({"Name": "db"}),
        json!({"Name": "web", "ID": "db"}),
        json!({"Name": "web", "Check": {"ID": "service:db", "TTL": "1s"}}),
        json!({"Name": "web", "Connect": {"SidecarService": {}}}),
    ] {
        assert!(try_register(&web, definition).unwrap_err().starts_with("Permission denied"));
    }
    let others = [
        web.deregister("db"),
        web.deregister_check("service:db"),
        web.report("service:db", CheckStatus::Passing, ""),
        web.set_maintenance("", Some("")),
    ];
    assert!(others.iter().all(|it| matches!(it, Err(AgentError::Acl(_)))), "{others:?}");

    register(&web, json!({"Name": "web", "ID": "mail"}));
    assert!(matches!(agent.refusal("mail"), Some(LinkError::Denied(_))));
    web.deregister("mail").unwrap();
    web.report("service:web", CheckStatus::Passing, "").unwrap();
    settle(&agent);
    assert_eq!(site.listed(), ["db", "mail", "web", "service:db=critical", "service:web=passing"]);
}

#[test]
fn a_proxy_is_served_from_its_agent_while_the_catalog_cannot_be_written() {
    let site = Site::new();
    let agent = site.agent();
    let options = ManagerOptions::new("dc1", Arc::new(BuiltinCa::new(&site.catalog)));
    let source = ConfigSource::new(
        &Manager::new(&site.catalog, options),
        SourceOptions::new().with_agent(&agent),
    );
    let mut watch = source.watch(NODE, "web-sidecar-proxy", None).unwrap();
    site.wire.is_cut.store(true, SeqCst);
    for port in [1, 2] {
        register(&agent, json!({"Name": "web", "Connect": {"SidecarService": {"Port": port}}}));
        assert_eq!(watch.recv().unwrap().service.port, port);
    }
    assert!(site.listed().is_empty());
}
