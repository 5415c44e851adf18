//! A snapshot on its way through the log. It is loaded as it comes, so that the entry which restores
//! it holds up the writes behind it only for the swap.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use watchpost::Catalog;

/// The log waits once the loader is this many pieces behind, so it never has long to wait.
const MOST_PIECES_AHEAD: usize = 4;

/// Dropping it ends its thread.
pub struct Upload {
    /// `None` once the end has come.
    pieces: Option<SyncSender<Vec<u8>>>,
    loader: JoinHandle<Option<Catalog>>,
    /// The place in the log.
    pub last_piece: u64,
}

struct Pieces {
    current: Cursor<Vec<u8>>,
    next: Receiver<Vec<u8>>,
}

impl Upload {
    /// `loading` is dropped once the loader has finished, or failed.
    pub fn start(loading: impl Send + 'static) -> io::Result<Self> {
        let (pieces, next) = sync_channel(MOST_PIECES_AHEAD);
        let loader = thread::Builder::new().name("watchpost-restore".into()).spawn(move || {
            let _loading = loading;
            Catalog::read_from(Pieces { current: Cursor::default(), next }).ok()
        })?;
        Ok(Self { pieces: Some(pieces), loader, last_piece: 0 })
    }

    /// An empty piece is the end. A release that sends none ends with the restore.
    pub fn add(&mut self, piece: Vec<u8>) {
        self.pieces.take_if(|_| piece.is_empty());
        if let Some(pieces) = &self.pieces {
            // A loader that has failed takes no more, and says so at the end.
            _ = pieces.send(piece);
        }
    }

    /// `None` unless the pieces were one whole snapshot.
    pub fn finish(self) -> io::Result<Option<Catalog>> {
        drop(self.pieces);
        self.loader.join().map_err(|_| io::Error::other("loading a snapshot panicked"))
    }
}

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = Cursor::new(self.next.recv().unwrap_or_default());
        }
        self.current.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{RecvError, channel};

    use watchpost::{Node, Registration};

    use super::*;

    /// Many more pieces than the loader may be behind.
    fn pieces() -> Vec<Vec<u8>> {
        let (catalog, mut bytes) = (Catalog::new(), Vec::new());
        catalog.apply(Registration::new(Node::new("ash", "10.0.0.1"))).unwrap();
        catalog.read().write_to(&mut bytes).unwrap();
        bytes.chunks(8).map(<[u8]>::to_vec).collect()
    }

    fn upload(pieces: impl IntoIterator<Item = Vec<u8>>) -> (Upload, Receiver<()>) {
        let (loading, loaded) = channel();
        let mut upload = Upload::start(loading).unwrap();
        pieces.into_iter().for_each(|piece| upload.add(piece));
        (upload, loaded)
    }

    fn nodes(upload: Upload) -> Option<usize> {
        upload.finish().unwrap().map(|it| it.read().view().nodes().value.len())
    }

    #[test]
    fn an_empty_piece_finishes_the_load_and_so_does_the_restore() {
        let (marked, loaded) = upload(pieces().into_iter().chain([Vec::new()]));
        assert_eq!(loaded.recv(), Err(RecvError));
        assert_eq!([nodes(marked), nodes(upload(pieces()).0)], [Some(1); 2]);
    }

    #[test]
    fn an_upload_that_lost_a_piece_takes_the_rest_and_gives_nothing() {
        for lost in [0, 3, pieces().len() - 1] {
            let mut pieces = pieces();
            pieces.remove(lost);
            assert_eq!(nodes(upload(pieces).0), None);
        }
    }

    #[test]
    fn dropping_an_unfinished_upload_ends_its_thread() {
        let (_, loaded) = upload(pieces().into_iter().take(3));
        assert_eq!(loaded.recv(), Err(RecvError));
    }
}
