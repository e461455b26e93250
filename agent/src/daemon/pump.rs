//! Lets the job table act whenever something has changed or a time has come.

use std::rc::Rc;

use pinch_link::{Signal, now};
use pinch_os::session;
use pinch_proto::{Lane, Message};
use rustix::process::Signal as Kind;

use super::automation::Automation;
use super::jobs::Jobs;
use super::launcher::Launcher;
use super::traffic::Traffic;
use super::uplink::Uplink;
use crate::jobs::Effect;

pub struct Pump {
    pub jobs: Rc<Jobs>,
    pub uplink: Rc<Uplink>,
    pub traffic: Rc<Traffic>,
    pub launcher: Rc<Launcher>,
    pub automation: Rc<Automation>,
    /// Raised after any input to the job table, the relay or the events.
    pub changed: Rc<Signal>,
    pub has_worked: Rc<Signal>,
}

impl Pump {
    pub async fn run(self) {
        loop {
            let next = self.jobs.edit_quietly().advance(now());
            while let Some(effect) = { self.jobs.edit_quietly().next_effect() } {
                self.carry_out(effect);
            }
            self.traffic.flush();
            self.changed.wait_until(next).await;
        }
    }

    fn carry_out(&self, effect: Effect) {
        match effect {
            Effect::Send(body, None) => self.uplink.send(Lane::Urgent, Message::new(&body)),
            Effect::Send(body, Some(payload)) => {
                self.uplink.send(Lane::Urgent, Message::new(&body).with(payload));
            }
            Effect::Launch(launch) => {
                let launcher = self.launcher.clone();
                self.automation.in_turn(launch.assignment.ticket, move || launcher.launch(launch));
            }
            Effect::Tell(ticket, message) => self.jobs.tell(ticket, &message),
            Effect::Signal { pid, kill } => {
                session::signal(pid, true, if kill { Kind::KILL } else { Kind::TERM });
            }
            Effect::Sweep { pid, kill } => {
                session::sweep(pid, if kill { Kind::KILL } else { Kind::TERM })
            }
            Effect::Finished(ticket) => {
                log::debug!("job {ticket} has ended");
                self.has_worked.raise();
                self.automation.finished(ticket);
            }
        }
    }
}
