//! A durable server, whose folder and ports outlast its process.

use std::fs::{self, File};
use std::net::{TcpListener, UdpSocket};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::client::Client;
use super::{eventually, until};

pub struct Member {
    pub name: String,
    pub grpc: String,
    pub client: Client,
    /// For every start.
    pub flags: Vec<String>,
    home: TempDir,
    process: Option<Child>,
    _claims: [UdpSocket; 2],
}

/// A port below those that systems hand out, so that nothing takes it while its server is down.
/// Holding the UDP port of that number keeps other tests off it, in any process.
fn claim_port() -> (String, UdpSocket) {
    eventually("a port is free", || {
        let address = format!("127.0.0.1:{}", fastrand::u16(22_000..32_000));
        let claim = UdpSocket::bind(&address).ok()?;
        TcpListener::bind(&address).ok().map(|_| (address, claim))
    })
}

impl Member {
    pub fn new(name: &str) -> Self {
        let [(http, first), (grpc, second)] = [claim_port(), claim_port()];
        Self {
            name: name.to_owned(),
            grpc,
            client: Client::to(&http),
            flags: Vec::new(),
            home: TempDir::new().expect("there is a temporary folder"),
            process: None,
            _claims: [first, second],
        }
    }

    pub fn add_flags(&mut self, flags: &[&str]) {
        self.flags.extend(flags.iter().map(ToString::to_string));
    }

    pub fn folder(&self) -> PathBuf {
        self.home.path().join("data")
    }

    pub fn start(&mut self) {
        self.start_with(&[]);
    }

    pub fn start_with(&mut self, flags: &[&str]) {
        self.spawn(Command::new(env!("CARGO_BIN_EXE_watchpost")), flags);
    }

    /// A write that would make a file larger than this fails, as on a full disk.
    pub fn start_with_files_up_to(&mut self, bytes: u64) {
        let mut shell = Command::new("sh");
        let script = format!("trap '' XFSZ; ulimit -f {}; exec \"$0\" \"$@\"", bytes / 512);
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_watchpost")]);
        self.spawn(shell, &[]);
    }

    /// Gives the log of a start that must fail.
    pub fn fail_to_start(&mut self) -> String {
        self.launch(Command::new(env!("CARGO_BIN_EXE_watchpost")), &[]);
        assert_eq!(self.until_exit().code(), Some(1));
        self.log()
    }

    fn spawn(&mut self, command: Command, flags: &[&str]) {
        self.launch(command, flags);
        self.until_logged("listening on");
    }

    fn launch(&mut self, mut command: Command, flags: &[&str]) {
        assert!(self.process.is_none(), "it runs already");
        let log = File::create(self.home.path().join("log")).expect("it can be written");
        command.args(["serve", "--node", &self.name, "--http", &self.client.address]);
        command.args(["--grpc", &self.grpc, "--data-dir"]).arg(self.folder());
        command.args(&self.flags).args(flags).stderr(log);
        self.process = Some(command.spawn().expect("it starts"));
    }

    pub fn is_started(&self) -> bool {
        self.process.is_some()
    }

    /// As `kill -9`.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.until_exit();
    }

    pub fn signal(&self, signal: Signal) {
        let process = self.process.as_ref().expect("it runs");
        kill_process(Pid::from_child(process), signal).expect("it is there");
    }

    pub fn until_exit(&mut self) -> ExitStatus {
        let process = self.process.as_mut().expect("it runs");
        let status = eventually("it exits", || process.try_wait().expect("it is a child"));
        self.process = None;
        status
    }

    pub fn wipe(&self) {
        fs::remove_dir_all(self.folder()).expect("it has a folder");
    }

    /// Since its last start.
    pub fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("log")).unwrap_or_default()
    }

    #[track_caller]
    pub fn until_logged(&self, text: &str) {
        until(&format!("{} logs {text:?}", self.name), || self.log().contains(text));
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            _ = process.kill();
            _ = process.wait();
        }
        if std::thread::panicking() {
            eprintln!("The log of {}:\n{}", self.name, self.log());
        }
    }
}
