//! Logs, reloading, probes and metrics.

use std::io::{BufRead, Read};
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_json_log_has_nothing_else_and_keeps_to_its_level() {
    let messages = |level| {
        let flags = ["serve", "--log-format", "json", "--log-level", level];
        let (good, missing) = (file(r#"{"Node": "a", "Address": "::1"}"#), "no such file");
        let log = failure(&[&flags[..], &["--load", path(&good), "--load", missing]].concat());
        column(
            &log.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()).collect(),
            "/level",
        )
    };
    assert_eq!(messages("info"), json!(["INFO", "ERROR"]));
    assert_eq!(messages("WARN"), json!(["ERROR"]));
}

#[test]
fn a_debug_log_has_requests_and_no_secret() {
    let mut server = with_tokens(&["--log-level", "debug"]);
    server.ask(&format!("GET /v1/health/service/web?token={WEB}"), ROOT, "").is(200, "");
    server.process.kill().unwrap();
    let mut log = String::new();
    server.log.read_to_string(&mut log).unwrap();
    assert!(log.contains("/v1/health/service/{*name}") && !log.contains("s3cret"), "{log}");
}

#[cfg(unix)]
#[track_caller]
fn hang_up(server: &mut Server, expected: &str) {
    use rustix::process::{Pid, Signal, kill_process};

    kill_process(Pid::from_child(&server.process), Signal::HUP).expect("it runs");
    let mut lines = server.log.by_ref().lines().map_while(Result::ok);
    let line = lines.find(|it| it.contains("certificate")).expect("it survives");
    assert!(line.contains(expected), "{line}");
}

#[cfg(unix)]
#[test]
fn sighup_takes_a_good_certificate_and_keeps_the_old_one_otherwise() {
    let identity = |last_year| {
        let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = rcgen::KeyPair::generate().unwrap();
        [params.self_signed(&key).unwrap().pem(), key.serialize_pem()]
    };
    let mut plain = Server::start(&[]);
    hang_up(&mut plain, "no certificate to reload");
    let (old, new, expired) = (identity(3000), identity(3000), identity(2000));
    for role in [&["serve"][..], &["agent", "--node", "host-1", "--servers", &plain.address]] {
        let pems = file(&old.concat());
        let mut server = Server::run(role, &["--tls-cert", path(&pems), "--tls-key", path(&pems)]);
        let url = format!("https://{}/livez", server.address);
        let presents = |[pem, _]: &[String; 2]| {
            let root = ureq::tls::Certificate::from_pem(pem.as_bytes()).unwrap();
            let tls = tls_client().root_certs([root].into()).build();
            let client = ureq::Agent::config_builder().proxy(None).tls_config(tls).build();
            client.new_agent().get(&url).call().is_ok()
        };
        for (text, cause) in [
            (String::new(), "holds no valid PEM certificate"),
            (new[0].clone() + &old[1], "kept the old certificate: cannot use"),
            (expired.concat(), "it has expired"),
        ] {
            std::fs::write(&pems, text).unwrap();
            hang_up(&mut server, cause);
            assert!(presents(&old));
        }
        std::fs::write(&pems, new.concat()).unwrap();
        hang_up(&mut server, "reloaded the certificate");
        assert!(presents(&new) && !presents(&old));
    }
}

#[test]
fn probes_need_no_token_and_an_agent_is_ready_only_while_it_is_heard() {
    let server = with_tokens(&[]);
    let agent = Server::agent_of(&server.address, &["--token", ROOT]);
    let refused = Server::run(&["agent", "--node", "host-2", "--servers", &server.address], &[]);
    let namesake = ["agent", "--node", "server-1", "--servers", &server.address];
    let namesake = Server::run(&namesake, &["--token", ROOT]);
    let until = |status| {
        let start = Instant::now();
        while agent.get("/readyz").status != status {
            assert!(start.elapsed() < PATIENCE, "it never answered {status}");
        }
    };
    until(200);
    for probe in ["/livez", "/readyz"] {
        let request =
            format!("GET {probe} HTTP/1.1\r\nHost: pod.example\r\nConnection: close\r\n\r\n");
        for it in [&server, &agent] {
            Answer::from(it.raw(&request)).is(200, "ok");
        }
    }
    refused.get("/readyz").is(503, "heartbeat");
    namesake.define(ROOT, &json!({"Name": "web"}));
    namesake.get("/readyz").is(503, "heartbeat");
    drop(server);
    until(503);
    agent.get("/livez").is(200, "ok");
}

#[test]
fn metrics_count_checks_and_requests_under_labels_that_no_caller_chooses() {
    let server = Server::start(&[]);
    let checks = ["passing", "warning", "critical", "critical", "maintenance"].iter().enumerate();
    let checks =
        Vec::from_iter(checks.map(|(n, it)| json!({"CheckID": n.to_string(), "Status": it})));
    for query in ["", "?ns=other"] {
        let body = json!({"Node": "a", "Address": "::1", "Checks": checks});
        server.ask(&format!("PUT /v1/catalog/register{query}"), "", &body.to_string()).is(200, "");
    }
    for request in ["GET /v1/health/service/chosen", "GET /chosen", "CHOSEN /v1/catalog/nodes"] {
        server.ask(request, "", "");
    }
    server.get("/v1/health/service/chosen?index=1&wait=1ms");
    let metrics = server.get("/metrics").body;
    let health = r#"route="/v1/health/service/{*name}",method="GET""#;
    for line in [
        "is_leader 1",
        "has_leader 1",
        r#"checks{status="passing"} 3"#,
        r#"checks{status="warning"} 2"#,
        r#"checks{status="critical"} 4"#,
        r#"checks{status="maintenance"} 2"#,
        r#"http_requests_total{route="other",method="GET",status="404"} 1"#,
        r#"http_requests_total{route="/v1/catalog/nodes",method="other",status="405"} 1"#,
        &format!(r#"http_requests_total{{{health},status="200"}} 2"#),
        &format!("http_request_duration_seconds_count{{{health}}} 1"),
    ] {
        assert!(metrics.contains(&format!("\nwatchpost_{line}\n")), "{line} in {metrics}");
    }
    assert!(!metrics.to_lowercase().contains("chosen"), "{metrics}");
}

#[test]
fn a_secondarys_metrics_say_whether_it_copies() {
    let primary = Server::start(&[]);
    let remote = format!("dc1=http://{}", primary.address);
    let secondary =
        Server::start(&["--datacenter", "dc2", "--primary-datacenter", "dc1", "--remote", &remote]);
    primary.configure("", &json!({"Kind": "service-defaults", "Name": "web"})).is(200, "");
    let index = primary.get("/v1/replication/config-entries").index();
    secondary.until_metric("", &format!("replication_index {index}"));
    secondary.until_metric("", "replication_failing 0");
    drop(primary);
    secondary.until_metric("", "replication_failing 1");
}
