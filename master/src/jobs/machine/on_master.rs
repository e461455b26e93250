//! Jobs that the master runs itself: calls of runners.
//!
//! Whoever submits one runs it, once it hears `Recorded`, and stops it when it hears `Stopping`. It
//! never starts twice: one that a restart cuts short is interrupted.

use std::time::Duration;

use pinch_proto::{AgentId, Ending, InstanceId, Jid, Outcome, Status};

use super::Jobs;
use crate::store::{Body, Change, Report, Sent, State};

pub fn cannot_pause(jid: Jid) -> String {
    format!("job {jid} is a runner's call, which can be cancelled but not paused")
}

impl Jobs {
    pub(super) fn begin_on_master(&mut self, jid: Jid) {
        let Some(job) = self.jobs.get_mut(&jid) else { return };
        let (target, instance) = (&mut job.targets[0], InstanceId(0));
        target.state = State::Sent(Sent { instance, left: true, accepted: true, stop: None });
        self.changes.push(Change::Sent { jid, agent: target.agent.clone(), instance });
        (job.started, job.occupied) = (1, 1);
    }

    /// Ends a job on the master.
    pub fn ran(&mut self, jid: Jid, report: Report, now: Duration) {
        let job = self.jobs.get(&jid).filter(|job| job.spec.on_master);
        if let Some(State::Sent(sent)) = job.map(|job| job.targets[0].state) {
            let stopped = sent.stop.filter(|_| report.status.retcode != 0);
            self.end(jid, 0, stopped.unwrap_or(report.outcome()), Some(report), now);
            self.advance(jid, now);
        }
    }

    pub(super) fn interrupt_on_master(&mut self, jid: Jid, targets: Vec<(AgentId, State)>) {
        let status = Status::cut(Ending::Interrupted, "the master stopped while this ran");
        let report = Report { status, body: Body::Inline([].into()) };
        for (agent, _) in targets {
            let (outcome, report) = (Outcome::Interrupted, Some(report.clone()));
            self.changes.push(Change::Ended { jid, agent, outcome, report });
        }
        self.changes.push(Change::Finished { jid });
    }
}
