//! Restores the state runs that an agent tells of in [brief](pinch_brief::run).
//!
//! The base is read from the job cache, so any gateway of any master can do it, and nothing is kept
//! for it. Whatever goes wrong, the agent still has the whole return, and is asked for that.

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use pinch_brief::limits::PACKED_RUN_BYTES;
use pinch_proto::Ticket;
use pinch_proto::fleet::ToAgent;
use pinch_proto::limits::WHOLE_RETURN_BYTES;

use super::{Gateway, Session};
use crate::limits::UNSTORED_RESULTS;
use crate::messages::{Answer, JobResult, Question};
use crate::store::blobs::{Area, Reading, return_name};
use crate::store::{Blobs, Body};

/// How a result's body is to be read.
pub(super) enum Told {
    Whole,
    Brief { base: Option<Ticket> },
}

/// Results that have come behind a brief. They are passed on in their order, so that a backlog of
/// scheduled runs ends with the newest.
#[derive(Default)]
pub(super) struct Line {
    waiting: VecDeque<(JobResult, Told)>,
    is_served: bool,
}

impl Session {
    pub(super) fn take_result(
        self: &Rc<Self>,
        gateway: &Rc<Gateway>,
        result: JobResult,
        told: Told,
    ) {
        let mut line = self.results.borrow_mut();
        if !line.is_served && matches!(told, Told::Whole) {
            drop(line);
            return self.report(gateway, result);
        } else if line.waiting.len() >= UNSTORED_RESULTS {
            return self.wire.close("it sends results faster than they are stored");
        }
        line.waiting.push_back((result, told));
        if !std::mem::replace(&mut line.is_served, true) {
            gateway.runtime.spawn(serve(gateway.clone(), self.clone()));
        }
    }
}

async fn serve(gateway: Rc<Gateway>, session: Rc<Session>) {
    while session.wire.is_open()
        && let Some((mut result, told)) = { session.results.borrow_mut().waiting.pop_front() }
    {
        let ticket = result.ticket;
        if let Told::Brief { base } = told {
            match restore(&gateway, &session, &result, base).await {
                Ok(body) => result.report.body = body,
                Err(error) => {
                    log::debug!(
                        "job {ticket}: {} is to send its whole return: {error}",
                        session.id
                    );
                    session.send(&ToAgent::SendWhole { ticket });
                    continue;
                }
            }
        }
        session.report(&gateway, result);
    }
    session.results.take();
}

async fn restore(
    gateway: &Gateway,
    session: &Session,
    result: &JobResult,
    base: Option<Ticket>,
) -> io::Result<Body> {
    let base = match base {
        Some(base) => match gateway.ask(session, Question::Return(base)).await {
            Answer::Return(Some(body)) if body.length() <= 2 * PACKED_RUN_BYTES => Some(body),
            _ => return Err(io::Error::other("the job cache lacks its base")),
        },
        None => None,
    };
    // These bytes need not be the agent's own, so no stream of its may ever be joined to them.
    let name = return_name(&session.id, result.ticket, gateway.runtime.random().u32(1..));
    let (blobs, brief, durable) =
        (gateway.blobs.clone(), result.report.body.clone(), result.durable);
    let _turn = gateway.sources.briefs.acquire().await;
    let work = move || {
        let base = base.map(|base| read(&*blobs, base)).transpose()?;
        let packed = pinch_brief::run::restore(&read(&*blobs, brief)?, base.as_deref())?;
        keep(&*blobs, name, &packed, durable)
    };
    gateway.runtime.unblock(work).await
}

fn read(blobs: &dyn Blobs, body: Body) -> io::Result<Vec<u8>> {
    let (name, length) = match body {
        Body::Inline(packed) => return Ok(packed.to_vec()),
        Body::File { name, length } => (name, length),
    };
    let mut reading = Reading::unchecked(blobs, Area::Returns, &name, 0..length)?;
    let (mut packed, mut part) = (Vec::new(), Vec::new());
    while reading.read_into(&mut part)? {
        packed.extend_from_slice(&part);
    }
    Ok(packed)
}

/// Where the return would be if it had come whole. A blob that no job comes to refer to is swept.
fn keep(blobs: &dyn Blobs, name: String, packed: &[u8], durable: bool) -> io::Result<Body> {
    if packed.len() <= WHOLE_RETURN_BYTES {
        return Ok(Body::Inline(packed.into()));
    }
    let (blob, start) = blobs.resume(Area::Returns, &name, durable)?;
    if start.length > 0 {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    let written = blob.append(start, packed).and_then(|extent| blob.checkpoint(extent));
    written.inspect_err(|_| blobs.remove(Area::Returns, &name))?;
    Ok(Body::File { name, length: packed.len() as u64 })
}
