//! Holds the files that `pinch-cp` is sending, for as long as it is connected.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;

use pinch_proto::control::ToMaster;
use pinch_roots::{Digest, Hasher};
use pinch_value::{Value, map};

use smol::unblock;

use super::Inbox;
use super::answer::Reply;
use crate::daemon::Master;
use crate::dispatch::Refusal;
use crate::limits::READ_BYTES;

/// Staged files by token. A token is secret, so only the agents that were sent it can fetch one.
#[derive(Default)]
pub struct Staged(RefCell<HashMap<String, PathBuf>>);

impl Staged {
    pub fn open(&self, token: &str) -> Option<File> {
        File::open(self.0.borrow().get(token)?).ok()
    }
}

/// Removes the file when dropped.
pub(super) struct Lease {
    master: Rc<Master>,
    token: String,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(path) = self.master.staged.0.borrow_mut().remove(&self.token) {
            unblock(move || drop(fs::remove_file(path))).detach();
        }
    }
}

pub(super) async fn receive(reply: &mut Reply<'_>, inbox: &Inbox) -> Result<Lease, Refusal> {
    let master = reply.master;
    let token = Digest::of(&pinch_link::random::<32>()).to_string();
    // With the parts of pushed files, so that what a crash leaves is swept away with those.
    let folder = crate::agents::partial_pushes(&master.config);
    let path = folder.join(&token);
    master.staged.0.borrow_mut().insert(token.clone(), path.clone());
    let lease = Lease { master: master.clone(), token };
    let create =
        move || pinch_os::durable::private_folder(&folder).and_then(|()| File::create_new(path));
    let mut file = unblock(create).await.map(|file| (file, Hasher::default()));
    let (mut size, mut buffer, mut more) = (0_u64, Vec::new(), true);
    // After a failure the rest is still read, so that the command gets to hear of it.
    while more {
        let (message, bytes) = inbox.next(reply.connection).await;
        more = message == ToMaster::Bytes;
        size += bytes.len() as u64;
        buffer.extend(bytes);
        if buffer.len() >= 4 * READ_BYTES || !more {
            let bytes = std::mem::take(&mut buffer);
            let append = move |(mut file, mut hash): (File, Hasher)| {
                hash.update(&bytes);
                file.write_all(&bytes).map(|()| (file, hash))
            };
            file = unblock(move || file.and_then(append)).await;
        }
    }
    let (_, hash) = file.map_err(|error| format!("the master cannot hold the file: {error}"))?;
    let sha256 = hash.finish().to_string();
    let staged = map! { "token" => &lease.token, "size" => size, "sha256" => sha256 };
    reply.answer(Value::from(staged).into()).await.map(|()| lease)
}
