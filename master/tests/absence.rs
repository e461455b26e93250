//! A device that reboots while the master restarts.

use std::time::Duration;

use pinch_config::Config;
use pinch_master::dispatch::recover;
use pinch_master::jobs::{Change, State};
use pinch_master::limits::RESTART_GRACE;
use pinch_master::store::Database;
use pinch_proto::{AgentId, Epoch, InstanceId, Jid, Outcome};
use pinch_value::map;
use pinch_value::pack::pack;

#[test]
fn a_restarted_master_waits_as_long_as_a_device_had_asked() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(&folder.path().join("pinch.db"), Epoch(1)).unwrap();
    let [rebooting, silent] = ["a", "b"].map(|id| id.parse::<AgentId>().unwrap());
    let (jid, function, absence) = (Jid(1), "system.reboot", Duration::from_secs(3600));
    let request = pack(&map! { "fun" => function }.into()).unwrap().into();
    let targets = vec![rebooting.clone(), silent.clone()];
    let sent =
        |agent: &AgentId| Change::Sent { jid, agent: agent.clone(), instance: InstanceId(1) };
    let created =
        Change::Created { jid, function: function.into(), rollout: false, request, targets };
    for change in [created, sent(&rebooting), sent(&silent)] {
        database.apply(&change, 0).unwrap();
    }
    database.put_absence(jid, &rebooting, absence).unwrap();

    let mut jobs = recover(&database, &Config::default()).unwrap();
    let now = pinch_link::now();
    jobs.tick(now + RESTART_GRACE);
    let job = jobs.job(jid).unwrap();
    assert_eq!(job.state_of(&silent), Some(State::Ended(Outcome::Lost)));
    assert!(matches!(job.state_of(&rebooting), Some(State::Sent(_))));
    jobs.tick(now + absence);
    assert!(jobs.job(jid).is_none());
}
