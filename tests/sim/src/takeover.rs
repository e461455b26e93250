//! A sound cluster loses its coordinator in the middle of a rollout, which must go on in time.

use std::rc::Rc;
use std::time::Duration;

use pinch_client::request::{Count, JobRequest, Options, Target};
use pinch_proto::Outcome;

use crate::master::DURABLE_FUNCTION;
use crate::master::network::Place;
use crate::scene::{Verdict, ensure};
use crate::world::World;

/// What the manual promises.
const TAKEOVER: Duration = Duration::from_secs(15);
const STEP: Duration = Duration::from_millis(500);

impl World {
    /// For the end of a calm. It ends with another.
    pub fn take_over(&mut self) -> Verdict {
        let lost = self.masters.coordinator().ok_or("a calm has ended with no coordinator")?;
        let elsewhere = self.devices.iter().enumerate().filter(|(_, it)| it.master != lost);
        let links = Vec::from_iter(elsewhere.filter_map(|(at, it)| Some((at, it.wire()?.clone()))));
        let ids = Vec::from_iter(links.iter().map(|(at, _)| self.devices[*at].id.clone()));
        let target = Target::list(ids.iter().map(|id| id.as_str()));
        let options = Options { batch: Some(Count::Number(1)), ..Options::default() };
        let request = JobRequest { options, ..JobRequest::new(target, DURABLE_FUNCTION, vec![]) };
        self.masters.operator().ok_or("the coordinator does not answer")?.submit(request);
        self.step(STEP)?;
        let rollout = self.masters.open_jobs().pop().map(|(jid, _)| jid);
        for _ in 0..self.scene.rng.u8(..4) {
            self.step(STEP)?;
        }

        let deadline = self.scene.now + TAKEOVER;
        self.lose(lost, deadline + STEP);
        let has_gone_on = |world: &Self| {
            let are_online = |it: &pinch_master::coordinator::Coordinator| {
                ids.iter().all(|id| it.jobs.machine().is_online(id))
            };
            world.masters.coordinator() != Some(lost)
                && world.masters.with_coordinator(are_online) == Some(true)
        };
        while !has_gone_on(self) {
            ensure!(self.scene.now < deadline, "a takeover is late: it takes over {TAKEOVER:?}");
            self.step(STEP)?;
        }
        self.calm()?;
        for ((at, before), id) in links.iter().zip(ids) {
            let is_kept = self.devices[*at].wire().is_some_and(|wire| Rc::ptr_eq(wire, before));
            ensure!(is_kept, "a takeover has cut off {id}, which was on another master");
            let jid = rollout.ok_or("a sound cluster has refused a rollout")?;
            let outcome = crate::audit::outcome(&self.masters.disk, jid, &id)?;
            let has_run = matches!(outcome, Some(Outcome::Succeeded | Outcome::Failed));
            ensure!(has_run, "a rollout has not gone on: {jid} on {id} is {outcome:?}");
        }
        self.scene.count("takeovers in time", &"the cluster");
        Ok(())
    }

    fn lose(&mut self, at: usize, until: Duration) {
        let way = self.scene.rng.u8(..5);
        self.scene.trace(format_args!("the coordinator is lost, in way {way}"));
        match way {
            0 | 1 => {
                self.masters.crash(at, way == 0);
                self.masters.nodes[at].down_until = until;
            }
            2 => self.masters.nodes[at].paused_until = until,
            3 => self.masters.cut(at, Place::Database, until),
            _ => self.places_around(at).into_iter().for_each(|it| self.masters.cut(at, it, until)),
        }
    }
}
