//! Requests that only read, for pages that ask again every few seconds.
//!
//! Each is authorised as the runner that would give the same, and filtered as that is. Unlike a
//! runner's call it fires no event, gives typed rows, and has a row in the audit log only when it has
//! not had one lately.

mod devices;
mod events;
mod jobs;
mod keys;
mod release_file;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use pinch_roots::Digest;
use pinch_runtime::Args;
use pinch_value::Value;

pub use self::devices::{Device, ListDevices};
pub use self::events::{EventPage, ListEvents};
pub use self::jobs::{CountOutcomes, JobPage, ListJobs, Progress, ShowJob, ShownJob};
pub use self::keys::{ListKeys, WaitingKey};
pub use self::release_file::CompareFile;
use super::{Action, Operations, Principal, Refusal, Request};
use crate::limits::{LOOK_AUDIT_INTERVAL, REMEMBERED_LOOKS};

/// When each reading last had a row in the audit log.
#[derive(Default)]
pub(super) struct Looks(RefCell<BTreeMap<Digest, Duration>>);

impl Operations {
    fn glance(&self, principal: &Principal, function: &str, args: Args) -> Result<(), Refusal> {
        let action = Action::Run { function, args: &args, is_built_in: true };
        let (verdict, now) = (self.allows(principal, action), self.runtime.now());
        let (who, words) = (principal.account_name(), Value::from(args.clone().into_list()));
        let look = (who, principal.from, function, words.to_string(), verdict.is_ok());
        let look = Digest::of(format!("{look:?}").as_bytes());
        let is_recent = |at: &Duration| now < *at + LOOK_AUDIT_INTERVAL;
        if self.looks.0.borrow().get(&look).is_some_and(is_recent) {
            return verdict;
        }
        let passed = self.pass(principal, action).map(drop);
        // A read that failed for want of an audit row is not remembered, so the next gets one.
        if passed.is_ok() == verdict.is_ok() {
            let mut looks = self.looks.0.borrow_mut();
            looks.retain(|_, at| is_recent(at));
            if looks.len() < REMEMBERED_LOOKS {
                looks.insert(look, now);
            }
        }
        passed
    }
}

/// The request for the value of a built-in runner that changes nothing.
pub struct Look(pub &'static str, pub Args);

impl Request for Look {
    type Response = Value;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Value, Refusal> {
        let Self(function, args) = self;
        operations.glance(principal, function, args.clone())?;
        let running = operations.runners.bind(function, principal, &args);
        let answer = running.ok_or_else(|| format!("this master has no {function}"))??.await?;
        Ok(operations.value_of(answer.tree).await?)
    }
}
