//! `cp.push`: takes a file from an agent, into `CACHEDIR/minions/ID/files/PATH`.
//!
//! Where masters share their blobs, the file then stays among them for the others to copy.

use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use pinch_os::durable::Replacement;
use pinch_roots::{Digest, Hasher};
use pinch_value::{Map, Value};

use super::Gateway;
use super::streams::{Arrival, Share, Stream};
use crate::store::Blobs;
use crate::store::blobs::{Area, PUSHED, Reading};

pub(super) async fn receive(gateway: &Gateway, stream: &Stream, args: &Map) -> Result<(), String> {
    let (config, agent) = (&gateway.config, stream.session.id.as_str());
    if !config.file_recv() {
        return Err("the master does not take files: set file_recv in its config".into());
    }
    let size = args.get("size").and_then(Value::as_int).and_then(|size| u64::try_from(size).ok());
    let digest = args.str("sha256").and_then(Digest::from_hex);
    let (Some(path), Some(size), Some(digest)) = (args.str("path").and_then(beneath), size, digest)
    else {
        return Err("cp.push needs a path without `..`, a size and a hash".into());
    };
    let most = config.file_recv_max_size();
    if size > most.saturating_mul(1 << 20) {
        return Err(format!("the file is over the master's file_recv_max_size of {most} MB"));
    }
    // The blob is named by agent and content, so that a push of the same file resumes.
    let name = Digest::of(format!("{digest} {agent}").as_bytes()).to_string();
    let claim = gateway.traffic.claim(&name, &gateway.runtime).await;
    let _claim = claim.ok_or("this file is being sent already")?;
    let path = Path::new(agent).join("files").join(path);
    let destination = config.cachedir().join("minions").join(&path);
    let stored = Push { name, path, destination, size, digest }.run(gateway, stream).await;
    stored.map_err(|error| format!("the master cannot store the file: {error}"))
}

/// The path as a relative one, if it stays beneath where it is put.
fn beneath(path: &str) -> Option<PathBuf> {
    let steps = Path::new(path.trim_start_matches('/')).components();
    let plain = steps.clone().all(|step| matches!(step, Component::Normal(_)));
    (plain && steps.clone().next().is_some()).then(|| steps.collect())
}

struct Push {
    name: String,
    /// Beneath `minions`.
    path: PathBuf,
    destination: PathBuf,
    size: u64,
    digest: Digest,
}

impl Push {
    async fn run(self, gateway: &Gateway, stream: &Stream) -> io::Result<()> {
        let (runtime, share) = (&gateway.runtime, Share::of(&gateway.traffic));
        let (blobs, name) = (gateway.blobs.clone(), self.name.clone());
        let (blob, mut extent) =
            runtime.unblock(move || blobs.resume(Area::Transfers, &name, false)).await?;
        stream.resume(extent.length);
        let received = loop {
            let mut bytes = match stream.next(extent.length, &share).await {
                Arrival::Closed => return Err(io::ErrorKind::ConnectionAborted.into()),
                Arrival::Bytes(bytes) if extent.length < self.size => bytes,
                _ => break Ok(extent.length),
            };
            // A file that has grown since it was hashed, as a log does, is cut to that size.
            bytes.truncate(usize::try_from(self.size - extent.length).unwrap_or(usize::MAX));
            let blob = blob.clone();
            let append = move || {
                let after = blob.append(extent, &bytes)?;
                blob.checkpoint(after).map(|()| after)
            };
            match runtime.unblock(append).await {
                Ok(after) => extent = after,
                Err(error) => break Err(error),
            }
        };
        let blobs = gateway.blobs.clone();
        let finish = move || {
            let placed = received
                .and_then(|length| self.place(&*blobs, length))
                .and_then(|()| self.publish(&*blobs));
            blobs.remove(Area::Transfers, &self.name);
            placed
        };
        runtime.unblock(finish).await
    }

    fn publish(&self, blobs: &dyn Blobs) -> io::Result<()> {
        let Some(shared) = blobs.shared() else { return Ok(()) };
        let (blob, extent) = shared.take(Area::Transfers, &self.name, true)?;
        if extent.length != self.size {
            return Err(io::Error::other("it is being sent to another master too"));
        }
        let path = self.path.as_os_str().as_encoded_bytes();
        blob.publish(extent, &format!("{PUSHED}{}", Digest::of(path)), path)
    }

    fn place(&self, blobs: &dyn Blobs, length: u64) -> io::Result<()> {
        self.destination.parent().map_or(Ok(()), fs::create_dir_all)?;
        let (mut file, mut hash) = (Replacement::new(&self.destination)?, Hasher::default());
        let mut reading = Reading::unchecked(blobs, Area::Transfers, &self.name, 0..length)?;
        let mut part = Vec::new();
        while reading.read_into(&mut part)? {
            hash.update(&part);
            file.file().write_all(&part)?;
        }
        if hash.finish() != self.digest {
            return Err(io::Error::other("it changed while it was being sent"));
        }
        file.commit()
    }
}
