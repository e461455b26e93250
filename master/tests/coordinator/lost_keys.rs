//! A master may stop between storing a key's removal and storing the end of that device's jobs.

use pinch_client::request::{JobRequest, Options, Target};
use pinch_master::store::{Backend, KeyState, State, Write};
use pinch_value::map;

use super::{Running, database, id};

#[test]
fn the_next_master_ends_the_jobs_of_a_removed_key_and_no_others() {
    let database = database(2);
    let options = Options::take(&mut map! { "queue" => "1d" }).unwrap();
    let job = JobRequest::new(Target::list(["pi-0", "pi-1"]), "cmd.run", Vec::new());
    let first = Running::on(&database);
    let jid = first.submit(JobRequest { options, ..job });
    first.commit();
    drop(first);
    let have_ended = || {
        let (_, targets) = database.reads().job_with_targets(jid).unwrap().unwrap();
        targets.iter().map(|it| matches!(it.state, State::Ended(_))).collect::<Vec<_>>()
    };
    database.commit(&[&Write::DeleteKey { id: id(0), state: KeyState::Accepted }]).unwrap();
    assert_eq!(have_ended(), [false, false]);

    Running::on(&database).commit();
    assert_eq!(have_ended(), [true, false]);
}
