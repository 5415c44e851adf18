//! Starts servers, and talks plain HTTP to them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

/// Turns a hang into a failure.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The sets with which an idle server watches such things as its peerings and its roots.
pub const OWN_WATCHES: usize = 5;
/// What those sets have read.
pub const OWN_SPANS: usize = 12;

pub fn watchpost(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_watchpost"));
    for variable in
        ["CONSUL_HTTP_ADDR", "CONSUL_HTTP_TOKEN", "CONSUL_CACERT", "WATCHPOST_AGENT_TOKEN"]
    {
        command.env_remove(variable);
    }
    command.args(arguments);
    command
}

/// What a command that must fail prints.
pub fn failure(arguments: &[&str]) -> String {
    let output = watchpost(arguments).output().expect("it runs");
    assert!(!output.status.success(), "{arguments:?} succeeded");
    String::from_utf8_lossy(&output.stderr).into_owned()
}

pub fn file(text: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().expect("there is a temporary folder");
    file.write_all(text.as_bytes()).expect("it can be written");
    file
}

pub fn path(file: &NamedTempFile) -> &str {
    file.path().to_str().expect("the path is UTF-8")
}

/// May write everything.
pub const ROOT: &str = "root-s3cret";
/// May write the service `web`, and read nodes.
pub const WEB: &str = "web-s3cret";
/// May read everything.
pub const READER: &str = "reader-s3cret";

pub fn token_file() -> NamedTempFile {
    let all = |access| json!({"NodePrefix": {"": access}, "ServicePrefix": {"": access}, "Operator": access});
    let tokens = json!([
        {"Name": "root", "Secret": ROOT, "Rules": all("write")},
        {"Name": "reader", "Secret": READER, "Rules": all("read")},
        {"Name": "web", "Secret": WEB, "Rules": {"Service": {"web": "write"}, "NodePrefix": {"": "read"}}},
    ]);
    file(&tokens.to_string())
}

pub fn with_tokens(flags: &[&str]) -> Server {
    Server::start(&[flags, &["--tokens", path(&token_file())]].concat())
}

/// One field of each row.
pub fn column(rows: &Value, pointer: &str) -> Value {
    let rows = rows.as_array().expect("it is a list");
    rows.iter().map(|row| row.pointer(pointer).expect("the row has it").clone()).collect()
}

