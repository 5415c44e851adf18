//! Stands in for Consul: it answers what a test has set, and blocks on `?index` until the next.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex};
use serde_json::{Value, json};

#[derive(Default)]
struct State {
    index: u64,
    answers: HashMap<String, (u16, String)>,
    is_trimming: bool,
}

pub struct Consul {
    pub address: String,
    shared: Arc<(Mutex<State>, Condvar)>,
}

impl Consul {
    /// A server without ACLs, of a release that has only legacy intentions.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        let address = listener.local_addr().expect("it is bound").to_string();
        let consul = Self { address, shared: Arc::default() };
        consul.fail("acl/token/self", 401, "ACL support disabled");
        consul.set("agent/self", json!({"Config": {"Server": true}}));
        consul.set("catalog/service/consul", json!([{"Datacenter": "dc1"}]));
        consul.set("connect/ca/roots", json!({"TrustDomain": "first.consul"}));
        consul.set("connect/intentions/check", json!({"Allowed": true}));
        consul.set("connect/intentions", json!([]));
        for kind in ["defaults", "resolver", "splitter", "router"] {
            consul.set(&format!("config/service-{kind}"), json!([]));
        }
        consul.set_nodes(json!([]));
        let shared = Arc::clone(&consul.shared);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let shared = Arc::clone(&shared);
                thread::spawn(move || answer(&stream, &shared));
            }
        });
        consul
    }

    pub fn set(&self, path: &str, body: Value) {
        self.fail(path, 200, &body.to_string());
    }

    pub fn set_nodes(&self, nodes: Value) {
        self.set("internal/ui/nodes", nodes);
    }

    pub fn fail(&self, path: &str, status: u16, body: &str) {
        let mut state = self.shared.0.lock();
        state.answers.insert(format!("/v1/{path}"), (status, body.to_owned()));
        state.index += 1;
        self.shared.1.notify_all();
    }

    pub fn say_that_it_trims(&self) {
        self.shared.0.lock().is_trimming = true;
    }
}

fn answer(mut stream: &TcpStream, (state, changed): &(Mutex<State>, Condvar)) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|it| !it.is_empty()));
    let length = head.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
    reader.read_exact(&mut vec![0; length.unwrap_or(0)]).ok()?;
    let url = head.first()?.split(' ').nth(1)?;
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let known = query.split('&').find_map(|it| it.strip_prefix("index=")?.parse().ok());

    let mut state = state.lock();
    changed.wait_while(&mut state, |it| Some(it.index) == known);
    let absent = match path.starts_with("/v1/config/") {
        true => (500, "invalid config entry kind".to_owned()),
        false => (404, String::new()),
    };
    let (status, body) = state.answers.get(path).cloned().unwrap_or(absent);
    let (index, trims, length) = (state.index, state.is_trimming, body.len());
    drop(state);
    let text = format!(
        "HTTP/1.1 {status} -\r\nX-Consul-Index: {index}\r\nX-Consul-Results-Filtered-By-ACLs: {trims}\r\n\
         Connection: close\r\nContent-Length: {length}\r\n\r\n{body}"
    );
    stream.write_all(text.as_bytes()).ok()
}
