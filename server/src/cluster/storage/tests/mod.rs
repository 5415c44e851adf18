//! The storage, against openraft's own suite and damaged folders.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::testing::log_id;
use openraft::{EntryPayload, RaftLogReader, RaftSnapshotBuilder, StorageError, StorageHelper};
use redb::{ReadableDatabase, ReadableTable};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use watchpost::{Catalog, Command, Node, Registration};

use super::database::{Change, Database, ENTRIES, STATE};
use super::{Folder, Identity, Log, Machine};
use crate::cluster::types::{Action, Caller, Entry, Proposal, Types, Vote};

mod editions;

const LOG: &str = "log.redb";
const MARKER: &str = "watchpost.json";
const SNAPSHOT: &str = "snapshot-19.snap";
const IDENTITY: Identity = Identity { cluster: 7, member: 1, is_founder: true };

/// A folder's files, by name.
type Files = BTreeMap<String, Vec<u8>>;

fn files_in(path: &Path) -> Result<Files> {
    let read = |entry: fs::DirEntry| {
        Ok((entry.file_name().to_string_lossy().into_owned(), fs::read(entry.path())?))
    };
    fs::read_dir(path)?.flatten().map(read).collect()
}

fn folder_of(files: &Files) -> Result<TempDir> {
    let folder = tempdir()?;
    files.iter().try_for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes))?;
    Ok(folder)
}

fn open(path: &Path) -> Result<(Log, Machine, Catalog)> {
    let catalog = Catalog::new();
    let (log, machine) = super::open(&Arc::new(Folder::open(path, "dc1")?), &catalog)?;
    Ok((log, machine, catalog))
}

fn refusal(path: &Path, datacenter: &str) -> String {
    Folder::open(path, datacenter).map_or_else(|error| format!("{error:#}"), |_| "none".to_owned())
}

/// Applies the committed entries, as Raft does when it starts.
async fn replay(log: &mut Log, machine: &mut Machine) -> Result<()> {
    StorageHelper::new(log, machine).with_id(IDENTITY.member).get_initial_state().await?;
    Ok(())
}

fn saved(catalog: &Catalog) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    catalog.read().write_to(&mut bytes)?;
    Ok(bytes)
}

fn node_names(catalog: &Catalog) -> Vec<String> {
    catalog.read().view().nodes().value.iter().map(|node| node.name.clone()).collect()
}

/// All that a server that starts on these files knows of its past.
async fn history(files: &Files) -> Result<Value> {
    let folder = folder_of(files)?;
    let (mut log, mut machine, catalog) = open(folder.path())?;
    replay(&mut log, &mut machine).await?;
    Ok(json!({
        "vote": log.read_vote().await?,
        "purged": log.get_log_state().await?.last_purged_log_id,
        "entries": log.try_get_log_entries(..).await?,
        "nodes": node_names(&catalog),
        "catalog": saved(&catalog)?,
    }))
}

fn registration(index: u64) -> Result<Entry> {
    let node = Node::new(format!("node-{index:02}"), "10.0.0.1");
    let command = serde_json::value::to_raw_value(&Command::from(Registration::new(node)))?;
    let action = Action::Apply { caller: Caller::Server, command: command.into() };
    let payload = EntryPayload::Normal(Proposal { id: index, action });
    Ok(Entry { log_id: log_id::<Types>(1, 1, index), payload })
}

/// Forty registrations, half of them in a snapshot: as `kill -9` leaves them, and closed cleanly.
async fn written_folders() -> Result<[Files; 2]> {
    let folder = tempdir()?;
    let (mut log, mut machine, _) = open(folder.path())?;
    log.save_vote(&Vote::new_committed(1, 1)).await?;
    for index in 0..40 {
        log.save_committed(Some(log_id::<Types>(1, 1, index))).await?;
        log.blocking_append([registration(index)?]).await?;
        if index == 19 {
            replay(&mut log, &mut machine).await?;
            machine.get_snapshot_builder().await.build_snapshot().await?;
            log.purge(log_id::<Types>(1, 1, 15)).await?;
        }
    }
    let killed = files_in(folder.path())?;
    // The log's own thread closes it with nobody waiting, so a copy is closed here.
    let copy = folder_of(&killed)?;
    drop(redb::Database::open(copy.path().join(LOG))?);
    Ok([killed, files_in(copy.path())?])
}

