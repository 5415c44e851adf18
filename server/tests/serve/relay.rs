//! A TCP relay on loopback, which can be cut, or can act ahead of a request.

use std::io::{self, Write, copy};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

pub struct Relay {
    pub address: String,
    /// `None` while it is cut.
    sockets: Arc<Mutex<Option<Vec<TcpStream>>>>,
    ambush: Ambush,
}

/// How a request starts, and what to do first.
type Ambush = Arc<Mutex<Option<(&'static str, Box<dyn FnOnce() + Send>)>>>;

struct Onward(TcpStream, Ambush);

impl Write for Onward {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let due = self.1.lock().take_if(|(start, _)| bytes.starts_with(start.as_bytes()));
        due.into_iter().for_each(|(_, act)| act());
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Relay {
    pub fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        let address = listener.local_addr().expect("it is bound").to_string();
        let sockets = Arc::new(Mutex::new(Some(Vec::new())));
        let (open, target) = (Arc::clone(&sockets), target.to_owned());
        let ambush = Ambush::default();
        let shared = Arc::clone(&ambush);
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                if let Some(open) = &mut *open.lock() {
                    open.extend(join(caller, &target, &shared).into_iter().flatten());
                }
            }
        });
        Self { address, sockets, ambush }
    }

    /// Holds back the next request that has this start until `act` is done.
    pub fn before(&self, start: &'static str, act: impl FnOnce() + Send + 'static) {
        *self.ambush.lock() = Some((start, Box::new(act)));
    }

    /// Ends its connections, and hangs up on new ones.
    pub fn cut(&self) {
        let sockets = self.sockets.lock().take();
        sockets.iter().flatten().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }

    pub fn mend(&self) {
        self.sockets.lock().get_or_insert_default();
    }
}

fn join(caller: TcpStream, target: &str, ambush: &Ambush) -> io::Result<[TcpStream; 2]> {
    let ends = [caller, TcpStream::connect(target)?];
    for (from, to) in [(0, 1), (1, 0)] {
        let (mut from, to) = (ends[from].try_clone()?, ends[to].try_clone()?);
        to.set_nodelay(true)?;
        let mut to = Onward(to, Arc::clone(ambush));
        thread::spawn(move || {
            _ = copy(&mut from, &mut to);
            _ = to.0.shutdown(Shutdown::Write);
        });
    }
    Ok(ends)
}
