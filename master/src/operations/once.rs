//! Starts a job at most once for a key of its caller's.
//!
//! The key's hash is in the job's metadata, so it is stored in the job's own transaction and
//! outlasts a restart. The index of those is made from the job cache when the first key comes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use pinch_client::request::JobRequest;
use pinch_proto::Jid;
use pinch_roots::Digest;
use pinch_value::{Value, json};
use smol::lock::OnceCell;

use super::{Operations, Principal, Refusal, Request};
use crate::fleet::Resolved;
use crate::jobs::News;
use crate::limits::{IDEMPOTENCY_KEY_AGE, IDEMPOTENCY_KEYS};
use crate::store::Phase;

const MARK: &str = "idempotency";

/// The request for a job that nobody watches. So that no device is left out in silence, it is
/// refused if its target names an id that is not accepted.
pub struct StartOnce {
    pub key: Option<String>,
    pub job: JobRequest,
}

/// For each user and hash of a key: the job, and the hash of its request.
type Index = HashMap<(String, String), (Jid, String)>;

#[derive(Default)]
pub(super) struct Keys(OnceCell<RefCell<Index>>);

fn hash(one: &str, other: &str) -> String {
    format!("{:.32}", Digest::of(format!("{}:{one}{other}", one.len()).as_bytes()).to_string())
}

impl Operations {
    fn oldest_keyed(&self) -> Jid {
        Jid(self.runtime.unix_time().saturating_sub(IDEMPOTENCY_KEY_AGE).as_micros() as u64)
    }

    async fn read_keys(&self) -> Result<RefCell<Index>, Refusal> {
        let (mut index, mut before, oldest) = (Index::new(), Jid(u64::MAX), self.oldest_keyed());
        while before > oldest {
            let page = self.store.jobs_before(before, false).await?;
            before = page.last().map_or(oldest, |job| job.jid);
            for job in page.iter().filter(|job| !job.adopted && job.jid >= oldest) {
                let request = job.request();
                let mark =
                    request.get("metadata").and_then(|it| it.get(MARK)?.as_str()?.split_once(':'));
                if let (Some((key, content)), Some(user)) = (mark, request.str("user")) {
                    // The oldest wins, since a retry of a job has its metadata too.
                    index.insert((user.into(), key.into()), (job.jid, content.into()));
                }
            }
        }
        Ok(index.into())
    }
}

impl Request for StartOnce {
    /// The job, and whether it had been started before; `None` if the key is another request's.
    type Response = Option<(Jid, bool)>;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Self::Response, Refusal> {
        let Self { key, mut job } = self;
        let mut keyed = None;
        if let Some(key) = key {
            let style = json::Style { sort_keys: true, ..json::Style::default() };
            // With the key in it, the hash tells others nothing of a secret among the arguments.
            let content = hash(&key, &json::to_string(&job.clone().into_map().into(), &style));
            let name = hash(&principal.account_name(), &key);
            let mut metadata = job.metadata.take().and_then(Value::into_map).unwrap_or_default();
            metadata.insert(MARK, format!("{name}:{content}"));
            job.metadata = Some(metadata.into());
            let index = operations.once.0.get_or_try_init(|| operations.read_keys()).await?;
            keyed = Some((index, (principal.user.to_string(), name), content));
        }
        // A repeat skips the gate, since the fleet may have changed meanwhile. The gate may wait,
        // so the index is read again after it, and nothing waits from then until the job starts.
        let earlier = || {
            let (index, name, content) = keyed.as_ref()?;
            let index = index.borrow();
            let (jid, its) =
                index.get(name).filter(|(jid, _)| *jid >= operations.oldest_keyed())?;
            Some((its == content).then_some((*jid, true)))
        };
        let admitted = match earlier() {
            None => Some(operations.execute(principal, job).await?),
            Some(_) => None,
        };
        let (None, Some(admitted)) = (earlier(), admitted) else {
            let found = earlier().flatten();
            operations.jobs.store_changes(None);
            return Ok(operations.store.flush().await.map(|()| found)?);
        };
        let Resolved { unknown, undecided, .. } = admitted.resolved();
        if let Some(id) = unknown.first() {
            return Err(Refusal::usage(format!("{id} has no accepted key")));
        } else if let Some(id) = undecided.first() {
            return Err(Resolved::why_undecided(id).into());
        }
        if let Some((index, ..)) =
            keyed.as_ref().filter(|it| it.0.borrow().len() >= IDEMPOTENCY_KEYS)
        {
            index.borrow_mut().retain(|_, (jid, _)| *jid >= operations.oldest_keyed());
            if index.borrow().len() >= IDEMPOTENCY_KEYS {
                return Err(format!("{IDEMPOTENCY_KEYS} idempotency keys are in use").into());
            }
        }
        let watch = operations.jobs.watch(admitted.submit()?, false);
        if let Some((index, name, content)) = &keyed {
            index.borrow_mut().insert(name.clone(), (watch.jid, content.clone()));
        }
        if let News::Trouble(trouble) = watch.next().await {
            operations
                .jobs
                .change(|machine, now| machine.steer(watch.jid, Phase::Cancelled, now))
                .ok();
            keyed.map(|(index, name, _)| index.borrow_mut().remove(&name));
            return Err(format!("the job is not started: {trouble}").into());
        }
        Ok(Some((watch.jid, false)))
    }
}
