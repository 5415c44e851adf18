//! Stamped entries, and how a folder remembers its edition.

use watchpost::Edition;
use watchpost::acl::{Rules, Token};

use super::*;

/// In the log of term 2.
fn entry(index: u64, edition: Edition, meant_for_term: u64, action: Action) -> Entry {
    let term = log_id::<Types>(meant_for_term, 1, 0).leader_id;
    let payload = EntryPayload::Normal(Proposal::new(edition, term, action));
    Entry { log_id: log_id::<Types>(2, 1, index), payload }
}

fn apply(command: impl Into<Command>) -> Result<Action> {
    let command = serde_json::value::to_raw_value(&command.into())?.into();
    Ok(Action::Apply { caller: Caller::Server, command })
}

fn register(node: &str) -> Result<Action> {
    apply(Registration::new(Node::new(node, "10.0.0.1")))
}

async fn commit(machine: &mut Machine, entries: Vec<Entry>) -> Result<Edition> {
    machine.apply(futures_util::stream::iter(entries.into_iter().map(|it| Ok((it, None))))).await?;
    Ok(*machine.ledger().edition.borrow())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_entry_that_was_meant_for_another_term_is_void() -> Result<()> {
    let folder = tempdir()?;
    let (_log, mut machine, catalog) = open(folder.path())?;
    let late = vec![entry(0, Edition::V2, 1, register("late")?)];
    assert_eq!(commit(&mut machine, late).await?, Edition::V1);
    let timely = vec![entry(1, Edition::V2, 2, register("timely")?)];
    assert_eq!(commit(&mut machine, timely).await?, Edition::V2);
    let unstamped = vec![entry(2, Edition::V1, 1, register("unstamped")?)];
    assert_eq!(commit(&mut machine, unstamped).await?, Edition::V2);
    assert_eq!(node_names(&catalog), ["timely", "unstamped"]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_keeps_the_edition_and_closes_the_folder_to_earlier_releases() -> Result<()> {
    let folder = tempdir()?;
    let (_log, mut machine, _) = open(folder.path())?;
    for (index, edition) in (0..).zip([Edition::V1, Edition::V2]) {
        commit(&mut machine, vec![entry(index, edition, 2, register("a")?)]).await?;
        machine.get_snapshot_builder().await.build_snapshot().await?;
        let files = files_in(folder.path())?;
        assert_eq!(serde_json::from_slice::<Value>(&files[MARKER])?["Version"], edition.number());
        let (_, reopened, _) = open(folder_of(&files)?.path())?;
        assert_eq!(*reopened.ledger().edition.borrow(), edition);
    }
    Ok(())
}

#[test]
fn an_entry_of_an_unknown_edition_is_not_read() {
    let mut json = json!(entry(0, Edition::V2, 2, Action::Nothing));
    assert!(serde_json::from_str::<Entry>(&json.to_string()).is_ok());
    json["payload"]["Normal"]["Action"]["Stamped"]["Edition"] = json!(Edition::LATEST.number() + 1);
    assert!(serde_json::from_str::<Entry>(&json.to_string()).is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_that_is_revoked_during_a_restore_stays_revoked() -> Result<()> {
    use base64::Engine;

    let folder = tempdir()?;
    let (_log, mut machine, catalog) = open(folder.path())?;
    let tokens = ["kept", "revoked"].map(|name| Token::new(name, name, Rules::new()));
    catalog.apply(Command::ReplaceTokens(tokens.into()))?;
    let piece = base64::engine::general_purpose::STANDARD.encode(saved(&catalog)?).into();
    let actions = [
        Action::Upload { upload: 1, piece },
        register("undone")?,
        apply(Command::delete_token("revoked"))?,
        Action::Restore { upload: 1, is_seed: false },
    ];
    commit(
        &mut machine,
        (0..).zip(actions).map(|(at, it)| entry(at, Edition::V2, 2, it)).collect(),
    )
    .await?;
    let names =
        Vec::from_iter(catalog.read().view().tokens().value.iter().map(|it| it.name.clone()));
    assert_eq!((names, node_names(&catalog)), (vec!["kept".to_owned()], vec![]));
    Ok(())
}

/// `make_folder.py` made the folder, and saved the same server's last catalog beside it.
#[tokio::test(flavor = "multi_thread")]
async fn a_folder_of_version_2_gives_every_row() -> Result<()> {
    let files = files_in(&fixtures().join("folder-v2"))?;
    let stored = stored_json(&files)?.concat();
    for kind in ["Stamped", "ApplyText", "CreateToken", "Upload", "Restore"] {
        assert!(stored.contains(kind), "the fixture has no {kind}");
    }
    let copy = folder_of(&files)?;
    let (mut log, mut machine, catalog) = open(copy.path())?;
    replay(&mut log, &mut machine).await?;
    assert!(node_names(&catalog).contains(&"odd".to_owned()));
    assert!(saved(&catalog)? == saved(&Catalog::open(fixtures().join("folder-v2.snap"))?)?);
    Ok(())
}
