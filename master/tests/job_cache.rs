//! The job cache after very many jobs.

use pinch_master::jobs::{Body, Change, Report};
use pinch_master::store::Database;
use pinch_proto::{AgentId, Epoch, Jid, Outcome, Status};

const JOBS: u64 = 100_000;
const MOST_BYTES: u64 = 1 << 20;

fn newest(database: &Database) -> Vec<u64> {
    database.jobs_before(Jid(u64::MAX), false).unwrap().iter().map(|job| job.jid.0).collect()
}

#[test]
fn it_stays_within_its_size_and_age_and_keeps_what_is_unfinished() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pinch.db");
    let (database, agent) =
        (Database::open(&path, Epoch(1)).unwrap(), "pi".parse::<AgentId>().unwrap());
    let report = Report { status: Status::returned(0), body: Body::Inline([7; 200].into()) };
    // Job N ends in second N, but for the first, which stays open.
    let run = |number: u64| {
        let (jid, targets) = (Jid(number), vec![agent.clone()]);
        let changes = [
            Change::Created {
                jid,
                function: "cmd.run".into(),
                rollout: false,
                request: [].into(),
                targets,
            },
            Change::Ended {
                jid,
                agent: agent.clone(),
                outcome: Outcome::Succeeded,
                report: Some(report.clone()),
            },
            Change::Finished { jid },
        ];
        let made = if number == 0 { &changes[..1] } else { &changes };
        made.iter().try_for_each(|change| database.apply(change, number as i64))
    };
    let prune = |cutoff| {
        while database.transaction(|it| it.prune(cutoff, MOST_BYTES, &[])).unwrap().is_some() {}
    };
    for first in (0..JOBS).step_by(10_000) {
        database.transaction(|_| (first..first + 10_000).try_for_each(run)).unwrap();
        prune(0);
    }
    assert_eq!(newest(&database)[0], JOBS - 1);
    assert!(database.job(Jid(JOBS - 5000)).unwrap().is_none());

    prune(JOBS as i64 - 2);
    assert_eq!(newest(&database), [JOBS - 1, JOBS - 2, 0]);
    drop(database);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}
