//! Accepts connections, within limits, and winds them down at shutdown.

use std::io::Write;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use watchpost::Signal;

use super::identity::Identity;
use super::protocol::{HEADER_TIME, Protocol, Routes};
use super::tasks::until_fired;

/// For answers that are under way at shutdown.
const GRACE: Duration = Duration::from_secs(10);
/// For requests that are on their way at shutdown, over connections that look idle.
const LINGER: Duration = Duration::from_millis(500);
/// Clients of a blocking query all come back at once.
const BACKLOG: u32 = 4096;
/// Descriptors kept for all that is not a connection.
const SPARE_FILES: u64 = 64;
/// They come out of those descriptors.
const SPARE_SEATS: usize = 16;

/// The connections that all the listeners together may hold, since they share the open files.
#[derive(Clone)]
pub struct Room {
    seats: Arc<Semaphore>,
    spare: Arc<Semaphore>,
    size: usize,
}

impl Room {
    pub fn new(most_connections: u32) -> Self {
        let size = affordable(most_connections.into());
        Self { seats: Arc::new(Semaphore::new(size)), spare: Arc::new(Semaphore::new(0)), size }
    }

    /// The same room, with a few more seats for one listener, so that clients of the others cannot
    /// lock the members of a cluster out.
    pub fn with_spare_seats(&self) -> Self {
        Self { spare: Arc::new(Semaphore::new(SPARE_SEATS)), ..self.clone() }
    }

    pub fn seat(&self) -> Option<OwnedSemaphorePermit> {
        [&self.seats, &self.spare]
            .into_iter()
            .find_map(|it| Arc::clone(it).try_acquire_owned().ok())
    }
}

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    protocol: Protocol,
    tls: Option<TlsAcceptor>,
    room: Room,
}

impl Listener {
    pub fn bind(
        address: SocketAddr,
        protocol: Protocol,
        tls: Option<Arc<Identity>>,
        room: Room,
    ) -> Result<Self> {
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            // On Windows this would let two servers share the port.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        };
        let socket = listen().with_context(|| format!("could not listen on {address}"))?;
        let address = socket.local_addr()?;
        let tls = tls.map(|identity| identity.acceptor(protocol)).transpose()?;
        Ok(Self { socket, address, protocol, tls, room })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves until `stop`, and then until the requests under way are answered.
    pub async fn serve(self, router: Router, stop: Signal) {
        let Self { socket, protocol, tls, room, .. } = self;
        let (routes, mut stopped) =
            (Routes { router, stop: stop.clone() }, pin!(until_fired(&stop)));
        let (tasks, closing) = (TaskTracker::new(), CancellationToken::new());
        let connections = Connections { routes, protocol, tls, room, tasks, closing };
        loop {
            tokio::select! {
                stream = accept(&socket) => connections.open(stream),
                () = &mut stopped => break,
            }
        }
        // Closing the socket would reset those in its backlog, whose clients think them open.
        backlog(socket).into_iter().for_each(|stream| connections.open(stream));
        connections.close().await;
    }
}

pub async fn accept(socket: &TcpListener) -> TcpStream {
    loop {
        match socket.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => {
                tracing::warn!("could not accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Asks the kernel itself, since tokio may not have heard of the latest.
fn backlog(socket: TcpListener) -> Vec<TcpStream> {
    let Ok(socket) = socket.into_std() else { return Vec::new() };
    let streams = socket.incoming().take(BACKLOG as usize).map_while(Result::ok);
    let adopt =
        |it: std::net::TcpStream| it.set_nonblocking(true).and(TcpStream::from_std(it)).ok();
    streams.filter_map(adopt).collect()
}

/// Those that one listener has open.
struct Connections {
    routes: Routes,
    protocol: Protocol,
    tls: Option<TlsAcceptor>,
    room: Room,
    tasks: TaskTracker,
    closing: CancellationToken,
}

impl Connections {
    fn open(&self, stream: TcpStream) {
        let Some(seat) = self.room.seat() else { return self.turn_away(stream) };
        _ = stream.set_nodelay(true);
        // The kernel then drops a client that stops reading its answer.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(Duration::from_secs(60)));
        let (protocol, routes, tls) = (self.protocol, self.routes.clone(), self.tls.clone());
        // A token of its own, or every connection would take one lock each time it is polled.
        let closing = self.closing.child_token();
        self.tasks.spawn(async move {
            match tls {
                None => protocol.converse(stream, routes, closing).await,
                // Boxed, or every plain connection would carry room for a TLS one.
                Some(tls) => {
                    Box::pin(converse_securely(stream, tls, protocol, routes, closing)).await;
                }
            }
            drop(seat);
        });
    }

    async fn close(self) {
        self.tasks.close();
        if self.protocol == Protocol::Http1 {
            _ = timeout(LINGER, self.tasks.wait()).await;
        }
        self.closing.cancel();
        if timeout(GRACE, self.tasks.wait()).await.is_err() {
            tracing::warn!("cut off the connections that were still busy after {GRACE:?}");
        }
    }

    /// Says why if that can be done without waiting, which rules out TLS and HTTP/2.
    fn turn_away(&self, stream: TcpStream) {
        if let (None, Protocol::Http1, Ok(mut stream)) =
            (&self.tls, self.protocol, stream.into_std())
        {
            let cause = format!("too many connections: the limit is {}", self.room.size);
            let head =
                "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: text/plain";
            _ = stream.write_all(
                format!("{head}\r\nContent-Length: {}\r\n\r\n{cause}", cause.len()).as_bytes(),
            );
            // Closing with the request unread would reset the connection, and lose the answer.
            _ = stream.shutdown(std::net::Shutdown::Write);
            _ = std::io::Read::read(&mut stream, &mut [0; 4096]);
        }
    }
}

async fn converse_securely(
    stream: TcpStream,
    tls: TlsAcceptor,
    protocol: Protocol,
    routes: Routes,
    closing: CancellationToken,
) {
    if let Ok(Ok(stream)) = timeout(HEADER_TIME, tls.accept(stream)).await {
        // Boxed, since each `async fn` on the way keeps a copy of it.
        protocol.converse(Box::new(stream), routes, closing).await;
    }
}

/// Raises the process's limit on open files as far as it may, and returns the connections that fit.
fn affordable(wanted: u64) -> usize {
    // Beyond what is wanted too, as each probe under way takes one.
    let files = rlimit::increase_nofile_limit(u64::MAX).unwrap_or(wanted + SPARE_FILES);
    let most = wanted.min(files.saturating_sub(SPARE_FILES).max(1));
    if most < wanted {
        tracing::warn!("the limit on open files allows {most} connections, not {wanted}");
    }
    most as usize
}
