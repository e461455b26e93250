//! `cp.push`: takes a file from an agent, into `CACHEDIR/minions/ID/files/PATH`.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Component, Path, PathBuf};

use pinch_config::Config;
use pinch_os::durable::{private_folder, sync_folder};
use pinch_roots::Digest;
use pinch_value::{Map, Value};
use smol::unblock;

use super::streams::{Arrival, Share, Stream};
use crate::daemon::Master;

pub fn partial_folder(config: &Config) -> PathBuf {
    config.cachedir().join("pushing")
}

pub(super) async fn receive(master: &Master, stream: &Stream, args: &Map) -> Result<(), String> {
    let (config, agent) = (&master.config, stream.session.id.as_str());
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
    // One agent's parts of one content.
    let name = Digest::of(format!("{digest} {agent}").as_bytes()).to_string();
    let _claim = master.traffic.claim(&name).await.ok_or("this file is being sent already")?;
    let destination = config.cachedir().join("minions").join(agent).join("files").join(path);
    let push = Push { partial: partial_folder(config).join(name), destination, size, digest };
    push.run(stream, &Share::of(&master.traffic))
        .await
        .map_err(|error| format!("the master cannot store the file: {error}"))
}

/// The path as a relative one, if it stays beneath where it is put.
fn beneath(path: &str) -> Option<PathBuf> {
    let steps = Path::new(path.trim_start_matches('/')).components();
    let plain = steps.clone().all(|step| matches!(step, Component::Normal(_)));
    (plain && steps.clone().next().is_some()).then(|| steps.collect())
}

struct Push {
    partial: PathBuf,
    destination: PathBuf,
    size: u64,
    digest: Digest,
}

impl Push {
    async fn run(self, stream: &Stream, share: &Share) -> io::Result<()> {
        let partial = self.partial.clone();
        let (mut file, mut length) = unblock(move || {
            partial.parent().map_or(Ok(()), private_folder)?;
            let file = File::options().read(true).append(true).create(true).open(partial)?;
            file.metadata().map(|known| (file, known.len()))
        })
        .await?;
        stream.resume(length);
        loop {
            match stream.next(length, share).await {
                Arrival::Closed => return Err(io::ErrorKind::ConnectionAborted.into()),
                Arrival::Bytes(bytes) if length < self.size => {
                    length += bytes.len() as u64;
                    file = unblock(move || file.write_all(&bytes).map(|()| file)).await?;
                }
                // A file that has grown since it was hashed, as a log does, is cut to that size.
                _ => return unblock(move || self.finish(file)).await,
            }
        }
    }

    fn finish(&self, mut file: File) -> io::Result<()> {
        file.set_len(self.size)?;
        file.rewind()?;
        if Digest::of_reader(&mut (&file).take(self.size))? != self.digest {
            fs::remove_file(&self.partial)?;
            return Err(io::Error::other("it changed while it was being sent"));
        }
        file.sync_all()?;
        let folder = self.destination.parent().unwrap_or(&self.destination);
        fs::create_dir_all(folder)?;
        fs::rename(&self.partial, &self.destination)?;
        sync_folder(folder)
    }
}