/// Opens each damaged form of a file. It must be refused by name, or lose nothing.
async fn count_refusals(name: &str, damage: impl Fn(&[u8]) -> Vec<Vec<u8>>) -> Result<usize> {
    let mut refusals = 0;
    for (mut files, state) in written_folders().await?.into_iter().zip(["killed", "closed"]) {
        let whole = history(&files).await?;
        assert_eq!(whole["nodes"].as_array().map(Vec::len), Some(40));
        for (number, damaged) in damage(&files[name]).into_iter().enumerate() {
            files.insert(name.to_owned(), damaged);
            let case = format!("damage {number} to {name}, {state}");
            match history(&files).await {
                Ok(found) => assert!(found == whole, "{case}, changed the history"),
                Err(error) => {
                    let error = format!("{error:#}");
                    let clues = [name, "the snapshot", "version", "datacenter"];
                    assert!(clues.iter().any(|clue| error.contains(clue)), "{case}: {error}");
                    refusals += 1;
                }
            }
        }
    }
    Ok(refusals)
}

/// One bit each. Most of the log is empty space, and its header says which commit is the last.
fn flips(bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(1);
    let used = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at] != 0));
    let flip = |number| {
        let among = if number % 3 == 0 { used.partition_point(|&at| at < 512) } else { used.len() };
        let mut flipped = bytes.to_vec();
        flipped[used[random.usize(..among)]] ^= 1 << random.u8(..8);
        flipped
    };
    (0..60).map(flip).collect()
}

fn cuts(bytes: &[u8]) -> Vec<Vec<u8>> {
    let all = bytes.len();
    [0, 1, all / 16, all / 4, all / 2, all - 2].map(|length| bytes[..length].to_vec()).into()
}

struct EmptyFolders;

