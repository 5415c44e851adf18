//! Accepts connections, within limits, and winds them down at shutdown.

use std::io::Write;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;

use super::protocol::{HEADER_TIME, Protocol};

/// For answers that are under way at shutdown.
const GRACE: Duration = Duration::from_secs(5);
/// Clients of a blocking query all come back at once.
const BACKLOG: u32 = 4096;
/// Descriptors kept for all that is not a connection.
const SPARE_FILES: u64 = 64;

/// The connections that all the listeners together may hold, since they share the open files.
#[derive(Clone)]
pub struct Room {
    seats: Arc<Semaphore>,
    size: usize,
}

impl Room {
    pub fn new(most_connections: u32) -> Self {
        let size = affordable(most_connections.into());
        Self { seats: Arc::new(Semaphore::new(size)), size }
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
        tls: Option<ServerConfig>,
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
        let tls = tls.map(|mut config| {
            config.alpn_protocols = vec![protocol.alpn().to_vec()];
            Arc::new(config).into()
        });
        Ok(Self { socket, address, protocol, tls, room })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves until `stop`, and then until the requests under way are answered.
    pub async fn serve(self, router: Router, stop: impl Future<Output = ()>) {
        let (connections, mut stop) = (GracefulShutdown::new(), pin!(stop));
        let protocol = self.protocol;
        loop {
            let stream = tokio::select! {
                stream = self.accept() => stream,
                () = &mut stop => break,
            };
            let Ok(seat) = Arc::clone(&self.room.seats).try_acquire_owned() else {
                self.turn_away(stream);
                continue;
            };
            let (router, watcher, tls) = (router.clone(), connections.watcher(), self.tls.clone());
            tokio::spawn(async move {
                match tls {
                    None => protocol.converse(stream, router, watcher).await,
                    // Boxed, or every plain connection would carry room for a TLS one.
                    Some(tls) => {
                        Box::pin(converse_securely(stream, tls, protocol, router, watcher)).await;
                    }
                }
                drop(seat);
            });
        }
        drop(self.socket);
        if timeout(GRACE, connections.shutdown()).await.is_err() {
            tracing::warn!("cut off the connections that were still busy after {GRACE:?}");
        }
    }

    async fn accept(&self) -> TcpStream {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => {
                    _ = stream.set_nodelay(true);
                    // The kernel then drops a client that stops reading its answer.
                    #[cfg(target_os = "linux")]
                    let _ = socket2::SockRef::from(&stream)
                        .set_tcp_user_timeout(Some(Duration::from_secs(60)));
                    return stream;
                }
                Err(error) => {
                    tracing::warn!("could not accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            }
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
    router: Router,
    watcher: Watcher,
) {
    if let Ok(Ok(stream)) = timeout(HEADER_TIME, tls.accept(stream)).await {
        protocol.converse(stream, router, watcher).await;
    }
}

/// Raises the process's limit on open files as far as it may, and returns the connections that fit.
fn affordable(wanted: u64) -> usize {
    let files = rlimit::increase_nofile_limit(wanted + SPARE_FILES).unwrap_or(wanted + SPARE_FILES);
    let most = wanted.min(files.saturating_sub(SPARE_FILES).max(1));
    if most < wanted {
        tracing::warn!("the limit on open files allows {most} connections, not {wanted}");
    }
    most as usize
}
