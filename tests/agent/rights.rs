//! The agent's own rights reach only what the catalog has taken from a caller.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use futures_lite::future::block_on;
use serde_json::{Value, from_value, json};
use watchpost::CheckStatus::{Critical, Passing};
use watchpost::acl::{Access, Rules, SecretHash, Token};
use watchpost::agent::{Agent, AgentError, AgentOptions, CatalogLink, Credential, LinkError};
use watchpost::{
    Applied, Apply, ApplyError, Catalog, Check, Command, Edition, Node, Registration, Service,
};

use crate::support::*;

const THEIRS: [&str; 3] = ["mail", "web-sidecar-proxy", "up=critical"];

/// The log of a cluster that has a member of the first release, until it is upgraded.
struct Log {
    catalog: Catalog,
    is_upgraded: AtomicBool,
}

impl Apply for Log {
    fn apply(&self, command: Command) -> Result<Applied, ApplyError> {
        self.catalog.apply(command)
    }

    fn edition(&self) -> Edition {
        if self.is_upgraded.load(SeqCst) { Edition::LATEST } else { Edition::V1 }
    }
}

/// An agent for a caller who may write `web`, on a node where others have registered.
fn shared_node(edition: Edition) -> (Site, Agent, Arc<Log>) {
    let (site, rules) = (Site::new(), Rules::new().with_service_prefix("web", Access::Write));
    let node = || Registration::new(Node::new(NODE, "10.0.0.1"));
    let up = Check::new("up", Critical).for_service("mail");
    let commands: [Command; 3] = [
        Token::new("web", "s3cret", rules.clone()).into(),
        node().with_service(Service::new("mail")).with_check(up).into(),
        node().with_service(Service::new("db").with_id(THEIRS[1])).into(),
    ];
    for command in commands {
        site.catalog.apply(command).expect("it is valid");
    }
    let is_upgraded = (edition > Edition::V1).into();
    let log = Arc::new(Log { catalog: site.catalog.clone(), is_upgraded });
    let link = CatalogLink::new(&site.catalog).with_apply(log.clone());
    let options = AgentOptions::new().with_clock(site.time.clock());
    let agent = Agent::start(Node::new(NODE, "10.0.0.1"), Arc::new(link), options);
    let credential = Credential::Hash(SecretHash::of("s3cret"));
    (site, agent.expect("it starts").acting_for(rules, credential), log)
}

fn is_denied(outcome: &Result<(), AgentError>) -> bool {
    matches!(outcome, Err(AgentError::Link(LinkError::Denied(_))))
}

#[test]
fn a_caller_cannot_replace_or_remove_what_others_put_on_the_node() {
    let check = |id| -> Value { json!({"ID": id, "TTL": "1h", "Status": "passing"}) };
    for edition in [Edition::V1, Edition::LATEST] {
        let (site, web, _) = shared_node(edition);
        for definition in [
            json!({"Name": "web", "ID": "mail", "Check": check("new")}),
            json!({"Name": "web", "Check": check("up")}),
            json!({"Name": "web", "Connect": {"SidecarService": {}}}),
        ] {
            assert!(is_denied(&block_on(web.register_and_settle(from_value(definition).unwrap()))));
            assert_eq!(site.listed(), THEIRS);
        }
        register(&web, json!({"Name": "web"}));
        let taken = json!({"Name": "up", "ServiceID": "web", "TTL": "1h"});
        assert!(is_denied(&block_on(web.register_check_and_settle(from_value(taken).unwrap()))));
        assert!(web.checks().is_empty());
        web.deregister("web").unwrap();

        // One that stays with the agent, as after an outage, gets no further.
        register(&web, json!({"Name": "web", "ID": "mail", "Check": check("up")}));
        web.report("up", Passing, "").unwrap();
        settle(&web);
        assert_eq!(site.listed(), THEIRS);
    }
}

#[test]
fn a_check_goes_on_once_its_token_is_revoked() {
    for edition in [Edition::V1, Edition::LATEST] {
        let (site, web, _) = shared_node(edition);
        register(&web, json!({"Name": "web", "Check": {"TTL": "9s", "Status": "passing"}}));
        site.catalog.apply(Token::new("web", "another", Rules::new())).unwrap();
        site.pass(9);
        site.until_listed(&["mail", "web", THEIRS[1], "service:web=critical", THEIRS[2]]);
    }
}

#[test]
fn what_was_registered_before_an_upgrade_becomes_the_agents() {
    let (site, web, log) = shared_node(Edition::V1);
    register(&web, json!({"Name": "web-2", "Connect": {"SidecarService": {}}}));
    let services = || site.catalog.read().view().agent_node(NODE).services;
    log.is_upgraded.store(true, SeqCst);
    eventually("both are claimed", || services().iter().filter(|it| it.is_kept).count() == 2);
    web.deregister("web-2").unwrap();
    site.until_listed(&THEIRS);
}
