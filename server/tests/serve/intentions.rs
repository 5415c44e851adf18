//! Intentions: by ID, by names, matched and checked.

use serde_json::{Value, json};

use crate::support::{Answer, READER, ROOT, Server, WEB, column, with_tokens};

const ALL: &str = "/v1/connect/intentions";

fn intention(source: &str, destination: &str, action: &str) -> String {
    json!({"SourceName": source, "DestinationName": destination, "Action": action}).to_string()
}

/// Gives the new intention's path.
fn create(server: &Server, secret: &str, body: &str) -> String {
    let id = server.ask(&format!("POST {ALL}"), secret, body).json()["ID"].take();
    format!("{ALL}/{}", id.as_str().expect("it has an ID"))
}

fn allowed(server: &Server, secret: &str, source: &str, destination: &str) -> Value {
    let request = format!("GET {ALL}/check?source={source}&destination={destination}");
    server.ask(&request, secret, "").json()["Allowed"].take()
}

#[test]
fn an_intention_is_created_updated_and_deleted_by_its_id() {
    let server = Server::start(&[]);
    let path = create(&server, "", &intention("web", "db", "deny"));
    assert_ne!(path, create(&server, "", &intention("api", "db", "allow")));
    let first = server.get(&path).json();
    assert!(first["CreatedAt"].as_str().unwrap() > "2020");
    assert_eq!(allowed(&server, "", "web", "db"), false);

    let caller = server.block_on(&path);
    let update = server.ask(&format!("PUT {path}"), "", &intention("web", "db", "allow"));
    assert_eq!(update.json()["ID"], first["ID"]);
    let second = Answer::from(caller).json();
    assert_eq!((&second["Action"], &second["CreatedAt"]), (&json!("allow"), &first["CreatedAt"]));
    assert_ne!(second["UpdatedAt"], first["UpdatedAt"]);

    let caller = server.block_on(&path);
    server.ask(&format!("DELETE {path}"), "", "").is(200, "true");
    Answer::from(caller).is(404, "Intention not found");
    for method in ["PUT", "DELETE"] {
        let body = intention("web", "db", "allow");
        server.ask(&format!("{method} {path}"), "", &body).is(404, "Intention not found");
    }
    assert_eq!(column(&server.get(ALL).json(), "/SourceName"), json!(["api"]));
}

#[test]
fn an_intention_is_written_read_and_deleted_by_its_names() {
    let server = Server::start(&[]);
    let exact = |source| format!("{ALL}/exact?source={source}&destination=default/db");
    for source in ["default/web", "peer:east/api", "default/default/a/b"] {
        server.get(&exact(source)).is(404, "Intention not found");
        server.ask(&format!("PUT {}", exact(source)), "", r#"{"Action": "deny"}"#).is(200, "true");
        assert_eq!(allowed(&server, "", source, "db"), false);
    }
    let entry = server.get("/v1/config/service-intentions/db").json();
    assert_eq!(column(&entry["Sources"], "/Name"), json!(["web", "api", "a/b"]));
    assert_eq!(server.get(&exact("peer:east/api")).json()["SourcePeer"], "east");
    assert_eq!(allowed(&server, "", "api", "db"), true);

    server.ask(&format!("DELETE {}", exact("web")), "", "").is(200, "true");
    assert_eq!(allowed(&server, "", "web", "db"), true);
}

#[test]
fn blocked_matches_are_kept_apart_by_their_parameters() {
    let server = Server::start(&[]);
    create(&server, "", &intention("*", "db", "deny"));
    let index = server.get(ALL).index();
    let [to_both, to_db, from_web] =
        ["destination&name=default/db&name=web", "destination&name=db", "source&name=web"]
            .map(|rest| server.send(&format!("GET {ALL}/match?index={index}&by={rest}"), "", ""));
    server.until_metric("", "distinct_blocked_queries 3");
    create(&server, "", &intention("web", "db", "allow"));

    let [to_both, to_db, from_web] = [to_both, to_db, from_web].map(|it| Answer::from(it).json());
    assert_eq!(column(&to_db["db"], "/SourceName"), json!(["web", "*"]));
    assert_eq!(to_both, json!({"default/db": to_db["db"], "web": []}));
    assert_eq!(from_web, json!({"web": to_db["db"]}));
}

#[test]
fn bad_requests_are_told_why() {
    let server = Server::start(&[]);
    let (taken, other) = (intention("web", "db", "allow"), intention("api", "db", "allow"));
    create(&server, "", &taken);
    let many = String::from_iter((0..129).map(|n| format!("&name=s{n}")));
    for (method, rest, body, cause) in [
        ("POST", "", &*taken, "duplicate intention"),
        ("POST", "", &intention("web", "api", "maybe"), "maybe"),
        ("POST", "", &intention("", "api", "deny"), "SourceName"),
        ("POST", "", r#"{"ID": "mine"}"#, "ID must be empty"),
        ("PUT", "/exact?source=web&destination=db", &other, "SourceName differs"),
        (
            "PUT",
            "/exact?source=web&destination=db",
            r#"{"SourcePeer": "east"}"#,
            "SourcePeer differs",
        ),
        ("DELETE", "/exact?source=web", "", "Missing parameter ?destination"),
        ("DELETE", "/", "", "Missing name"),
        ("GET", "/check?source=billing/web&destination=db", "", "default partition and namespace"),
        ("GET", "/check?source=default/&destination=db", "", "name is empty"),
        ("GET", "/check?source=a&destination=b&source-type=dns", "", "Invalid source-type"),
        ("GET", "/match?name=web", "", "Missing parameter ?by"),
        ("GET", "/match?by=both&name=web", "", "Invalid by"),
        ("GET", "/match?by=source&index=99", "", "Missing parameter ?name"),
        ("GET", &format!("/match?by=source{many}"), "", "at most 128"),
    ] {
        server.ask(&format!("{method} {ALL}{rest}"), "", body).is(400, cause);
    }
    assert_eq!(column(&server.get(ALL).json(), "/SourceName"), json!(["web"]));
}

#[test]
fn tokens_decide_who_writes_and_sees_intentions() {
    let server = with_tokens(&[]);
    let hidden = create(&server, ROOT, &intention("api", "db", "allow"));
    let own = create(&server, WEB, &intention("api", "web", "allow"));
    for (request, body) in [
        (format!("POST {ALL}"), intention("web", "db", "allow")),
        (format!("PUT {own}"), intention("web", "db", "allow")),
        (format!("PUT {hidden}"), intention("db", "web", "allow")),
        (format!("DELETE {hidden}"), String::new()),
        (format!("GET {hidden}"), String::new()),
        (format!("GET {ALL}/exact?source=api&destination=db"), String::new()),
        (format!("GET {ALL}/exact?source=absent&destination=db"), String::new()),
        (format!("GET {ALL}/check?source=api&destination=db"), String::new()),
        (format!("GET {ALL}/match?by=destination&name=web&name=db"), String::new()),
    ] {
        server.ask(&request, WEB, &body).is(403, "Permission denied");
    }
    let seen =
        |secret| column(&server.ask(&format!("GET {ALL}"), secret, "").json(), "/DestinationName");
    assert_eq!([READER, WEB, ""].map(seen), [json!(["db", "web"]), json!(["web"]), json!([])]);
    assert_eq!(allowed(&server, WEB, "api", "web"), true);
    // With tokens, what no intention allows is denied.
    assert_eq!(allowed(&server, WEB, "db", "web"), false);
}
