//! Random changes to a tree, each announced and then made as the file states make it.

use std::io;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use pinch_os::changes::Change;
use pinch_undo::{Access, Disk, Kind, Log};

use crate::disk::SimDisk;

pub struct Changer<'a> {
    pub disk: &'a SimDisk,
    /// `None` while the tree is first laid out.
    pub log: Option<&'a mut Log>,
}

/// Few names, so that steps meet one another's work.
fn any_path(rng: &mut Rng) -> PathBuf {
    let mut path = PathBuf::from(["/etc", "/var/app"][rng.usize(..2)]);
    (0..rng.u8(1..=3)).for_each(|_| path.push(["a", "b"][rng.usize(..2)]));
    path
}

impl Changer<'_> {
    fn announce(&mut self, path: &Path, change: Change<'_>) {
        if let Some(log) = &mut self.log {
            log.before(path, change).expect("the log has room");
        }
    }

    fn sync_beside(&self, path: &Path) -> io::Result<()> {
        self.disk.sync(path.parent().unwrap())
    }

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.announce(from, Change::Move(to));
        self.disk.rename(from, to)?;
        self.sync_beside(to).and(self.sync_beside(from))
    }

    pub fn replace(&mut self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let temporary = path.with_file_name(".pinch-1-new");
        self.announce(&temporary, Change::Growth);
        self.disk.write(&temporary, 0, contents)?;
        self.disk.sync(&temporary)?;
        self.rename(&temporary, path).inspect_err(|_| drop(self.remove(&temporary)))
    }

    fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.announce(path, Change::Name);
        remove_all(self.disk, path)?;
        self.sync_beside(path)
    }

    /// One that does not fit the tree fails, perhaps halfway.
    pub fn make_any_change(&mut self, rng: &mut Rng) -> io::Result<()> {
        let disk = self.disk;
        let (path, entry) = disk.look(&any_path(rng))?;
        let (other, text) = (disk.look(&any_path(rng))?.0, rng.u32(..).to_string().into_bytes());
        match (rng.u8(..10), entry) {
            (0..2, _) => self.replace(&path, &text),
            (2..8, None) => {
                self.announce(&path, Change::Name);
                disk.make_folder(&path).and_then(|()| self.sync_beside(&path))
            }
            (_, None) => {
                self.announce(&path, Change::Name);
                let target = ["/etc", "/var/app", "/nowhere"][rng.usize(..3)];
                disk.make_link(target.as_bytes(), &path).and_then(|()| self.sync_beside(&path))
            }
            (2..4, Some(_)) => self.remove(&path),
            (4..6, Some(_)) if !other.starts_with(&path) => self.rename(&path, &other),
            (6, Some(entry)) if entry.kind == Kind::File => {
                self.announce(&path, Change::Growth);
                disk.write(&path, entry.size, &text)
            }
            (7, Some(entry)) if entry.kind == Kind::File => {
                self.announce(&path, Change::Contents);
                disk.truncate(&path, 0).and_then(|()| disk.write(&path, 0, &text))
            }
            (_, Some(entry)) => {
                self.announce(&path, Change::Access);
                let access = Access { uid: rng.u32(..3), mode: rng.u32(..0o1000), ..entry.access };
                disk.set_access(&path, entry.inode, &access)
            }
        }
    }
}

fn remove_all(disk: &SimDisk, path: &Path) -> io::Result<()> {
    for inner in disk.list(path).unwrap_or_default() {
        remove_all(disk, &inner)?;
    }
    disk.remove(path)
}
