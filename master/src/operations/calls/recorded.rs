//! Calls that are jobs.
//!
//! Such a call is the job `runner.NAME`, whose one target is the master itself. The job machine
//! gives it the life of any other job: it is stored before it starts, can be watched and cancelled,
//! and ends in one outcome.

use std::io;

use async_channel::Receiver;
use pinch_proto::{Jid, Payload, Status, Ticket};
use pinch_runtime::Args;
use pinch_value::pack::pack;
use pinch_value::{Map, Value, map};
use smol::future::{FutureExt, zip};

use super::{Call, is_secret};
use crate::jobs::machine::Spec;
use crate::jobs::{News, Watch};
use crate::limits::{FUNCTION_NAME_BYTES, INLINE_RUNNER_RETURN_BYTES};
use crate::operations::hosted::AsJob;
use crate::operations::{Answer, Entry, Tree};
use crate::store::blobs::{Area, Extent, return_name};
use crate::store::{Blobs, Body, ON_MASTER, Phase, Report, Write};

struct Ran {
    answer: Answer,
    /// Set if the value came in parts, which are stored by now. Otherwise it is all in the answer.
    body: Option<Body>,
}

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
                        .or(self.run_as_job(args, jid, events_before))
                        .await
                }
                Err(trouble) => Err(trouble),
            };
            self.finish(&watch, &result).await;
            tell(result.map(|ran| ran.answer));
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

    async fn run_as_job(&self, args: Args, jid: Jid, events_after: u64) -> Result<Ran, String> {
        let (operations, (parts, arriving)) = (&self.operations, async_channel::bounded(1));
        let running = self.run(args, Some(AsJob { jid, events_after, parts }));
        let (answer, body) = zip(running, self.keep_parts(jid, arriving)).await;
        let answer = answer?;
        let (tree, body) = match body {
            Ok(None) => (Tree::Value(operations.value_of(answer.tree).await?), None),
            Ok(body) => (Tree::Return(jid, operations.hosted.id.clone()), body),
            Err(error) => (Tree::Value(not_stored(&error).into()), None),
        };
        Ok(Ran { answer: Answer { tree, ..answer }, body })
    }

    /// `None` if no part comes. After an error it lets the rest go by, so that the call still ends
    /// with its own code. Housekeeping removes the parts of a call that is cut short.
    async fn keep_parts(&self, jid: Jid, parts: Receiver<Vec<u8>>) -> io::Result<Option<Body>> {
        let Ok(first) = parts.recv().await else { return Ok(None) };
        let (name, blobs) = (self.blob_name(jid, 1), self.operations.blobs.clone());
        let keep = move || {
            let mut parts =
                std::iter::once(first).chain(std::iter::from_fn(|| parts.recv_blocking().ok()));
            let body = write(&*blobs, &name, &mut parts);
            parts.for_each(drop);
            body
        };
        self.operations.runtime.unblock(keep).await.map(Some)
    }

    async fn finish(&self, watch: &Watch, result: &Result<Ran, String>) {
        let (jobs, jid) = (&self.operations.jobs, watch.jid);
        let (body, mut status) = match result {
            Ok(Ran { answer, body }) => {
                let body = match (body, &answer.tree) {
                    (Some(body), _) => Ok(body.clone()),
                    (None, Tree::Value(value)) => self.keep(jid, value.clone()).await,
                    (None, _) => self.keep(jid, Value::Null).await,
                };
                let outputter = answer.outputter.clone().unwrap_or_default();
                (body, Status { outputter, ..Status::returned(answer.retcode) })
            }
            Err(reason) => (self.keep(jid, reason.into()).await, Status::returned(1)),
        };
        let body = body.unwrap_or_else(|error| {
            status.add_note(&not_stored(&error));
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

    fn blob_name(&self, jid: Jid, attempt: u32) -> String {
        let ticket = Ticket::Issued(self.operations.jobs.machine().epoch(), jid);
        return_name(&self.operations.hosted.id, ticket, attempt)
    }

    async fn keep(&self, jid: Jid, value: Value) -> io::Result<Body> {
        let (name, blobs) = (self.blob_name(jid, 0), self.operations.blobs.clone());
        let keep = move || {
            let packed = pack(&value)?;
            if packed.len() <= INLINE_RUNNER_RETURN_BYTES {
                return Ok(Body::Inline(packed.into()));
            }
            write(&*blobs, &name, [packed].into_iter())
        };
        self.operations.runtime.unblock(keep).await
    }
}

/// Blocks. Stores a return, or leaves nothing of it.
fn write(
    blobs: &dyn Blobs,
    name: &str,
    mut parts: impl Iterator<Item = Vec<u8>>,
) -> io::Result<Body> {
    let written = blobs.resume(Area::Returns, name, true).and_then(|(blob, _)| {
        let extent =
            parts.try_fold(Extent::default(), |before, part| blob.append(before, &part))?;
        blob.checkpoint(extent)?;
        Ok(Body::File { name: name.into(), length: extent.length })
    });
    written.inspect_err(|_| blobs.remove(Area::Returns, name))
}

fn not_stored(error: &io::Error) -> String {
    format!("the return could not be stored: {error}")
}

/// Ends only if the job is cancelled.
async fn stopping(watch: &Watch, name: &str) -> Result<Ran, String> {
    while !matches!(watch.next().await, News::Stopping) {}
    Err(format!("{name} was cancelled"))
}
