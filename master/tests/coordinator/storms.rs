//! A fleet that returns all at once is let in by turns, so that no command waits behind all of it.

use std::cell::Cell;
use std::net::Ipv4Addr;
use std::rc::Rc;

use pinch_client::request::{JobRequest, Target};
use pinch_master::limits::ADMISSIONS;
use pinch_master::messages::{
    Caller, ConnectionId, FromAgent, ToConnection, ToCoordinator, ToGateway,
};
use pinch_proto::fleet::ToAgent;
use pinch_proto::{Capabilities, InstanceId};

use super::{KEY, Running, database, id};

const AGENTS: usize = 5 * ADMISSIONS;

fn caller(number: usize) -> Box<Caller> {
    Box::new(Caller {
        id: id(number),
        key: KEY,
        address: Ipv4Addr::LOCALHOST.into(),
        instance: Some(InstanceId(1)),
        capabilities: Capabilities::NONE,
        token: None,
        version: String::new(),
        clock_skew: 0,
        grains_checksum: 0,
    })
}

#[test]
fn a_job_that_comes_in_a_storm_waits_for_one_commit_of_one_turn() {
    let database = database(AGENTS);
    let running = Running::on(&database);
    let master = &running.master;
    let (welcomed, started) = (Rc::new(Cell::new(0)), Rc::new(Cell::new(0)));
    let counts = (welcomed.clone(), started.clone());
    let gateway = master.agents.add_gateway(Rc::new(move |message| match message {
        ToGateway::To(_, ToConnection::Welcome(_)) => counts.0.update(|it| it + 1),
        ToGateway::To(_, ToConnection::Send { message: ToAgent::Start(_), .. }) => {
            counts.1.update(|it| it + 1)
        }
        _ => {}
    }));
    let connection = |number: usize| ConnectionId { gateway, serial: number as u64 };

    for number in 0..AGENTS {
        master.agents.receive(ToCoordinator::Connected(connection(number), caller(number)));
    }
    running.settle();
    assert_eq!(welcomed.get(), ADMISSIONS);

    let grains = FromAgent::Grains(Err("it has none".into()));
    master.agents.receive(ToCoordinator::From(connection(0), grains));
    running.submit(JobRequest::new(Target::list(["pi-0"]), "cmd.run", Vec::new()));
    for turns in 2..=AGENTS / ADMISSIONS {
        running.commit();
        assert_eq!((started.get(), welcomed.get()), (1, turns * ADMISSIONS));
    }
}
