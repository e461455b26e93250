//! Holds the files that `pinch-cp` sends.
//!
//! One is kept while its command is connected or an open job names it. So a copy goes on after its
//! command has gone or the master has restarted, as any job does, and nothing is left afterwards.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use pinch_roots::{Digest, Hasher};
use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::unpack;
use pinch_value::{Map, Value, map};

use super::{Action, Operations, Principal, Refusal, Request};
use crate::store::blobs::{Area, Blob, Extent, STAGED, staged_name};

/// The function whose arguments name staged files.
const RECEIVE: &str = "cp.receive";

pub(super) struct Staging {
    /// The blobs of commands that are connected.
    leased: RefCell<BTreeSet<String>>,
    /// Whether there may be any other.
    has_unleased: Cell<bool>,
}

impl Default for Staging {
    fn default() -> Self {
        Self { leased: RefCell::default(), has_unleased: Cell::new(true) }
    }
}

/// The request to stage a file.
pub struct Stage;

/// Keeps a staged file, whether or not a job names it.
pub struct Lease {
    operations: Rc<Operations>,
    token: Digest,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let (operations, staging) = (self.operations.clone(), &self.operations.staging);
        staging.leased.borrow_mut().remove(&staged_name(self.token));
        staging.has_unleased.set(true);
        self.operations.runtime.spawn(async move { operations.remove_unused_staged().await });
    }
}

/// A file that is being staged.
pub struct Upload {
    lease: Lease,
    blob: Arc<dyn Blob>,
    extent: Extent,
    hash: Hasher,
}

impl Request for Stage {
    type Response = Upload;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<Upload, Refusal> {
        operations.pass(principal, Action::Stage)?;
        let lease = Lease { operations: operations.clone(), token: Digest(pinch_link::random()) };
        let (blobs, name) = (operations.blobs.clone(), staged_name(lease.token));
        operations.staging.leased.borrow_mut().insert(name.clone());
        let made = operations.runtime.unblock(move || blobs.resume(Area::Transfers, &name, false));
        let (blob, extent) = made.await.map_err(cannot_hold)?;
        Ok(Upload { lease, blob, extent, hash: Hasher::default() })
    }
}

fn cannot_hold(error: io::Error) -> Refusal {
    let cause = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::FileTooLarge => "its disk has no room".into(),
        _ => error.to_string(),
    };
    format!("the master cannot hold the file: {cause}").into()
}

impl Upload {
    pub async fn append(self, bytes: Vec<u8>) -> Result<Self, Refusal> {
        let Self { lease, blob, extent, mut hash } = self;
        let append = move || {
            hash.update(&bytes);
            blob.append(extent, &bytes).map(|extent| (blob, extent, hash))
        };
        let (blob, extent, hash) =
            lease.operations.runtime.unblock(append).await.map_err(cannot_hold)?;
        Ok(Self { lease, blob, extent, hash })
    }

    /// Gives what a job needs to name the file.
    pub fn finish(self) -> (Lease, Map) {
        let (token, sha256) = (self.lease.token.to_string(), self.hash.finish().to_string());
        (self.lease, map! { "token" => token, "size" => self.extent.length, "sha256" => sha256 })
    }
}

fn add_tokens(value: &Value, names: &mut BTreeSet<String>) {
    match value {
        Value::List(items) => items.iter().for_each(|item| add_tokens(item, names)),
        Value::Map(entries) => {
            names.extend(entries.str("token").and_then(Digest::from_hex).map(staged_name));
            entries.values().for_each(|value| add_tokens(value, names));
        }
        _ => {}
    }
}

impl Operations {
    pub async fn remove_unused_staged(&self) {
        if !self.staging.has_unleased.replace(false) {
            return;
        }
        let blobs = self.blobs.clone();
        let listed = self.runtime.unblock(move || blobs.list(Area::Transfers)).await;
        let mut unused: Vec<_> = listed.into_iter().map(|blob| blob.name).collect();
        unused.retain(|name| {
            name.starts_with(STAGED) && !self.staging.leased.borrow().contains(name)
        });
        let mut named = BTreeSet::new();
        for (_, job) in
            self.jobs.machine().open_jobs().filter(|(_, job)| job.spec.function == RECEIVE)
        {
            add_tokens(&unpack(&job.spec.payload, WHOLE_BYTES).unwrap_or_default(), &mut named);
        }
        if unused.extract_if(.., |name| named.contains(name)).count() > 0 {
            self.staging.has_unleased.set(true);
        }
        // A newer coordinator may be using these blobs. The empty write fails if there is one.
        if !unused.is_empty()
            && self.blobs.shared().is_some()
            && self.store.write([]).next().await.is_err()
        {
            return self.staging.has_unleased.set(true);
        }
        let blobs = self.blobs.clone();
        self.runtime
            .unblock(move || unused.iter().for_each(|it| blobs.remove(Area::Transfers, it)))
            .await;
    }
}
