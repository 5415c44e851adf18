//! Each kind of check's rules.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::{Value, json};
use watchpost::CheckStatus::{Critical, Passing, Warning};
use watchpost::agent::{Agent, AgentCheck, AgentError, Outcome};
use watchpost::{Check, Deregistration, Node, Registration, Service};

use crate::support::*;

const WEB: &str = "service:web";

fn probed(mut check: Value) -> (Site, Agent) {
    let site = Site::new();
    let agent = site.agent();
    check["Interval"] = "10s".into();
    register(&agent, json!({"Name": "web", "Check": check}));
    (site, agent)
}

fn run(site: &Site, agent: &Agent, outcome: Outcome) {
    due(agent).pop().expect("a probe is due").finish(outcome);
    settle(agent);
    site.pass(10);
}

#[test]
fn a_ttl_runs_from_the_last_report_and_keeps_its_output() {
    let site = Site::new();
    let agent = site.agent();
    register(&agent, json!({"Name": "web", "Check": {"TTL": "10s"}}));
    assert_eq!(site.listed(), ["web", "service:web=critical"]);
    for _ in 0..3 {
        agent.report(WEB, Passing, "fine").unwrap();
        site.pass(9);
    }
    site.until_listed(&["web", "service:web=passing"]);
    site.pass(1);
    site.until_listed(&["web", "service:web=critical"]);
    assert_eq!(site.output(WEB), "TTL expired (last output before timeout follows): fine");

    agent.report(WEB, Warning, "é".repeat(3000)).unwrap();
    assert_eq!(state(&agent, WEB).1, "é".repeat(2048) + " ... (captured 4096 of 6000 bytes)");
    assert_eq!(agent.report("ghost", Passing, ""), Err(AgentError::UnknownCheck("ghost".into())));
}

#[test]
fn an_http_status_decides_and_the_end_of_the_body_is_kept() {
    let (site, agent) = probed(json!({"HTTP": "http://a/up", "OutputMaxSize": 3}));
    for (code, status) in
        [(200, Passing), (429, Warning), (204, Passing), (302, Critical), (500, Critical)]
    {
        run(&site, &agent, http(code, "abcdef"));
        assert_eq!(
            state(&agent, WEB),
            (status, format!("HTTP GET http://a/up: {code} Phrase Output: def"))
        );
    }
    run(&site, &agent, http(200, ""));
    run(&site, &agent, Outcome::TimedOut);
    assert_eq!(state(&agent, WEB), (Critical, "HTTP GET http://a/up: timeout".into()));
    assert!(matches!(agent.report(WEB, Passing, ""), Err(AgentError::NotTtl(_))));
}

#[test]
fn thresholds_count_results_in_a_row_but_not_for_the_first() {
    let (site, agent) = probed(json!({
        "TCP": "a:1", "SuccessBeforePassing": 2, "FailuresBeforeWarning": 2, "FailuresBeforeCritical": 3,
    }));
    let statuses = "+--+---+-++".chars().map(|result| {
        run(&site, &agent, if result == '+' { Outcome::Up } else { Outcome::TimedOut });
        state(&agent, WEB).0.as_str().chars().next().unwrap()
    });
    assert_eq!(String::from_iter(statuses), "ppwwwwccccp");
}

#[test]
fn probes_keep_their_interval_never_overlap_and_outlast_a_registration() {
    let (site, agent) = probed(json!({"TCP": "a:1"}));
    let first = due(&agent).pop().unwrap();
    assert_eq!(first.timeout(), Duration::from_secs(10));
    site.pass(4);
    register(&agent, json!({"Name": "web", "Check": {"TCP": "a:1", "Interval": "10s"}}));
    first.finish(Outcome::Up);
    site.pass(5);
    assert!(due(&agent).is_empty());
    site.pass(1);
    let second = due(&agent).pop().unwrap();
    site.pass(60);
    assert!(due(&agent).is_empty());

    register(&agent, json!({"Name": "web", "Check": {"TCP": "b:2", "Interval": "10s"}}));
    second.finish(Outcome::TimedOut);
    assert_eq!(state(&agent, WEB).0, Passing);
    site.pass(1);
    drop(due(&agent));
    assert_eq!(
        state(&agent, WEB),
        (Critical, "TCP connect b:2: the probe was not carried out".into())
    );
}

#[test]
fn a_result_that_changes_nothing_writes_nothing_and_new_output_waits_five_minutes() {
    let (site, agent) = probed(json!({"HTTP": "http://a"}));
    run(&site, &agent, http(200, "0"));
    let index = site.catalog.read().last_index();
    for body in ["0", "0", "1", "2", "3"] {
        run(&site, &agent, http(200, body));
    }
    assert_eq!(site.catalog.read().last_index(), index);
    assert!(state(&agent, WEB).1.ends_with('3') && site.output(WEB).ends_with('0'));
    site.pass(270);
    eventually("the output is written", || site.output(WEB).ends_with('3'));

    let writes = site.wire.writes.load(SeqCst);
    (0..50).for_each(|_| run(&site, &agent, http(200, "3")));
    assert!(site.wire.writes.load(SeqCst) <= writes + 1);
}

