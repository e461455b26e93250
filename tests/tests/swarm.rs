//! A thousand agents on one master, each with a real socket and handshake.

use pinch_tests::{Fleet, json, swarm, wait_until};

const AGENTS: u32 = 1000;

#[test]
fn a_swarm_comes_back_after_a_master_kill_and_a_rollout_accounts_for_each_of_it() {
    let mut fleet = Fleet::plan().master(json!({"log_level": "warning"})).start();
    let port = fleet.port;
    std::thread::spawn(move || swarm::run(port, 0..AGENTS, false));
    let all_up =
        |fleet: &Fleet| fleet.runner(&["manage.up"]).as_array().unwrap().len() == AGENTS as usize;
    wait_until("the swarm", || all_up(&fleet));

    fleet.master().kill_tree();
    fleet.configure_master(
        json!({"log_level": "warning", "auto_accept": false, "gather_job_timeout": 10}),
    );
    fleet.start_master();
    wait_until("the swarm to come back", || all_up(&fleet));

    let outcomes = fleet.wait_outcomes(&fleet.submit(&["-t", "1", "-b", "20%", "*", "swarm.roll"]));
    let ids = |doomed| {
        (0..AGENTS).filter(|n| swarm::is_doomed(*n) == doomed).map(swarm::id).collect::<Vec<_>>()
    };
    assert!(outcomes == json!({"succeeded": ids(false), "lost": ids(true)}), "an outcome is wrong");
}
