//! A TCP relay on loopback, which can be cut.

use std::io::{self, copy};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

pub struct Relay {
    pub address: String,
    /// `None` while it is cut.
    sockets: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Relay {
    pub fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        let address = listener.local_addr().expect("it is bound").to_string();
        let sockets = Arc::new(Mutex::new(Some(Vec::new())));
        let (open, target) = (Arc::clone(&sockets), target.to_owned());
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                if let Some(open) = &mut *open.lock() {
                    open.extend(join(caller, &target).into_iter().flatten());
                }
            }
        });
        Self { address, sockets }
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

fn join(caller: TcpStream, target: &str) -> io::Result<[TcpStream; 2]> {
    let ends = [caller, TcpStream::connect(target)?];
    for (from, to) in [(0, 1), (1, 0)] {
        let (mut from, mut to) = (ends[from].try_clone()?, ends[to].try_clone()?);
        to.set_nodelay(true)?;
        thread::spawn(move || {
            _ = copy(&mut from, &mut to);
            _ = to.shutdown(Shutdown::Write);
        });
    }
    Ok(ends)
}