#[test]
fn no_header_or_password_reaches_the_catalog_or_debug() {
    let check =
        json!({"HTTP": "http://me:pa55word@a/", "Header": {"Authorization": ["Bearer s3cret"]}});
    let (site, agent) = probed(check.clone());
    run(&site, &agent, http(500, "got Bearer s3cret, s3cret, pa55word and bWU6cGE1NXdvcmQ="));
    let mut saved = Vec::new();
    site.catalog.read().write_to(&mut saved).unwrap();
    let check: AgentCheck = serde_json::from_value(check).unwrap();
    let shown = format!(
        "{} {check:?} {:?} {:?}",
        String::from_utf8_lossy(&saved),
        agent.checks(),
        due(&agent)
    );
    assert!(shown.contains("HTTP GET http://a/: 500"), "{shown}");
    assert!(!["s3cret", "pa55word", "bWU6"].iter().any(|it| shown.contains(it)), "{shown}");
}

#[test]
fn a_login_is_blotted_out_as_it_was_sent() {
    for (login, sent) in [("me:p%40ss%zz", "p@ss%zz bWU6cEBzcyV6eg=="), ("t0ken", "t0ken dDBrZW46")]
    {
        let (site, agent) = probed(json!({"HTTP": format!("http://{login}@a/")}));
        run(&site, &agent, http(500, sent));
        let output = state(&agent, WEB).1;
        assert!(output.trim_end_matches(['*', ' ']).ends_with("Output:"), "{output}");
    }
}

#[test]
fn an_application_that_registers_again_has_its_full_time_to_get_well() {
    let site = Site::new();
    let agent = site.agent();
    let check = json!({"TTL": "1h", "DeregisterCriticalServiceAfter": "1m"});
    let define = |name| register(&agent, json!({"Name": name, "Check": check}));
    for name in ["dead", "web"] {
        define(name);
        agent.report(&format!("service:{name}"), Critical, "").unwrap();
    }
    site.pass(59);
    define("web");
    site.pass(59);
    site.until_listed(&["web", "service:web=critical"]);
    site.pass(1);
    site.until_listed(&[]);
}

#[test]
fn an_instance_that_stays_critical_goes_with_its_sidecar_after_a_minute_at_least() {
    let site = Site::new();
    let agent = site.agent();
    let check = json!({"TTL": "1h", "DeregisterCriticalServiceAfter": "5s"});
    register(&agent, json!({"Name": "web", "Check": check, "Connect": {"SidecarService": {}}}));
    agent.set_maintenance("web", Some("")).unwrap();
    for status in [Critical, Passing, Critical] {
        agent.report(WEB, status, "").unwrap();
        site.pass(59);
    }
    agent.report(WEB, Critical, "still").unwrap();
    assert_eq!(agent.services().len(), 2);
    site.pass(1);
    site.until_listed(&[]);
}

#[test]
fn an_alias_has_the_worst_of_its_instance_and_the_node() {
    let site = Site::new();
    let agent = site.agent();
    agent.register_check(AgentCheck::alias("", "web").with_name("mirror")).unwrap();
    assert_eq!(
        state(&agent, "mirror"),
        (Critical, "Service web could not be found on node ash".into())
    );
    register(&agent, json!({"Name": "web"}));
    assert_eq!(state(&agent, "mirror"), (Passing, "No checks found.".into()));
    register(&agent, json!({"Name": "web", "Check": {"TTL": "9s", "Name": "up"}}));
    agent.report(WEB, Warning, "slow").unwrap();
    assert_eq!(state(&agent, "mirror"), (Warning, "Aliased check \"up\" failing: slow".into()));
    agent.set_maintenance("", Some("disks")).unwrap();
    assert_eq!(state(&agent, "mirror").0, Critical);
    agent.set_maintenance("", None).unwrap();
    agent.report(WEB, Passing, "").unwrap();
    assert_eq!(state(&agent, "mirror"), (Passing, "All checks passing.".into()));
}

#[test]
fn an_alias_follows_another_node() {
    let site = Site::new();
    let agent = site.agent();
    register(&agent, json!({"Name": "web", "Check": {"AliasNode": "elm", "AliasService": "db"}}));
    for status in [Passing, Warning] {
        let db = Registration::new(Node::new("elm", "10.0.0.2")).with_service(Service::new("db"));
        site.catalog.apply(db.with_check(Check::new("up", status).for_service("db"))).unwrap();
        site.until_listed(&["web", &format!("{WEB}={status}")]);
    }
    site.catalog.apply(Deregistration::service("elm", "db")).unwrap();
    site.until_listed(&["web", "service:web=critical"]);
}

#[test]
fn an_exposed_check_goes_through_its_proxy_for_as_long_as_that_exposes_it() {
    let (site, agent) = probed(json!({"HTTP": "http://localhost:80/up?deep"}));
    let proxy = json!({"DestinationServiceName": "web", "DestinationServiceID": "web", "Expose": {"Checks": true}});
    register(&agent, json!({"Name": "proxy", "Kind": "connect-proxy", "Port": 1, "Proxy": proxy}));
    let listed = site.catalog.read().view().check(NODE, WEB).value.unwrap();
    assert_eq!(
        (listed.exposed_port, &*listed.definition.as_ref().unwrap().http),
        (21500, "http://localhost:80/up?deep")
    );
    assert_eq!(due(&agent)[0].definition().http, "http://127.0.0.1:21500/up?deep");
    agent.deregister("proxy").unwrap();
    site.pass(10);
    assert_eq!(due(&agent)[0].definition().http, "http://localhost:80/up?deep");
}
