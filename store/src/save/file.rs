//! Replacing a file atomically.

use std::fs::File;
use std::io;
use std::path::Path;

/// Makes what `write` writes the contents of `path`, which only its owner may then read. A failure
/// before the rename leaves the old file, and no other.
pub fn replace_file<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut File) -> Result<(), E>,
) -> Result<(), E> {
    // A rename would replace a symbolic link, and leave its target stale. A new file has no target.
    let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    // Only Unix can sync a folder. It is opened first, while a failure still changes nothing.
    let to_sync = cfg!(unix).then(|| File::open(folder)).transpose()?;
    // `tempfile` creates with mode 0600, and removes the file unless it is persisted.
    let mut draft = tempfile::Builder::new().prefix(".snapshot-").tempfile_in(folder)?;
    write(draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map_err(io::Error::from)?;
    Ok(to_sync.map_or(Ok(()), |folder| folder.sync_all())?)
}
