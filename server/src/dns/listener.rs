//! DNS over UDP and TCP, on one port.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, unconstrained};
use tokio::time::{sleep, timeout};

use super::directory::Directory;
use super::wire::{Transport, answer};
use crate::host::Local;
use crate::net::{Room, accept};

/// For a request to arrive over TCP, and for its answer to be read.
const TCP_TIME: Duration = Duration::from_secs(10);
const MOST_REQUEST_BYTES: usize = 4096;
/// Lookups over UDP that are waiting for another server. A resolver repeats one that is dropped.
const MOST_WAITING: usize = 1024;
const TIDY_EVERY: Duration = Duration::from_secs(30);
/// A port that is free for TCP may be taken for UDP.
const TRIES_FOR_A_FREE_PORT: usize = 10;

pub struct DnsListener {
    udp: Arc<UdpSocket>,
    tcp: TcpListener,
    pub address: SocketAddr,
    room: Room,
}

impl DnsListener {
    pub async fn bind(wanted: SocketAddr, room: Room) -> Result<Self> {
        let mut tries = if wanted.port() == 0 { TRIES_FOR_A_FREE_PORT } else { 1 };
        let failed = || format!("could not listen for DNS on {wanted}");
        loop {
            let tcp = TcpListener::bind(wanted).await.with_context(failed)?;
            let address = tcp.local_addr()?;
            tries -= 1;
            match UdpSocket::bind(address).await {
                Err(_) if tries > 0 => {}
                udp => {
                    return Ok(Self {
                        udp: Arc::new(udp.with_context(failed)?),
                        tcp,
                        address,
                        room,
                    });
                }
            }
        }
    }

    /// Dropping the future stops it.
    pub async fn serve(self, local: Local) -> Infallible {
        let (directory, waiting) =
            (Arc::new(Directory::new(local)), Arc::new(Semaphore::new(MOST_WAITING)));
        let mut tasks = JoinSet::new();
        for _ in 0..Handle::current().metrics().num_workers() {
            tasks.spawn(serve_udp(
                Arc::clone(&self.udp),
                Arc::clone(&directory),
                Arc::clone(&waiting),
            ));
        }
        let untidy = Arc::clone(&directory);
        tasks.spawn(async move {
            loop {
                sleep(TIDY_EVERY).await;
                untidy.tidy();
            }
        });
        loop {
            let (stream, directory) = (accept(&self.tcp).await, Arc::clone(&directory));
            if let Some(seat) = self.room.seat() {
                tokio::spawn(async move {
                    converse(stream, &directory).await;
                    drop(seat);
                });
            }
        }
    }
}

async fn serve_udp(socket: Arc<UdpSocket>, directory: Arc<Directory>, waiting: Arc<Semaphore>) {
    let mut buffer = vec![0; MOST_REQUEST_BYTES];
    loop {
        // An error here is that of some earlier datagram.
        let Ok((length, caller)) = socket.recv_from(&mut buffer).await else { continue };
        let (request, socket, directory) =
            (buffer[..length].to_vec(), Arc::clone(&socket), Arc::clone(&directory));
        let answering = async move {
            if let Some(bytes) = answer(&directory, &request, Transport::Udp).await {
                _ = socket.send_to(&bytes, caller).await;
            }
        };
        // Most are answered at once, which a task of their own would only delay.
        let mut answering = Box::pin(AssertUnwindSafe(unconstrained(answering)).catch_unwind());
        if (&mut answering).now_or_never().is_none()
            && let Ok(permit) = Arc::clone(&waiting).try_acquire_owned()
        {
            tokio::spawn(async move {
                _ = answering.await;
                drop(permit);
            });
        }
    }
}

async fn converse(mut stream: TcpStream, directory: &Directory) -> Option<Infallible> {
    stream.set_nodelay(true).ok()?;
    loop {
        let reading = async {
            let length = usize::from(stream.read_u16().await.ok()?);
            let mut request = vec![0; Some(length).filter(|it| *it <= MOST_REQUEST_BYTES)?];
            stream.read_exact(&mut request).await.ok().map(|_| request)
        };
        let request = timeout(TCP_TIME, reading).await.ok()??;
        let bytes = answer(directory, &request, Transport::Tcp).await?;
        let framed = [&u16::try_from(bytes.len()).ok()?.to_be_bytes()[..], &bytes].concat();
        timeout(TCP_TIME, stream.write_all(&framed)).await.ok()?.ok()?;
    }
}
