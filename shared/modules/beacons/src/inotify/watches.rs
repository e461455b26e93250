//! One inotify instance, and the path behind each of its watches.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinch_runtime::{Doing, Result, fail};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::limits::{READ_EVENTS, WATCHES};

/// Room for many events; one with the longest name takes 272 bytes.
const BUFFER_BYTES: usize = 16 * 1024;

/// The kernel's number for a watch.
pub(super) type Id = i32;

pub(super) struct Change {
    pub(super) watch: Id,
    pub(super) flags: ReadFlags,
    /// The entry that changed, if the watch is on a folder.
    pub(super) name: Option<PathBuf>,
}

pub(super) struct Watches {
    fd: OwnedFd,
    /// Each watched path, with its watch and the place of its rule.
    by_path: BTreeMap<PathBuf, (Id, usize)>,
    /// Links and bind mounts give one file several paths.
    by_id: HashMap<Id, Vec<PathBuf>>,
}

impl Watches {
    pub(super) fn new() -> Result<Self> {
        let fd = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .doing("start", "inotify (is fs.inotify.max_user_instances too low?)")?;
        Ok(Self { fd, by_path: BTreeMap::new(), by_id: HashMap::new() })
    }

    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    pub(super) fn covers(&self, path: &Path) -> bool {
        self.by_path.contains_key(path)
    }

    /// The paths behind a watch, each with the place of its rule.
    pub(super) fn paths(&self, id: Id) -> Vec<(PathBuf, usize)> {
        let paths = self.by_id.get(&id).into_iter().flatten();
        paths.filter_map(|path| Some((path.clone(), self.by_path.get(path)?.1))).collect()
    }

    /// False if the path is watched already, or is not there.
    pub(super) fn add(&mut self, path: &Path, rule: usize, flags: WatchFlags) -> Result<bool> {
        if self.covers(path) {
            return Ok(false);
        }
        if self.by_path.len() == WATCHES {
            fail!("more than {WATCHES} folders would be watched; leave some out with exclude");
        }
        let id = match inotify::add_watch(&self.fd, path, flags) {
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok(false),
            Err(Errno::NOSPC) => {
                fail!("the system allows no more watches; raise fs.inotify.max_user_watches")
            }
            other => other.doing("watch", path.display())?,
        };
        self.by_path.insert(path.into(), (id, rule));
        self.by_id.entry(id).or_default().push(path.into());
        Ok(true)
    }

    /// Stops watching a path and all that is under it.
    pub(super) fn remove_tree(&mut self, root: &Path) {
        let under =
            self.by_path.range(root.to_owned()..).take_while(|(path, _)| path.starts_with(root));
        for (path, id) in under.map(|(path, (id, _))| (path.clone(), *id)).collect::<Vec<_>>() {
            self.by_path.remove(&path);
            let paths = self.by_id.entry(id).or_default();
            paths.retain(|other| *other != path);
            if paths.is_empty() {
                self.by_id.remove(&id);
                // This fails if the kernel has ended the watch already, which is as good.
                let _ = inotify::remove_watch(&self.fd, id);
            }
        }
    }

    /// The changes that are waiting, up to about [`READ_EVENTS`].
    pub(super) fn changes(&self) -> Result<Vec<Change>> {
        let mut buffer = [MaybeUninit::uninit(); BUFFER_BYTES];
        let mut reader = inotify::Reader::new(&self.fd, &mut buffer);
        let mut changes = Vec::new();
        while changes.len() < READ_EVENTS || !reader.is_buffer_empty() {
            let event = match reader.next() {
                Err(Errno::AGAIN) => break,
                other => other.doing("read", "inotify")?,
            };
            let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).into());
            changes.push(Change { watch: event.wd(), flags: event.events(), name });
        }
        Ok(changes)
    }
}
