//! `pinch-master --move-store`: copies a stopped master's state to PostgreSQL.
//!
//! Blobs go first, and those that are there already are passed over. The rows follow in one
//! transaction, so the database holds either no fleet or all of it. SQLite only ever opens a copy.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pinch_archive::Archive;
use pinch_config::Config;
use pinch_proto::Epoch;
use pinch_roots::{Digest, Hasher};

use crate::fleet::keyring::Keyring;
use crate::limits::{MOVE_PATIENCE, READ_BYTES};
use crate::mirror::{Stored, share_modules};
use crate::operations::share_recording;
use crate::store::blobs::{Area, Blob, Blobs, Extent, Folders, STAGED, Shared, Whole};
use crate::store::postgres::{Chunks, MOVED, Occupancy, Server, first_keys_memo};
use crate::store::sqlite::{DATABASE_NAME, Database};
use crate::store::{self, Backend, Reads, Write};
use crate::{reactor, schedule};

/// In `state_dir`, while the move lasts.
const SCRATCH: &str = "moving";

const COMMAND: &str = "pinch-master --move-store";

/// Refuses to start a fleet afresh beside one that has not been moved. The schema must be there.
pub fn check_unmoved(config: &Config, server: &Server) -> store::Result<()> {
    let (path, there) = (config.state_dir().join(DATABASE_NAME), server.reader());
    if !path.exists() || there.memo(MOVED.into())?.is_some() {
        return Ok(());
    }
    // One that cannot be read may well have agents.
    if !Database::reader(&path).and_then(|here| here.has_agents()).unwrap_or(true) {
        return Ok(());
    }
    let shown = path.display();
    if there.has_agents()? {
        log::warn!("{shown} has agents of its own, and is not used, since the store is {server}");
        return Ok(());
    }
    Err(store::Error::Setup(format!(
        "{shown} has this master's agents and jobs, and {server} has none. Run `{COMMAND}` to copy \
         them there, or move that file away to start with none"
    )))
}

/// The caller holds the lock that a master does. Gives what to tell the operator.
pub fn move_store(config: &Config) -> Result<String, String> {
    let server = Server::from_config(config)?.ok_or("set `store` to PostgreSQL's URL first")?;
    let (server, path) =
        (server.with_patience(MOVE_PATIENCE), config.state_dir().join(DATABASE_NAME));
    if !path.exists() {
        return Err(format!("there is no {}, and so nothing to move", path.display()));
    }
    let scratch = Scratch(config.state_dir().join(SCRATCH));
    let fingerprint = scratch.fill(&path).map_err(|error| {
        format!("cannot copy {} into {}: {error}", path.display(), scratch.0.display())
    })?;
    // Opening checks the copy, and brings one of an earlier release to today's format.
    let copy = scratch.0.join(DATABASE_NAME);
    let here = Database::open(&copy, Epoch(0))
        .map_err(|why| why.replace(&*copy.to_string_lossy(), &path.to_string_lossy()))?;
    server.migrate(here.epoch()?)?;
    let (there, shown) = (server.connection(), path.display());
    let not_vacant = |occupancy| match occupancy {
        Occupancy::Moved => Ok(format!("{shown} has been moved to {server} already.\n")),
        Occupancy::HasAnother => Err(format!(
            "{server} holds another store, or {shown} as it was before it was used again; give an empty database"
        )),
        _ => Err(format!("a master has used {server}; stop it, and give an empty database")),
    };
    match there.occupancy(&fingerprint.0)? {
        Occupancy::Vacant => {}
        other => return not_vacant(other),
    }
    let unfinished =
        |why: String| format!("{why}\nThe store is not moved. `{COMMAND}` can be run again.");
    let (files, bytes) = copy_files(config, &here, &server).map_err(unfinished)?;
    let mut memos = memos(&config.state_dir());
    // No other master's key may become the cluster's, even if that master starts first.
    let keyring =
        Keyring::load(&config.pki_dir(), true, pinch_os::clock::unix_time().as_secs() as i64);
    memos.extend(keyring.map(|it| first_keys_memo(&it.fingerprints())));
    here.commit(&Vec::from_iter(&memos))?;
    let counts = match there.import(&here, &fingerprint.0).map_err(|it| unfinished(it.into()))? {
        Ok(counts) => counts,
        Err(other) => return not_vacant(other),
    };
    let count = |table: &str| counts.iter().find(|it| it.0 == table).map_or(0, |it| it.1);
    let mut said = format!("Moved {shown} to {server}, and read it all back:\n");
    for (what, table) in
        [("keys", "agents"), ("jobs", "jobs"), ("events", "events"), ("releases", "releases")]
    {
        said += &format!("  {what}: {}\n", count(table));
    }
    Ok(format!(
        "{said}  rows in all: {}\n  files: {files}, of {bytes} bytes\n\
         Start the master. The old store is as it was, and is no longer used.\n",
        counts.iter().map(|it| it.1).sum::<u64>()
    ))
}

