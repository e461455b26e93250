//! Someone at the master's console, who asks through the gate and is told of jobs as a command is.

use std::cell::RefCell;
use std::rc::Rc;

use pinch_client::request::JobRequest;
use pinch_master::coordinator::Coordinator;
use pinch_master::jobs::machine::Spec;
use pinch_master::jobs::{Dispatch, News, Watch};
use pinch_master::operations::{Operations, Principal, RunRequest, Trace};
use pinch_master::runtime::Runtime;
use pinch_proto::{AgentId, Jid, Outcome};
use pinch_runtime::Args;

use crate::scene::{Scene, Verdict};

enum Told {
    Submitted(Jid, Box<Spec>),
    Recorded(Jid),
    Ended(Jid, AgentId, Outcome),
}

#[derive(Clone)]
pub struct Operator {
    runtime: Runtime,
    operations: Rc<Operations>,
    jobs: Rc<Dispatch>,
    told: Rc<RefCell<Vec<Told>>>,
}

impl Operator {
    /// It attaches to every job that the coordinator has taken up again.
    pub fn new(runtime: &Runtime, Coordinator { operations, jobs, .. }: &Coordinator) -> Self {
        let (operations, told) = (operations.clone(), Rc::default());
        let operator = Self { runtime: runtime.clone(), operations, jobs: jobs.clone(), told };
        for (jid, _) in jobs.machine().open_jobs() {
            runtime.spawn(operator.clone().follow(jobs.watch(jid, false)));
        }
        operator
    }

    /// A job that is refused is forgotten.
    pub fn submit(&self, request: JobRequest) {
        let operator = self.clone();
        self.runtime.spawn(async move {
            let admitted = operator.operations.execute(&Principal::console("op"), request).await;
            let Ok((Ok(jid), spec)) = admitted.map(|job| (job.submit(), job.spec().clone())) else {
                return;
            };
            operator.told.borrow_mut().push(Told::Submitted(jid, spec.into()));
            let watch = operator.jobs.watch(jid, false);
            operator.follow(watch).await;
        });
    }

    /// Calls a runner, and does not wait for it.
    pub fn call(&self, function: &str, args: Args, trace: Trace) {
        let (operations, request) =
            (self.operations.clone(), RunRequest { function: function.into(), args, trace });
        self.runtime
            .spawn(async move { _ = operations.execute(&Principal::console("op"), request).await });
    }

    async fn follow(self, watch: Watch) {
        loop {
            let told = match watch.next().await {
                News::Recorded => Told::Recorded(watch.jid),
                News::Ended { agent, outcome, .. } => Told::Ended(watch.jid, agent, outcome),
                News::Finished => return,
                _ => continue,
            };
            self.told.borrow_mut().push(told);
        }
    }

    /// Enters in the ledger what it has been told, and the jobs that the reactor has started.
    pub fn report(&self, scene: &mut Scene) -> Verdict {
        for told in self.told.take() {
            match told {
                Told::Submitted(jid, spec) => {
                    scene.count("jobs", &format_args!("{jid} {} {:?}", spec.function, spec.queue));
                    scene.ledger.submitted(jid, *spec)?;
                }
                Told::Recorded(jid) => scene.ledger.recorded(jid),
                Told::Ended(jid, agent, outcome) => {
                    scene.count(outcome.name(), &format_args!("{jid} on {agent}"));
                    scene.ledger.told(jid, &agent, outcome)?;
                }
            }
        }
        for (jid, job) in self.jobs.machine().open_jobs() {
            if !job.spec.on_master && !scene.ledger.jobs.contains_key(&jid) {
                scene.count("reactions' jobs", &jid);
                scene.ledger.submitted(jid, job.spec.clone())?;
            }
        }
        Ok(())
    }
}
