//! What any backend must do for logins, the audit log and purging.

use pinch_master::store::{AuditQuery, AuditRow, Backend, LoginRow, STARTED, Tags, Write};
use pinch_proto::Jid;
use pinch_roots::Digest;

use crate::{at, commit, created, finished, id, report, returned};

pub fn audit(stamp: u64, jid: Option<u64>, outcome: &str) -> Write {
    let (args, ids, outcome) = ("[1]".into(), "a,pi".into(), outcome.into());
    Write::Audit(
        AuditRow {
            stamp: stamp as i64,
            jid: jid.map(Jid),
            args,
            ids,
            outcome,
            ..AuditRow::default()
        }
        .into(),
    )
}

pub fn rows(backend: &dyn Backend) -> Vec<(u64, AuditRow)> {
    backend.reads().audit(AuditQuery { stamps: 0..i64::MAX, ..AuditQuery::default() }).unwrap().rows
}

pub fn logins_are_kept_until_they_are_deleted(backend: &dyn Backend) {
    let (hash, groups) = (Digest::of(b"a"), vec!["ops".into(), "a,b é".into()]);
    let row =
        LoginRow { hash, backend: "file".into(), name: "ann".into(), groups, start: 1, expires: 2 };
    commit(backend, [Write::PutLogin(row.clone()), Write::PutLogin(row.clone())]).unwrap();
    assert_eq!(backend.reads().logins().unwrap(), [row]);
    commit(backend, [Write::DeleteLogin(hash)]).unwrap();
    assert_eq!(backend.reads().logins().unwrap(), []);
}

pub fn an_audit_row_gets_one_outcome_and_outlives_its_job(backend: &dyn Backend) {
    let told = || {
        Vec::from_iter(
            rows(backend).into_iter().map(|(at, row)| format!("{at} {} {}", row.outcome, row.args)),
        )
    };
    commit(
        backend,
        [audit(10, Some(1), STARTED), at(1, [created(1, &["pi"])]), audit(20, None, STARTED)],
    )
    .unwrap();
    assert_eq!(
        commit(backend, [Write::PurgeJob { jid: Jid(1), standings: Vec::new() }]).unwrap().count,
        0
    );
    let end = at(1, [returned(1, "pi", report(b"x")), finished(1)]);
    commit(
        backend,
        [end, audit(20, None, "failed"), audit(20, None, "succeeded"), audit(30, None, "refused")],
    )
    .unwrap();
    assert_eq!(told(), ["1 succeeded [1]", "2 failed [1]", "3 refused [1]"]);

    assert!(
        commit(backend, [Write::PurgeJob { jid: Jid(1), standings: Vec::new() }]).unwrap().count
            > 0
    );
    assert_eq!(
        (backend.reads().job(Jid(1)), backend.reads().body(Jid(1), id("pi"))),
        (Ok(None), Ok(None))
    );
    assert_eq!(backend.reads().events_after(0, 9, Tags::glob("*")).unwrap().missed, 0);
    assert_eq!(told()[0], "1 succeeded ");

    commit(backend, [Write::PruneAudit { cutoff: 15, most_bytes: u64::MAX }]).unwrap();
    assert_eq!(told().len(), 2);
    commit(backend, [Write::PruneAudit { cutoff: 0, most_bytes: 0 }, audit(40, None, "refused")])
        .unwrap();
    assert_eq!(told(), ["3 refused [1]", "4 refused [1]"]);
    assert_eq!(backend.reads().last_audit_stamp(), Ok(40));
}
