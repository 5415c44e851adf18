//! An HTTP application for checks to probe.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

/// At `/CODE` it answers with that status and the request's head. `/to/URL` redirects, `/hang` says
/// nothing, and `/v1/` is not found. Dropping it closes its port.
pub struct Application {
    pub address: String,
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Application {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        let address = listener.local_addr().expect("it is bound").to_string();
        let is_stopping = Arc::<AtomicBool>::default();
        let stop = Arc::clone(&is_stopping);
        let thread = thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stop.load(SeqCst)) {
                thread::spawn(move || answer(&stream));
            }
        });
        Self { address, is_stopping, thread: Some(thread) }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }
}

fn answer(mut stream: &TcpStream) -> Option<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
    let path = head.split(' ').nth(1)?;
    let status = match path.strip_prefix("/to/") {
        _ if path == "/hang" => return stream.read(&mut [0]).ok().map(drop),
        Some(url) => format!("302 Found\r\nLocation: {url}"),
        None if path.starts_with("/v1/") => "404 Not Found".to_owned(),
        None => format!("{} Whatever", &path[1..]),
    };
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{head}", head.len()).ok()
}

impl Drop for Application {
    fn drop(&mut self) {
        self.is_stopping.store(true, SeqCst);
        _ = TcpStream::connect(&self.address);
        _ = self.thread.take().map(JoinHandle::join);
    }
}
