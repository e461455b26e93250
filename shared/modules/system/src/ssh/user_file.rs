//! A file that belongs to a user, changed by root without lending that user root's rights.
//!
//! Whoever owns a folder can make a name in it lead anywhere, at any moment. So unless root alone
//! controls the whole path, the file is read and written on a thread that has only the user's
//! rights, and the kernel refuses whatever the user could not do.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use pinch_files::text::{Save, TextFile};
use pinch_os::accounts::User;
use pinch_os::changes::{self, Change};
use pinch_os::place::{Follow, Place};
use pinch_runtime::{Doing, Error, Result};
use rustix::process::{Gid, Uid, geteuid, getgid, getuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use crate::limits::LINKS_FOLLOWED;
use crate::machine;

pub struct UserFile {
    pub path: PathBuf,
    user: User,
}

impl UserFile {
    /// `config` is relative to the home, and may hold sshd's `%u`, `%h` and `%%`.
    pub fn new(user: User, config: &str) -> Self {
        let home = user.home.to_string_lossy();
        let parts = config.split("%%").map(|it| it.replace("%u", &user.name).replace("%h", &home));
        Self { path: user.home.join(parts.collect::<Vec<_>>().join("%")), user }
    }

    pub fn read(&self) -> Result<Vec<String>> {
        self.safely(&|_| machine::read_lines(&self.path))
    }

    /// A new file gets `mode`, and it and a new folder in the home belong to the user.
    pub fn write(&self, lines: &[String], mode: u32) -> Result<()> {
        // Here, since the user's thread has no way into the undo log.
        if changes::is_witnessed() {
            changes::announce_folders(self.path.parent().unwrap_or(&self.path))?;
            changes::announce(&Place::new(&self.path, Follow::ToChange)?.path, Change::Name)?;
        }
        let written = self.safely(&|as_root| {
            let folder = self.path.parent().unwrap_or(&self.path);
            let (new_folder, in_home) = (!folder.exists(), folder.starts_with(&self.user.home));
            let created = DirBuilder::new()
                .recursive(true)
                .mode(if in_home { 0o700 } else { 0o755 })
                .create(folder);
            created.doing("create", folder.display())?;
            let file = TextFile::open(&self.path)?;
            let is_new = !file.exists();
            file.save(
                &machine::join_lines(lines),
                &Save { new_mode: Some(mode), ..Save::default() },
            )?;
            // The folder goes last: from then on the user could swap what is in it.
            for (path, new) in [(self.path.as_path(), is_new), (folder, new_folder && in_home)] {
                if new && as_root {
                    let given =
                        std::os::unix::fs::lchown(path, Some(self.user.uid), Some(self.user.gid));
                    given.doing("set the owner of", path.display())?;
                }
            }
            Ok(Vec::new())
        });
        written.map(drop)
    }

    /// `work` is told whether it acts as root.
    fn safely(&self, work: &(dyn Fn(bool) -> Result<Vec<String>> + Sync)) -> Result<Vec<String>> {
        let is_root = geteuid().is_root();
        let mut links = LINKS_FOLLOWED;
        if !is_root || self.user.uid == 0 || only_root_controls(&self.path, &mut links) {
            return work(is_root);
        }
        let as_user = || {
            take_rights_of(&self.user).doing("act as", &self.user.name)?;
            work(false)
                .map_err(|it| Error::failed(format_args!("{it} (acting as {})", self.user.name)))
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, as_user)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// Changes the calling thread alone. Its real ids stay root's, so the user cannot signal it.
fn take_rights_of(user: &User) -> io::Result<()> {
    let groups: Vec<_> = user.groups()?.into_iter().map(Gid::from_raw).collect();
    set_thread_groups(&groups)?;
    set_thread_res_gid(getgid(), Gid::from_raw(user.gid), getgid())?;
    Ok(set_thread_res_uid(getuid(), Uid::from_raw(user.uid), getuid())?)
}

/// Whether nobody but root can change where a path leads.
fn only_root_controls(path: &Path, links: &mut usize) -> bool {
    let mut reached = PathBuf::new();
    for component in path.components() {
        reached.push(component);
        match fs::symlink_metadata(&reached) {
            Err(error) => return error.kind() == io::ErrorKind::NotFound,
            Ok(found) if found.is_symlink() => {
                let Some((left, target)) = links.checked_sub(1).zip(fs::read_link(&reached).ok())
                else {
                    return false;
                };
                *links = left;
                reached.set_file_name(target);
                if !only_root_controls(&reached, links) {
                    return false;
                }
            }
            Ok(found) if found.is_dir() && (found.uid() != 0 || found.mode() & 0o022 != 0) => {
                return false;
            }
            Ok(_) => {}
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_others_can_write_to_is_not_roots_alone() {
        assert!(only_root_controls(Path::new("/etc/no-such-folder/keys"), &mut 0));
        assert!(!only_root_controls(Path::new("/tmp/no-such-folder/keys"), &mut 0));
    }

    #[test]
    fn links_are_followed_up_to_the_limit() {
        // The path passes one link, `self`, and ends outside the folder that it leads to.
        let path = Path::new("/proc/mounts");
        assert!(!only_root_controls(path, &mut 1));
        assert_eq!(only_root_controls(path, &mut 2), geteuid().is_root());
    }
}
