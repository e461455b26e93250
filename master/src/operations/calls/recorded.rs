//! Calls that are jobs.
//!
//! Such a call is the job `runner.NAME`, whose one target is the master itself. The job machine
//! gives it the life of any other job: it is stored before it starts, can be watched and cancelled,
//! and ends in one outcome.

use pinch_proto::{Jid, Payload, Status, Ticket};
use pinch_runtime::Args;
use pinch_value::pack::pack;
use pinch_value::{Map, Value, map};
use smol::future::FutureExt;

use super::{Call, is_secret};
use crate::jobs::machine::Spec;
use crate::jobs::{News, Watch};
use crate::limits::{FUNCTION_NAME_BYTES, INLINE_RUNNER_RETURN_BYTES};
use crate::operations::{Answer, Entry, Tree};
use crate::store::blobs::{Area, return_name};
use crate::store::{Body, ON_MASTER, Phase, Report, Write};

impl Call {
    /// Returns once the job is stored. `tell` gets the answer once that is stored too.
    pub(super) async fn start_recorded(
        self,
        args: Args,
        about: Map,
        mut entry: Entry,
        tell: impl FnOnce(Result<Answer, String>) + 'static,
    ) -> Result<Jid, String> {
        let (operations, name) = (self.operations.clone(), self.function.clone());
        let not_started = |trouble: String| format!("{name} is not started: {trouble}");
        let submitted = async {
            if name.len() > FUNCTION_NAME_BYTES {
                return Err(format!("a runner's name has at most {FUNCTION_NAME_BYTES} bytes"));
            } else if is_secret(&name) {
                return Err(format!(
                    "{name} cannot be a job, since the job cache would keep the token"
                ));
            }
            operations.check_call(&self.principal, &name, args.clone()).await?;
            let events_before = operations.events.newest().await;
            operations.store.check().map_err(|trouble| not_started(trouble.into()))?;
            Ok((self.submit(args.clone(), about)?, events_before))
        };
        let (jid, events_before) = match submitted.await {
            Ok(submitted) => submitted,
            Err(reason) => {
                entry.end(Err("it was not started"));
                return Err(reason);
            }
        };
        entry.set_jid(jid);
        entry
            .into_row()
            .into_iter()
            .for_each(|row| operations.jobs.store_with_job(Write::Audit(row.into())));
        let watch = operations.jobs.watch(jid, false);
        let (tell_stored, stored) = async_channel::bounded(1);
        operations.runtime.spawn(async move {
            let is_stored = match watch.next().await {
                News::Trouble(trouble) => Err(trouble),
                _ => Ok(()),
            };
            let _ = tell_stored.try_send(is_stored.clone());
            let result = match is_stored {
                Ok(()) => {
                    stopping(&watch, &self.function)
                        .or(self.run_whole(args, jid, events_before))
                        .await
                }
                Err(trouble) => Err(trouble),
            };
            self.finish(&watch, &result).await;
            tell(result);
        });
        stored.recv().await.map_err(|_| "the master is stopping")?.map_err(not_started)?;
        Ok(jid)
    }

    fn submit(&self, args: Args, about: Map) -> Result<Jid, String> {
        let (id, function) = (&self.operations.hosted.id, format!("runner.{}", self.function));
        let mut request = map! {
            "fun" => &function,
            "arg" => args.into_list(),
            "tgt" => id.as_str(),
            "tgt_type" => "list",
            ON_MASTER => true,
        };
        request.extend(about);
        self.principal.sign(&mut request);
        let request: Payload = pack(&request.into()).map_err(|error| error.to_string())?.into();
        // As a payload, the request counts towards the bound on open jobs' arguments.
        let spec = Spec { function, on_master: true, payload: request.clone(), ..Spec::default() };
        self.operations
            .jobs
            .change(|machine, now| machine.submit(spec, request, vec![id.clone()], now))
    }

    /// Gives an answer whose value is all in memory.
    async fn run_whole(&self, args: Args, jid: Jid, events_before: u64) -> Result<Answer, String> {
        let answer = self.run(args, Some((jid, events_before))).await?;
        Ok(Answer { tree: Tree::Value(self.operations.value_of(answer.tree).await?), ..answer })
    }

    async fn finish(&self, watch: &Watch, result: &Result<Answer, String>) {
        let (jobs, jid) = (&self.operations.jobs, watch.jid);
        let (value, mut status) = match result {
            Ok(Answer { tree: Tree::Value(value), retcode, outputter, .. }) => {
                let outputter = outputter.clone().unwrap_or_default();
                (value.clone(), Status { outputter, ..Status::returned(*retcode) })
            }
            Ok(answer) => (Value::Null, Status::returned(answer.retcode)),
            Err(reason) => (reason.into(), Status::returned(1)),
        };
        let body = self.keep(jid, value).await.unwrap_or_else(|error| {
            status.add_note(&format!("the return could not be stored: {error}"));
            Body::Inline([].into())
        });
        if jobs.machine().job(jid).is_some_and(|job| job.phase == Phase::Cancelled) {
            self.cancel_its_jobs(jid).await;
        }
        jobs.change(|machine, now| machine.ran(jid, Report { status, body }, now));
        loop {
            match watch.next().await {
                News::Finished => return,
                News::Trouble(trouble) => {
                    let name = &self.function;
                    return log::warn!(
                        "the return of {name} in job {jid} is not stored yet: {trouble}"
                    );
                }
                _ => {}
            }
        }
    }

    /// Those that its stages have started and that are still open.
    async fn cancel_its_jobs(&self, jid: Jid) {
        let (jobs, own) = (&self.operations.jobs, Value::from(jid.to_string()));
        jobs.store_changes(None);
        for job in self.operations.store.current().await.open_jobs().await.unwrap_or_default() {
            if job.request().get("metadata").and_then(|it| it.get("orchestration_jid"))
                == Some(&own)
            {
                let _ = jobs.change(|machine, now| machine.steer(job.jid, Phase::Cancelled, now));
            }
        }
    }

    async fn keep(&self, jid: Jid, value: Value) -> std::io::Result<Body> {
        let operations = &self.operations;
        let ticket = Ticket::Issued(operations.jobs.machine().epoch(), jid);
        let (name, blobs) =
            (return_name(&operations.hosted.id, ticket, 0), operations.blobs.clone());
        let keep = move || {
            let packed = pack(&value)?;
            if packed.len() <= INLINE_RUNNER_RETURN_BYTES {
                return Ok(Body::Inline(packed.into()));
            }
            let (blob, _) = blobs.resume(Area::Returns, &name, true)?;
            let extent = blob.append(Default::default(), &packed)?;
            blob.checkpoint(extent)?;
            Ok(Body::File { name, length: extent.length })
        };
        operations.runtime.unblock(keep).await
    }
}

/// Ends only if the job is cancelled.
async fn stopping(watch: &Watch, name: &str) -> Result<Answer, String> {
    while !matches!(watch.next().await, News::Stopping) {}
    Err(format!("{name} was cancelled"))
}
