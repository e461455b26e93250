//! The store's file: copies of it, and damage to it.

use std::fs;
use std::path::Path;

use pinch_master::store::KeyState::{Accepted, Rejected};
use pinch_master::store::sqlite::{DATABASE_NAME, Database};
use pinch_master::store::{Change, Phase, Reads, Result, Tags, Write};
use pinch_proto::Jid;

use crate::contract::{events, put_key};
use crate::{EPOCH, at, commit, created, id, report, returned};

const RETURN: &[u8] = b"the return of the job";
const MINED: &[u8] = b"what is in the mine";

fn fill(path: &Path) -> Database {
    let database = Database::open(path, EPOCH).unwrap();
    let mine =
        Write::PutMine { agent: id("pi"), values: vec![("f".into(), MINED.into())], clear: false };
    let job = at(1, [created(1, &["pi", "zero"]), returned(1, "pi", report(RETURN))]);
    commit(&database, [put_key("pi", Accepted, 0xa5), mine, job, events(None, 7, 0..1)]).unwrap();
    database
}

#[test]
fn a_backup_opens_with_its_jobs_paused_once_and_the_live_store_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let [live, backup] = [DATABASE_NAME, "backup"].map(|name| folder.path().join(name));
    let phase = |path| Database::open(path, EPOCH).unwrap().job(Jid(1)).unwrap().unwrap().phase;
    let database = fill(&live);
    Database::reader(&live).unwrap().copy_to(&backup).unwrap();
    drop(database);
    assert_eq!((phase(&live), phase(&backup)), (Phase::Running, Phase::Paused));
    let resume = Change::Phase { jid: Jid(1), phase: Phase::Running };
    commit(&Database::open(&backup, EPOCH).unwrap(), [at(2, [resume])]).unwrap();
    assert_eq!(phase(&backup), Phase::Running);
}

/// Whatever it gives of what was stored is right, or is marked as lost.
fn gives_no_wrong_byte(database: &Database) -> Result<()> {
    for (agent, record) in database.agents()? {
        assert!(record.state == Rejected || (agent, record.key.0) == (id("pi"), [0xa5; 32]));
    }
    let request = database.job(Jid(1))?.map(|job| job.packed_request).unwrap_or_default();
    assert!(request.is_empty() || request == 1_u64.to_le_bytes());
    assert!(database.body(Jid(1), id("pi"))?.is_none_or(|body| body == report(RETURN).body));
    assert!(
        database
            .mine(vec![id("pi")], "f".into(), 99)?
            .iter()
            .flatten()
            .all(|(_, value)| value == MINED)
    );
    let page = database.events_after(2, 9, Tags::glob("*"))?;
    assert!(
        page.events
            .iter()
            .all(|event| event.row.tag == "e/7/0" || event.row.tag.starts_with("salt/job/"))
    );
    Ok(())
}

#[test]
fn a_damaged_file_is_refused_with_the_way_out_or_gives_no_wrong_byte() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(DATABASE_NAME);
    drop(fill(&path));
    let (sound, mut random) = (fs::read(&path).unwrap(), fastrand::Rng::with_seed(1));
    let flipped = |at: usize| [&sound[..at], &[sound[at] ^ 0x10], &sound[at + 1..]].concat();
    let find = |part: &[u8]| sound.windows(part.len()).position(|it| it == part).unwrap();
    let aimed = [RETURN, MINED, &[0xa5; 32], b"e/7/0", b"cmd.run"]
        .map(|part| flipped(find(part) + part.len() - 1));
    let used: Vec<_> = (0..sound.len()).filter(|at| sound[*at] != 0).collect();
    let anywhere: Vec<_> = (0..150).map(|_| flipped(used[random.usize(..used.len())])).collect();
    let cut = [0, 50, 4096, sound.len() - 4096].map(|length| sound[..length].to_vec());
    let mut refusals = 0;
    for damaged in aimed.into_iter().chain(anywhere).chain(cut) {
        fs::write(&path, &damaged).unwrap();
        match Database::open(&path, EPOCH) {
            Ok(database) => drop(gives_no_wrong_byte(&database)),
            Err(reason) => {
                assert!(reason.contains(DATABASE_NAME), "{reason}");
                assert!(fs::read(&path).unwrap() == damaged, "it was changed, after: {reason}");
                refusals += usize::from(reason.contains("Restore a backup"));
            }
        }
    }
    assert!(refusals >= 4, "{refusals}");
}

#[test]
fn deleting_a_key_reads_no_table_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(DATABASE_NAME);
    drop(fill(&path));
    let database = rusqlite::Connection::open(path).unwrap();
    database.pragma_update(None, "foreign_keys", true).unwrap();
    let mut plan =
        database.prepare("EXPLAIN QUERY PLAN DELETE FROM agents WHERE id = 'pi'").unwrap();
    let steps = plan.query_map([], |row| row.get::<_, String>(3)).unwrap();
    let steps = Vec::from_iter(steps.map(|step| step.unwrap()));
    assert!(steps.len() > 5 && steps.iter().all(|step| step.starts_with("SEARCH")), "{steps:#?}");
}
