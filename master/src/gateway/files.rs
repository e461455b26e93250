//! Answers requests for files: those of an agent's tree, and those that `pinch-cp` has staged.

use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use pinch_config::Config;
use pinch_delta::Contents;
use pinch_roots::{Digest, Served};
use pinch_runtime::limits::PREFETCHED_FILE_BYTES;
use pinch_served::{Plan, ServedFiles, Subject};
use pinch_value::{Map, Value, map};
use smol::lock::Semaphore;

use super::Gateway;
use super::requests::{asker, failure};
use super::streams::{ReadAt, Share, Stream};
use crate::limits::{FILE_LOOKUPS, FILE_WALKS, KEEPING_WAIT, PLAN_WAIT};
use crate::messages::{Answer, Question};
use crate::store::blobs::{Area, staged_name};

/// What all the gateways of a master share for this.
pub(super) struct Files {
    walks: Semaphore,
    lookups: Semaphore,
    served: ServedFiles,
}

impl Files {
    pub fn new(config: &Config) -> Self {
        Self {
            walks: Semaphore::new(FILE_WALKS),
            lookups: Semaphore::new(FILE_LOOKUPS),
            served: ServedFiles::new(config.cachedir().join("served"), config.delta_cache_size()),
        }
    }
}

/// A file of the agent's tree.
#[derive(Clone)]
struct Found {
    id: Digest,
    size: u64,
    read: ReadAt,
    /// The reply that is sent after its last byte.
    reply: Value,
}

impl Contents for Found {
    fn fill(&self, mut into: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !into.is_empty() {
            let count @ 1.. = (self.read)(into, offset)? else {
                return Err(io::Error::other("it has been cut short"));
            };
            (into, offset) = (&mut into[count..], offset + count as u64);
        }
        Ok(())
    }
}

struct Request<'a> {
    gateway: &'a Gateway,
    stream: &'a Stream,
    args: &'a Map,
}

pub(super) async fn serve(
    gateway: &Gateway,
    stream: &Stream,
    name: &str,
    offset: u64,
    args: &Map,
) -> Result<Value, String> {
    let (request, runtime) = (Request { gateway, stream, args }, &gateway.runtime);
    let send = async |file: ReadAt| {
        let sent = stream.send_file(file, offset, &Share::of(&gateway.traffic), runtime).await;
        sent.map_err(|error| format!("the master cannot read the file: {error}"))
    };
    // Nothing of a staged file may outlast its job, so it is no base and has no delta.
    match (name, args.str("token")) {
        ("files.plan", Some(_)) => Ok(Value::Null),
        ("files.delta", Some(_)) => Ok(false.into()),
        ("files.get" | "cp.staged", Some(token)) => {
            send(request.open_staged(token).await?).await.map(|()| Value::Null)
        }
        ("files.get" | "cp.staged", None) => {
            let found = request.find(args).await?;
            if found.size > PREFETCHED_FILE_BYTES {
                request.with_served(&found, |served, subject, _| served.keep(subject)).await;
            }
            send(found.read).await.map(|()| found.reply)
        }
        ("files.plan", None) => {
            let found = request.find(args).await?;
            match request.with_served(&found, ServedFiles::plan).await {
                Plan { answer, pending: None } => Ok(answer),
                Plan { pending: Some(pending), .. } => {
                    runtime.within(PLAN_WAIT, pending.over()).await;
                    Ok(request.with_served(&found, ServedFiles::plan).await.answer)
                }
            }
        }
        ("files.delta", None) => {
            let found = request.find(args).await?;
            let delta = request.with_served(&found, |served, it, args| served.delta(&it, args));
            let Some(file) = delta.await else { return Ok(false.into()) };
            drop(found);
            send(Arc::new(move |into, offset| file.read_at(into, offset))).await?;
            Ok(true.into())
        }
        _ => {
            let Served::Value(answer) = request.ask_tree(name, args.clone()).await? else {
                return Err(format!("{name} is no download"));
            };
            if name == "files.bundle" {
                request.keep_first(&answer).await;
            }
            Ok(answer)
        }
    }
}

impl Request<'_> {
    /// Answers from the tree that this agent, or this job of its, is served.
    async fn ask_tree(&self, name: &str, args: Map) -> Result<Served, String> {
        let (Gateway { runtime, sources, .. }, session) = (self.gateway, &self.stream.session);
        let tree = match self.gateway.ask(session, Question::Tree(asker(session, self.args))).await
        {
            Answer::Tree(tree) => tree,
            other => return Err(failure(name, other)),
        };
        let from = sources.pillars.sources().clone();
        match tree {
            Some(tree) => from.fetch_tree(tree).await?,
            None => from.ready().await,
        }
        let Files { walks, lookups, .. } = &sources.files;
        let turns = if name == "files.manifest" { walks } else { lookups };
        let (asked, _turn, name) = (Instant::now(), turns.acquire().await, name.to_owned());
        runtime.unblock(move || from.serve(tree, &name, &args, asked)).await
    }

    /// The file whose path `args` give.
    async fn find(&self, args: &Map) -> Result<Found, String> {
        let Served::File { file, reply, info } = self.ask_tree("files.get", args.clone()).await?
        else {
            return Err("files.get is a download".into());
        };
        let read: ReadAt = Arc::new(move |into, offset| file.read_at(into, offset));
        Ok(Found { id: info.sha256, size: info.size, read, reply })
    }

    async fn open_staged(&self, token: &str) -> Result<ReadAt, String> {
        let (blobs, token) = (self.gateway.blobs.clone(), Digest::from_hex(token));
        let open = move || blobs.open(Area::Transfers, &staged_name(token?)).ok();
        let opened = self.gateway.runtime.unblock(open).await;
        let (blob, _) = opened.ok_or("the master no longer has this file")?;
        Ok(Arc::new(move |into, offset| blob.read_at(into, offset)))
    }

    async fn with_served<T: Send + 'static>(
        &self,
        found: &Found,
        work: fn(&ServedFiles, Subject, &Map) -> T,
    ) -> T {
        let (files, &Found { id, size, .. }) = (&self.gateway.sources.files, found);
        let subject = Subject { id, size, contents: Box::new(found.clone()) };
        let (served, args, _turn) =
            (files.served.clone(), self.args.clone(), files.lookups.acquire().await);
        self.gateway.runtime.unblock(move || work(&served, subject, &args)).await
    }

    /// Only the first file of a bundle can be large enough for its next version to be a delta.
    async fn keep_first(&self, bundle: &Value) -> Option<()> {
        let is_large = |bytes: &&[u8]| bytes.len() as u64 > PREFETCHED_FILE_BYTES;
        bundle.as_list()?.first()?.as_bytes().filter(is_large)?;
        let path = self.args.get("paths")?.as_list()?.first()?;
        let found =
            self.find(&map! { "saltenv" => self.args.get("saltenv")?, "path" => path }).await;
        let pending = self.with_served(&found.ok()?, |served, it, _| served.keep(it)).await?;
        self.gateway.runtime.within(KEEPING_WAIT, pending.over()).await
    }
}