impl StoreBuilder<Types, Log, Machine, TempDir> for EmptyFolders {
    async fn build(&self) -> Result<(TempDir, Log, Machine), StorageError<Types>> {
        let folder = tempdir().expect("a temporary folder");
        let (log, machine, _) = open(folder.path()).expect("an empty folder opens");
        Ok((folder, log, machine))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn openrafts_suite_passes() {
    Suite::test_all(EmptyFolders).await.unwrap();
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn the_folder_and_its_files_are_private() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempdir().unwrap();
    fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
    let (_log, mut machine, _) = open(folder.path()).unwrap();
    machine.get_snapshot_builder().await.build_snapshot().await.unwrap();
    let mode = |name| fs::metadata(folder.path().join(name)).unwrap().permissions().mode() & 0o777;
    let modes = [".", "lock", LOG, MARKER, "snapshot-0.snap"].map(mode);
    assert_eq!(modes, [0o700, 0o600, 0o600, 0o600, 0o600]);
}

#[test]
fn one_server_at_a_time_has_the_folder_and_its_identity() {
    let folder = tempdir().unwrap();
    let first = Folder::open(folder.path(), "dc1").unwrap();
    first.set_identity(IDENTITY).unwrap();
    assert_eq!(refusal(folder.path(), "dc1"), "another server is using it");
    drop(first);
    assert_eq!(Folder::open(folder.path(), "dc1").unwrap().identity(), Some(IDENTITY));
}

#[test]
fn a_foreign_folder_is_refused_and_left_alone() {
    let files = Files::from([("notes.txt".to_owned(), b"mine".to_vec())]);
    let folder = folder_of(&files).unwrap();
    assert!(refusal(folder.path(), "dc1").contains("\"notes.txt\", and is not a data folder"));
    assert_eq!(files_in(folder.path()).unwrap(), files);
}

#[test]
fn another_datacenter_and_a_newer_version_are_refused() {
    let folder = tempdir().unwrap();
    Folder::open(folder.path(), "east").unwrap();
    assert_eq!(refusal(folder.path(), "EAST"), "none");
    assert_eq!(refusal(folder.path(), "west"), r#"it belongs to datacenter "east", not "west""#);
    fs::write(folder.path().join(MARKER), r#"{"Version": 3}"#).unwrap();
    let expected = "its format is version 3, and this release reads up to 2";
    assert_eq!(refusal(folder.path(), "east"), expected);
}

#[test]
fn a_marker_with_one_digit_changed_is_refused() {
    let folder = tempdir().unwrap();
    let identity = super::Identity { cluster: 1, member: 777_777_777_777, is_founder: true };
    Folder::open(folder.path(), "dc1").unwrap().set_identity(identity).unwrap();
    let marker = folder.path().join(MARKER);
    let text = fs::read_to_string(&marker).unwrap();
    fs::write(marker, text.replace("777777777777", "777777777776")).unwrap();
    assert_eq!(refusal(folder.path(), "dc1"), "watchpost.json is damaged");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_file_is_named() {
    for files in written_folders().await.unwrap() {
        for name in [LOG, MARKER, SNAPSHOT] {
            let mut files = files.clone();
            files.remove(name).unwrap();
            let error = format!("{:#}", history(&files).await.unwrap_err());
            assert!(error.contains(name), "{name}: {error}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_is_cut_short_is_refused() {
    for name in [LOG, MARKER, SNAPSHOT] {
        assert_eq!(count_refusals(name, cuts).await.unwrap(), 12, "{name}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flipped_bit_never_changes_the_history() {
    assert_eq!(count_refusals(SNAPSHOT, flips).await.unwrap(), 120);
    assert!(count_refusals(MARKER, flips).await.unwrap() > 60);
    assert!(count_refusals(LOG, flips).await.unwrap() > 10);
}

/// Recovery could take it for a commit that was never finished, and go back to the one before.
#[tokio::test(flavor = "multi_thread")]
async fn damage_to_the_last_commit_does_not_drop_it() {
    let last_entry = |bytes: &[u8]| {
        let mut damaged = bytes.to_vec();
        for (at, _) in bytes.windows(7).enumerate().filter(|(_, text)| text == b"node-39") {
            damaged[at] = b'm';
        }
        vec![damaged]
    };
    assert_eq!(count_refusals(LOG, last_entry).await.unwrap(), 2);
}

/// The byte after the magic number picks one of the two latest commits.
#[tokio::test(flavor = "multi_thread")]
async fn damage_to_the_choice_of_commit_loses_nothing() {
    let choice_of_commit = |bytes: &[u8]| {
        let flip = |bit: u8| [&bytes[..9], &[bytes[9] ^ (1 << bit)], &bytes[10..]].concat();
        (0..8).map(flip).collect()
    };
    count_refusals(LOG, choice_of_commit).await.unwrap();
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data")
}

/// Every value in a folder's log, as it is stored.
fn stored_json(files: &Files) -> Result<Vec<String>> {
    let copy = folder_of(files)?;
    let database = redb::Database::open(copy.path().join(LOG))?;
    let (transaction, mut values) = (database.begin_read()?, Vec::new());
    for row in transaction.open_table(STATE)?.iter()? {
        values.push(String::from_utf8(row?.1.value().to_vec())?);
    }
    for row in transaction.open_table(ENTRIES)?.iter()? {
        values.push(String::from_utf8(row?.1.value().to_vec())?);
    }
    Ok(values)
}

/// The values are openraft's types. A release that renamed an optional field would still read them,
/// and lose that field.
#[tokio::test]
async fn a_log_of_each_version_is_written_back_as_it_was() {
    assert_written_back("folder-v1").await;
    assert_written_back("folder-v2").await;
}

async fn assert_written_back(fixture: &str) {
    let files = files_in(&fixtures().join(fixture)).unwrap();
    let copy = folder_of(&files).unwrap();
    let (_, stored) = Database::open(&copy.path().join(LOG)).unwrap();

    let folder = tempdir().unwrap();
    Database::create(&folder.path().join(LOG)).unwrap();
    let (database, _) = Database::open(&folder.path().join(LOG)).unwrap();
    for change in [
        Change::Vote(stored.vote.unwrap()),
        Change::Committed(stored.committed),
        Change::Purge(stored.purged.unwrap()),
        Change::Snapshot(stored.snapshot.unwrap()),
        Change::Append(stored.entries.into_values().collect()),
    ] {
        database.save(change).await.unwrap();
    }
    let written = stored_json(&files_in(folder.path()).unwrap()).unwrap();
    assert_eq!(written, stored_json(&files).unwrap());
}

/// `make_folder.py` made the folder, and saved the same server's last catalog beside it.
#[tokio::test(flavor = "multi_thread")]
async fn a_folder_of_version_1_gives_every_row() {
    let data = fixtures();
    let copy = folder_of(&files_in(&data.join("folder-v1")).unwrap()).unwrap();
    let (mut log, mut machine, catalog) = open(copy.path()).unwrap();
    assert!(node_names(&catalog).contains(&"early-0".to_owned()));
    assert!(!node_names(&catalog).contains(&"late".to_owned()));

    let (covered, _) = machine.applied_state().await.unwrap();
    let later = log.try_get_log_entries(covered.unwrap().index + 1..).await.unwrap();
    let kinds = BTreeSet::from_iter(later.iter().map(|entry| match &entry.payload {
        EntryPayload::Blank => "Blank",
        EntryPayload::Membership(_) => "Membership",
        EntryPayload::Normal(proposal) => match &proposal.action {
            Action::Upload { .. } => "Upload",
            Action::Restore { .. } => "Restore",
            Action::Apply { command, .. } => command.get().split('"').nth(1).unwrap(),
            _ => "of a later edition",
        },
    }));
    let expected = "Blank DeleteConfig Deregister Intention Membership Peering Register \
                    ReplaceTokens Restore SetConfig SetSystemMetadata Txn Upload";
    assert_eq!(Vec::from_iter(kinds).join(" "), expected);

    replay(&mut log, &mut machine).await.unwrap();
    assert!(node_names(&catalog).contains(&"late".to_owned()));
    let last = Catalog::open(data.join("folder-v1.snap")).unwrap();
    assert!(saved(&catalog).unwrap() == saved(&last).unwrap());
}
