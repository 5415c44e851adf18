//! Flags from a file and from the environment.

use std::process::Command;

use serde_json::json;

use crate::support::*;

fn refusal(command: &mut Command) -> String {
    // The missing file ends the start, even if the refusal were lost.
    let output = command.args(["--load", "no such file"]).output().expect("it runs");
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
fn a_flag_counts_before_a_variable_and_that_before_the_file() {
    let records = ["a", "b"].map(|it| file(&json!({"Node": it, "Address": "::1"}).to_string()));
    let config = file(&format!(
        "\u{feff}# Saved on Windows\r\nnode = 'file'\r\ndatacenter = 'file'\r\nhttp = '127.0.0.1:1'\r\n\
         max_connections = 1_000\r\nvirtual-ips = true\r\nload = {:?}\r\n",
        records.each_ref().map(path)
    ));
    let mut command = watchpost(&["serve", "--node", "flag"]);
    command.env("WATCHPOST_CONFIG", path(&config));
    let server = Server::spawn(
        command.env("WATCHPOST_NODE", "variable").env("WATCHPOST_DATACENTER", "variable"),
    );
    let nodes = server.get("/v1/catalog/nodes").json();
    assert_eq!(column(&nodes, "/Node"), json!(["a", "b", "flag"]));
    assert_eq!(nodes[0]["Datacenter"], "variable");

    // A required flag, and a list.
    let config = file(&format!("servers = [{:?}]\nnode = 'host-1'", server.address));
    let mut command = watchpost(&["agent", "--config", path(&config), "--datacenter", "variable"]);
    let agent = Server::spawn(command.env("WATCHPOST_NODE_META", "rack:7, row:2"));
    agent.define("", &json!({"Name": "web"}));
    let node = &server.get("/v1/catalog/node/host-1").json()["Node"];
    assert_eq!(node["Meta"], json!({"rack": "7", "row": "2"}));
}

#[test]
fn a_variable_can_turn_off_a_switch_of_the_file() {
    let config = file("http = '0.0.0.0:0'\nallow-unauthenticated = true");
    let serve = || watchpost(&["serve", "--config", path(&config)]);
    assert!(refusal(&mut serve()).contains("could not load"));
    let printed = refusal(serve().env("WATCHPOST_ALLOW_UNAUTHENTICATED", "false"));
    assert!(printed.contains("not a loopback address"), "{printed}");
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_no_value() {
    for (text, cause) in [
        ("node = 'a'\ndata-dri = 's3cret'", "line 2: \"data-dri\": unknown key"),
        ("servers = ['a:1']", "unknown key"),
        ("\n", "it is empty"),
        ("help = true", "unknown key"),
        ("[server]\nnode = 'a'", "line 1: \"server\": unknown key"),
        ("\nreplication-token = s3cret", "line 2: "),
        ("http = 's3cret'", "line 1: \"http\": expected HOST:PORT"),
        ("max-connections = 0", "\"max-connections\": 0 is not in"),
        ("log-level = 'loud'", "expected one of error, warn, info, debug"),
        ("virtual-ips = 'no'", "expected true or false"),
        ("node = ['a']", "not this array"),
        ("node = ''", "it is empty"),
        ("log-level = 'warn'\nlog_level = 'warn'", "given twice"),
        ("config = 'other.toml'", "cannot name another"),
        ("tls-cert = 'a.pem'", "--tls-key"),
    ] {
        let printed = refusal(&mut watchpost(&["serve", "--config", path(&file(text))]));
        assert!(printed.contains(cause) && !printed.contains("s3cret"), "{text}: {printed}");
    }
    let printed = refusal(&mut watchpost(&["serve", "--config", "absent.toml"]));
    assert!(printed.contains("config file absent.toml"), "{printed}");
}

#[test]
fn a_bad_variable_is_named() {
    for (name, value, cause) in [
        ("WATCHPOST_TOKENS", "", "WATCHPOST_TOKENS: it is empty"),
        ("WATCHPOST_CONFIG", "", "WATCHPOST_CONFIG: it is empty"),
        ("WATCHPOST_VIRTUAL_IPS", "maybe", "WATCHPOST_VIRTUAL_IPS: expected true or false"),
        ("WATCHPOST_PROXY_GRACE", "soon", "WATCHPOST_PROXY_GRACE: expected a duration"),
        ("WATCHPOST_TOKNES", "a", "\"WATCHPOST_TOKNES\" stands for no flag"),
        ("WATCHPOST_HTTP_PORT", "8500", "\"WATCHPOST_HTTP_PORT\" stands for no flag"),
    ] {
        let printed = refusal(watchpost(&["serve"]).env(name, value));
        assert!(printed.contains(cause) && !printed.contains("could not load"), "{printed}");
    }
}

#[test]
fn the_variables_of_kubernetes_and_of_other_subcommands_pass() {
    let printed = refusal(watchpost(&["serve"]).envs([
        ("WATCHPOST_SERVICE_HOST", "127.0.0.1"),
        ("WATCHPOST_SERVICE_PORT", "8500"),
        ("WATCHPOST_SERVICE_PORT_HTTP", "8500"),
        ("WATCHPOST_PORT", "tcp://127.0.0.1:8500"),
        ("WATCHPOST_PORT_8500_TCP_PORT", "8500"),
        ("WATCHPOST_DNS_PORT", "udp://127.0.0.1:53"),
        ("WATCHPOST_DNS_PORT_53_UDP_PROTO", "udp"),
        ("WATCHPOST_AGENT_TOKEN", "a"),
    ]));
    assert!(printed.contains("could not load"), "{printed}");
}