pub struct Server {
    pub process: Child,
    pub address: String,
    pub grpc: Option<String>,
    pub dns: Option<String>,
    pub log: BufReader<ChildStderr>,
}

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Server {
    pub fn start(flags: &[&str]) -> Self {
        Self::run(&["serve", "--node", "server-1"], flags)
    }

    /// The agent of the node `host-1`.
    pub fn agent_of(servers: &str, flags: &[&str]) -> Self {
        Self::run(&["agent", "--node", "host-1", "--servers", servers], flags)
    }

    pub fn run(subcommand: &[&str], flags: &[&str]) -> Self {
        Self::spawn(&mut watchpost(&[subcommand, flags].concat()))
    }

    pub fn spawn(command: &mut Command) -> Self {
        if command.get_args().all(|it| it != "--http") {
            command.args(["--http", "127.0.0.1:0"]);
        }
        let mut process = command.stderr(Stdio::piped()).spawn().expect("it starts");
        let log = BufReader::new(process.stderr.take().expect("it is piped"));
        let mut server = Self { process, address: String::new(), grpc: None, dns: None, log };
        for line in server.log.by_ref().lines().map_while(Result::ok) {
            if let Some((_, address)) = line.split_once("serving DNS on ") {
                server.dns = Some(address.to_owned());
            }
            match line.split_once("://") {
                Some((what, address)) if what.contains("serving gRPC on") => {
                    server.grpc = Some(address.to_owned());
                }
                Some((what, address)) if what.contains("listening on") => {
                    server.address = address.to_owned();
                    break;
                }
                _ => {}
            }
        }
        assert!(!server.address.is_empty(), "it never listened");
        server
    }

    pub fn grpc_address(&self) -> &str {
        self.grpc.as_deref().expect("it serves gRPC")
    }

    pub fn raw(&self, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).expect("it accepts");
        stream.set_read_timeout(Some(PATIENCE)).expect("the timeout is valid");
        stream.write_all(request.as_bytes()).expect("it reads");
        stream
    }

    /// `request` is a method and a path.
    pub fn send(&self, request: &str, secret: &str, body: &str) -> TcpStream {
        let head =
            format!("Host: {}\r\nX-Consul-Token: {secret}\r\nConnection: close", self.address);
        self.raw(&format!(
            "{request} HTTP/1.1\r\n{head}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        ))
    }

    pub fn ask(&self, request: &str, secret: &str, body: &str) -> Answer {
        Answer::from(self.send(request, secret, body))
    }

    pub fn get(&self, path: &str) -> Answer {
        self.ask(&format!("GET {path}"), "", "")
    }

    pub fn register(&self, secret: &str, service: &str, port: u16) -> Answer {
        let body = json!({"Node": "a", "Address": "127.0.0.1", "Service": {"Service": service, "Port": port}});
        self.ask("PUT /v1/catalog/register", secret, &body.to_string())
    }

    pub fn configure(&self, secret: &str, entry: &Value) -> Answer {
        self.ask("PUT /v1/config", secret, &entry.to_string())
    }

    /// Registers a definition with the agent.
    #[track_caller]
    pub fn define(&self, secret: &str, definition: &Value) {
        self.ask("PUT /v1/agent/service/register", secret, &definition.to_string()).is(200, "");
    }

    /// Gives the output once the catalog has the first check of `service` in this status.
    #[track_caller]
    pub fn until_check(&self, service: &str, status: &str) -> String {
        let (start, mut index) = (Instant::now(), 0);
        loop {
            let answer = self.get(&format!("/v1/health/checks/{service}?index={index}&wait=1s"));
            let check = &answer.json()[0];
            if check["Status"] == status && check["Output"] != "" {
                return check["Output"].as_str().expect("it is text").to_owned();
            }
            assert!(start.elapsed() < PATIENCE, "{service} is not {status}: {check}");
            index = answer.index();
        }
    }

    /// Blocks on `path`, which has no parameters. No other query may be blocked.
    pub fn block_on(&self, path: &str) -> TcpStream {
        let caller = self.send(&format!("GET {path}?index={}", self.get(path).index()), "", "");
        self.until_metric("", "blocked_queries 1");
        caller
    }

    /// Returns once `count` watch sets are armed, besides the server's own.
    pub fn until_armed(&self, secret: &str, count: usize) {
        self.until_metric(secret, &format!("armed_sets {}", OWN_WATCHES + count));
    }

    /// Returns once the server's metrics hold `line`.
    pub fn until_metric(&self, secret: &str, line: &str) {
        let (start, line) = (Instant::now(), format!("\nwatchpost_{line}\n"));
        while !self.ask("GET /metrics", secret, "").body.contains(&line) {
            assert!(start.elapsed() < PATIENCE, "the metrics never had {line:?}");
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

impl From<TcpStream> for Answer {
    fn from(mut stream: TcpStream) -> Self {
        let mut bytes = Vec::new();
        // A server that refuses a request may reset the connection after its answer.
        _ = stream.read_to_end(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").expect("there is an answer");
        let status = head[9..12].parse().expect("it has a status");
        Self { status, head: head.to_ascii_lowercase(), body: body.to_owned() }
    }
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).expect("it is JSON")
    }

    pub fn index(&self) -> u64 {
        let value = self.head.lines().find_map(|line| line.strip_prefix("x-consul-index: "));
        value.and_then(|value| value.parse().ok()).expect("it has an index")
    }

    #[track_caller]
    pub fn is(&self, status: u16, cause: &str) {
        assert!(
            self.status == status && self.body.contains(cause),
            "{}: {}",
            self.status,
            self.body
        );
    }
}

/// Client settings for TLS, with the one crypto library that is built.
#[allow(deprecated, reason = "the server uses it too")]
pub fn tls_client() -> ureq::tls::TlsConfigBuilder {
    let crypto = tokio_rustls::rustls::crypto::ring::default_provider();
    ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(crypto.into())
}
