//! The job cache after very many jobs.

use pinch_master::store::sqlite::Database;
use pinch_master::store::{Backend, Reads, Write};
use pinch_proto::Jid;

use crate::{EPOCH, at, commit, created, finished, report, returned};

const JOBS: u64 = 100_000;
const MOST_BYTES: u64 = 1 << 20;

fn newest(database: &Database) -> Vec<u64> {
    database.jobs_before(Jid(u64::MAX), false).unwrap().iter().map(|job| job.jid.0).collect()
}

#[test]
fn it_stays_within_its_size_and_age_and_keeps_what_is_unfinished() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(&folder.path().join("pinch.db"), EPOCH).unwrap();
    // Job N ends in second N, but for the first, which stays open.
    let run = |jid: u64| match jid {
        0 => at(0, [created(0, &["pi"])]),
        _ => at(
            jid as i64,
            [created(jid, &["pi"]), returned(jid, "pi", report(&[7; 200])), finished(jid)],
        ),
    };
    let prune = |cutoff| {
        let write = || Write::PruneJobs { cutoff, most_bytes: MOST_BYTES, in_use: Vec::new() };
        while commit(&database, [write()]).unwrap().count > 0 {}
    };
    for first in (0..JOBS).step_by(10_000) {
        let writes: Vec<_> = (first..first + 10_000).map(run).collect();
        database.commit(&Vec::from_iter(&writes)).unwrap();
        prune(0);
    }
    assert_eq!(newest(&database)[0], JOBS - 1);
    assert!(database.job(Jid(JOBS - 5000)).unwrap().is_none());

    prune(JOBS as i64 - 2);
    assert_eq!(newest(&database), [JOBS - 1, JOBS - 2, 0]);
    drop(database);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}
