//! A change of members whose leader was lost halfway.

use std::collections::BTreeMap;

use anyhow::Result;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use serde_json::{Value, json};

use super::group::Group;
use super::member::Member;
use super::until;

const ENTRIES: TableDefinition<u64, &[u8]> = TableDefinition::new("entries");
const LOST: u64 = 1;

type Log = BTreeMap<u64, Value>;

fn read_log(member: &Member) -> Result<Log> {
    let database = Database::open(member.folder().join("log.redb"))?;
    let entries = database.begin_read()?.open_table(ENTRIES)?;
    let rows = entries.iter()?.map(|row| {
        let (index, entry) = row?;
        Ok((index.value(), serde_json::from_slice(entry.value())?))
    });
    rows.collect()
}

fn write_log(member: &Member, log: &Log) -> Result<()> {
    let database = Database::open(member.folder().join("log.redb"))?;
    let transaction = database.begin_write()?;
    transaction.delete_table(ENTRIES)?;
    for (index, entry) in log {
        transaction.open_table(ENTRIES)?.insert(index, entry.to_string().as_bytes())?;
    }
    Ok(transaction.commit()?)
}

#[test]
fn a_leader_finishes_a_replacement_that_it_finds_half_made() -> Result<()> {
    let mut group = Group::started(&[]);
    let seats = group.seats(0);
    let id_of = |n: usize| {
        let seat = seats.iter().find(|it| it["Address"] == group[n].grpc).unwrap();
        seat["ID"].as_str().unwrap().parse::<u64>().unwrap()
    };
    let ids = [0, 1, 2].map(id_of);
    group.iter_mut().for_each(Member::kill);

    // The third is taking the place of its lost self, and all have logged the first step.
    let logs = group.iter().map(read_log).collect::<Result<Vec<_>>>()?;
    let age = |log: &&Log| {
        let (index, entry) = log.last_key_value().unwrap();
        let leader = &entry["log_id"]["leader_id"];
        (leader["term"].as_u64(), leader["node_id"].as_u64(), *index)
    };
    let mut log = logs.iter().max_by_key(age).unwrap().clone();
    let (last, mut entry) = log.last_key_value().map(|(at, it)| (*at, it.clone())).unwrap();
    entry["log_id"]["index"] = json!(last + 1);
    // The latest, since a member that started late was added under an ID that the first lacks.
    let membership = log.values().rfind(|it| it["payload"].get("Membership").is_some());
    entry["payload"] = membership.unwrap()["payload"].clone();
    let members = &mut entry["payload"]["Membership"];
    members["configs"] = json!([[LOST, ids[0], ids[1]], ids]);
    members["nodes"][LOST.to_string()] = json!({"addr": group[2].grpc});
    log.insert(last + 1, entry);
    group.iter().try_for_each(|member| write_log(member, &log))?;

    group.iter_mut().for_each(Member::start);
    until("the lost one is no member", || group.seats(1).len() == 3);
    until("its leader says so", || group.iter().any(|it| it.log().contains("half made")));

    group[0].kill();
    group[2].client.register("web", 80);
    Ok(())
}
