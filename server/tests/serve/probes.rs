//! Checks that the server really runs.

use serde_json::{Value, json};

use crate::application::Application;
use crate::support::{Server, file, path, watchpost};

/// Registers each check with a service of its own, and expects its status and a part of its output.
#[track_caller]
fn expect(server: &Server, cases: &[(Value, &str, &str)]) -> Vec<String> {
    for (number, (check, ..)) in cases.iter().enumerate() {
        let mut check = check.clone();
        check["Interval"] = "1s".into();
        server.define("", &json!({"Name": format!("s{number}"), "Check": check}));
    }
    let outputs = cases.iter().enumerate().map(|(number, (check, status, part))| {
        let output = server.until_check(&format!("s{number}"), status);
        assert!(output.contains(part), "{check}: {output}");
        output
    });
    outputs.collect()
}

#[test]
fn http_checks_send_what_they_are_given_and_follow_redirects_without_their_secrets() {
    let (server, app, other) = (Server::start(&[]), Application::start(), Application::start());
    let header = json!({"X-Key": ["s3cret"], "Host": ["shop.example"]});
    let elsewhere = app.url(&format!("to/{}", other.url("200")));
    let outputs = expect(
        &server,
        &[
            (json!({"HTTP": elsewhere, "Header": header}), "passing", "GET /200"),
            (json!({"HTTP": app.url("to//200"), "Header": header}), "passing", "X-Key: ******"),
            (
                json!({"HTTP": app.url("200"), "Header": header, "Method": "POST"}),
                "passing",
                "Host: shop.example",
            ),
            (
                json!({"HTTP": app.url("200").replace("127.0.0.1", "me:s3cret@localhost")}),
                "passing",
                "Authorization: Basic *",
            ),
            (json!({"HTTP": app.url("200").replace("127.0.0.1", "")}), "passing", "200 OK"),
            (json!({"HTTP": app.url("429")}), "warning", "429 Too Many Requests Output: GET /429"),
            (json!({"HTTP": app.url("503")}), "critical", "User-Agent: Consul Health Check"),
            (json!({"HTTP": elsewhere, "DisableRedirects": true}), "critical", "302 Found"),
            (json!({"HTTP": app.url("to/")}), "critical", "10 redirects"),
            (json!({"HTTP": app.url("hang"), "Timeout": "50ms"}), "critical", "timeout"),
        ],
    );
    assert!(!outputs[0].contains("X-Key"));
    for route in ["health/state/any", "agent/checks", "agent/health/service/id/s1", "snapshot"] {
        assert!(!server.get(&format!("/v1/{route}")).body.contains("s3cret"), "{route}");
    }
    drop(app);
    assert!(server.until_check("s2", "critical").contains("refused"));
}

#[test]
fn tcp_and_grpc_checks_work_with_tls_and_without() {
    let made = rcgen::generate_simple_self_signed(["shop.example".to_owned()]).unwrap();
    let (certificate, key) = (file(&made.cert.pem()), file(&made.signing_key.serialize_pem()));
    let secure = Server::start(&[
        "--grpc",
        "127.0.0.1:0",
        "--tls-cert",
        path(&certificate),
        "--tls-key",
        path(&key),
    ]);
    let mut trusting = watchpost(&["serve", "--grpc", "127.0.0.1:0"]);
    let server = Server::spawn(trusting.env("SSL_CERT_FILE", path(&certificate)));
    let (grpc, url) =
        (server.grpc_address(), format!("https://{}/v1/status/leader", secure.address));
    expect(
        &server,
        &[
            (json!({"TCP": grpc}), "passing", "Success"),
            (json!({"TCP": grpc.replace("127.0.0.1", "")}), "passing", "Success"),
            (json!({"TCP": "127.0.0.1:1"}), "critical", "refused"),
            (json!({"GRPC": grpc}), "passing", "success"),
            (json!({"GRPC": format!("{grpc}/ghost")}), "critical", "NotFound"),
            (
                json!({"GRPC": secure.grpc_address(), "GRPCUseTLS": true, "TLSSkipVerify": true}),
                "passing",
                "success",
            ),
            (json!({"TCP": secure.address, "TCPUseTLS": true}), "critical", "certificate"),
            (json!({"HTTP": url}), "critical", "certificate"),
            (json!({"HTTP": url, "TLSServerName": "shop.example"}), "passing", "200 OK"),
            (json!({"HTTP": url, "TLSSkipVerify": true}), "passing", "200 OK"),
        ],
    );
}
