//! Takes up the jobs that were open when the master last stopped.

use pinch_client::request::JobRequest;
use pinch_config::Config;
use pinch_proto::Jid;

use super::Plan;
use super::machine::{Jobs, Recovered, Spec};
use crate::runtime::Runtime;
use crate::store::{self, JobRecord, Phase, Reads};

/// The job machine as the store left it.
pub fn recover(saved: &dyn Reads, config: &Config, runtime: &Runtime) -> store::Result<Jobs> {
    // Agents may hold volatile jobs that the store never got. With a clock that is behind, jids
    // count up from the last stored one, and would name those jobs again.
    let skipped = u64::from(runtime.random().u16(..)) << 4;
    let mut machine = Jobs::new(saved.epoch()?, Jid(saved.last_jid()?.0 + skipped));
    machine.set_wall_clock(runtime.unix_time());
    saved.holds()?.into_iter().for_each(|(id, hold)| machine.hold(&id, Some(hold.into())));
    for JobRecord { jid, .. } in saved.open_jobs()? {
        let Some((job, records)) = saved.job_with_targets(jid)? else { continue };
        let targets: Vec<_> = records.iter().map(|it| (it.agent.clone(), it.state)).collect();
        let (spec, phase) = match spec_of(&job, targets.len(), config) {
            Ok(spec) => (spec, job.phase),
            Err(reason) => {
                log::error!("job {jid} is cancelled, since it cannot be taken up again: {reason}");
                (Spec::default(), Phase::Cancelled)
            }
        };
        if spec.on_master {
            log::warn!("job {jid} ({}) was interrupted when the master stopped", job.function);
        }
        machine.recover(Recovered { jid, spec, phase, targets }, runtime.now());
        // It counts afresh, since no agent could have come back while the master was away.
        for target in records.iter().filter(|target| !target.absence.is_zero()) {
            machine.allow_absence(&target.agent, jid, target.absence, runtime.now());
        }
    }
    Ok(machine)
}

fn spec_of(job: &JobRecord, targets: usize, config: &Config) -> Result<Spec, String> {
    if job.is_on_master() {
        Ok(Spec { on_master: true, ..Spec::default() })
    } else if job.packed_request.is_empty() {
        Err("its request is damaged in the store".into())
    } else {
        let stored = job.request();
        let plan = Plan::of(&stored, targets).ok_or("its plan is damaged in the store")?;
        let request = JobRequest::from_stored(stored)?;
        let mut spec = super::spec(&request, targets, config)?;
        plan.apply(&mut spec, &request.options);
        Ok(spec)
    }
}