struct Scratch(PathBuf);

impl Scratch {
    /// Copies a store's file with its log, and gives a hash of the two.
    fn fill(&self, store: &Path) -> io::Result<Digest> {
        let _ = fs::remove_dir_all(&self.0);
        pinch_os::durable::private_folder(&self.0)?;
        let mut hasher = Hasher::default();
        for name in [DATABASE_NAME.into(), format!("{DATABASE_NAME}-wal")] {
            let (from, to) = (store.with_file_name(&name), self.0.join(name));
            if from.exists() {
                fs::copy(from, &to)?;
                hasher.read_all(&mut File::open(to)?)?;
            }
        }
        Ok(hasher.finish())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// What a master that is alone leaves for the next in files.
fn memos(state: &Path) -> Vec<Write> {
    let times = fs::read(state.join(schedule::NAME)).ok().map(|it| (schedule::NAME.into(), it));
    let all =
        reactor::progress_memos(&state.join(reactor::PROGRESS_FOLDER)).into_iter().chain(times);
    all.map(|(name, value)| Write::PutMemo { name, value }).collect()
}

/// Copies all that is not in the database, and counts the blobs and their bytes.
fn copy_files(config: &Config, here: &Database, server: &Server) -> Result<(usize, u64), String> {
    let shared: Arc<dyn Shared> = Arc::new(Chunks::new(server));
    let (state, mut copied) = (config.state_dir(), Vec::new());
    let folders = Folders::new(&state, &config.cachedir());
    for area in [Area::Returns, Area::Transfers] {
        for name in folders.list(area).into_iter().map(|it| it.name) {
            match copy_blob(&folders, &shared, area, &name) {
                Ok(extent) => copied.push((area, name, extent)),
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    log::warn!("the file {name} is damaged, and is left behind");
                }
                Err(error) => return Err(format!("cannot copy the file {name}: {error}")),
            }
        }
    }
    for row in here.shells(false)?.into_iter().chain(here.shells(true)?) {
        let recording = share_recording(row.id, &state, &shared);
        let recording =
            recording.map_err(|it| format!("cannot copy the recording of {}: {it}", row.id))?;
        copied.extend(recording.map(|(name, extent)| (Area::Kept, name, extent)));
    }
    let archive = Archive::new(config);
    archive.share_through(Box::new(Stored(shared.clone())));
    archive.share_all().map_err(|error| format!("cannot copy the releases: {error}"))?;
    share_modules(config, &shared, None)
        .map_err(|it| format!("cannot copy the synced modules: {it}"))?;
    check(&shared, &copied).map_err(|error| format!("cannot read back what was copied: {error}"))
}

/// A staged file has no checkpoint, and ends where its bytes do.
struct Staged(Arc<dyn Blob>, u64);

impl Read for Staged {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(into, self.1).inspect(|count| self.1 += *count as u64)
    }
}

/// One that is still arriving goes as far as its checkpoint, where its agent resumes.
fn copy_blob(from: &Folders, to: &Arc<dyn Shared>, area: Area, name: &str) -> io::Result<Extent> {
    let (blob, extent) = from.open(area, name)?;
    if name.starts_with(STAGED) {
        return to.put(
            area,
            name,
            &[],
            &mut io::BufReader::with_capacity(READ_BYTES, Staged(blob, 0)),
        );
    } else if to.open(area, name).is_ok_and(|(_, there)| there == extent) {
        return Ok(extent);
    }
    to.put(area, name, &[], &mut Whole::open(from, area, name)?.0)
}

/// Makes every blob durable and reads it against its checksum. Those `copied` must be among them.
fn check(shared: &Arc<dyn Shared>, copied: &[(Area, String, Extent)]) -> io::Result<(usize, u64)> {
    let (mut count, mut bytes) = (0, 0);
    for area in [Area::Returns, Area::Transfers, Area::Kept] {
        let names = shared.names(area, "")?;
        shared.touch(area, &names)?;
        for name in names {
            let read = io::copy(&mut Whole::open(&**shared, area, &name)?.0, &mut io::sink());
            if read.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidData) {
                // So that the next try copies it again.
                shared.remove(area, &name);
            }
            bytes += read.map_err(|error| io::Error::other(format!("{name}: {error}")))?;
            count += 1;
        }
    }
    for (area, name, extent) in copied {
        if shared.open(*area, name)?.1 != *extent {
            return Err(io::Error::other(format!("{name} is not what was sent")));
        }
    }
    Ok((count, bytes))
}
