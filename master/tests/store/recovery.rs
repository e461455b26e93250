//! What a master that starts makes of the jobs that are open in its store.

use std::rc::Rc;
use std::time::Duration;

use pinch_config::Config;
use pinch_master::jobs::machine::Jobs;
use pinch_master::jobs::recover;
use pinch_master::limits::RESTART_GRACE;
use pinch_master::runtime::{Machine, Runtime};
use pinch_master::store::sqlite::Database;
use pinch_master::store::{Change, ON_MASTER, Reads, State, Write};
use pinch_proto::{InstanceId, Jid, Outcome};
use pinch_value::pack::pack;
use pinch_value::{Map, map};

use crate::{EPOCH, at, commit, id};

const JID: Jid = Jid(1);

fn with_job(request: Map) -> Database {
    let (function, targets) = (request.str("fun").unwrap().into(), vec![id("a"), id("b")]);
    let request = pack(&request.into()).unwrap().into();
    let created = Change::Created { jid: JID, function, rollout: false, request, targets };
    let database = Database::in_memory(EPOCH).unwrap();
    commit(&database, [at(0, [created])]).unwrap();
    database
}

fn recovered(database: &Database) -> Jobs {
    recover(database, &Config::default(), &Runtime::new(Rc::new(Machine), &Rc::default())).unwrap()
}

#[test]
fn it_waits_as_long_as_a_device_had_asked() {
    let (database, absence) =
        (with_job(map! { "fun" => "system.reboot" }), Duration::from_secs(3600));
    let sent = |agent| Change::Sent { jid: JID, agent: id(agent), instance: InstanceId(1) };
    commit(
        &database,
        [at(0, [sent("a"), sent("b")]), Write::Absence { jid: JID, agent: id("a"), time: absence }],
    )
    .unwrap();

    let (mut jobs, now) = (recovered(&database), pinch_link::now());
    jobs.tick(now + RESTART_GRACE);
    let job = jobs.job(JID).unwrap();
    assert_eq!(job.state_of(&id("b")), Some(State::Ended(Outcome::Lost)));
    assert!(matches!(job.state_of(&id("a")), Some(State::Sent(_))));
    jobs.tick(now + absence);
    assert!(jobs.job(JID).is_none());
}

#[test]
fn a_job_that_cannot_go_on_is_ended_and_does_not_stay_open() {
    let unreadable = map! { "fun" => "cmd.run", "batch" => "many" };
    let call = map! { "fun" => "runner.state.orch", ON_MASTER => true };
    for (request, outcome) in [(unreadable, Outcome::Cancelled), (call, Outcome::Interrupted)] {
        let database = with_job(request);
        let changes = recovered(&database).take_batch().unwrap().changes;
        commit(&database, [Write::Jobs { changes, stamp: 0 }]).unwrap();
        let (job, targets) = database.job_with_targets(JID).unwrap().unwrap();
        assert!(
            job.finished.is_some() && targets.iter().all(|it| it.state == State::Ended(outcome))
        );
    }
}
