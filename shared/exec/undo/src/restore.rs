//! Carries a log out, newest change first, and tells what came of it.

use std::io::{self, ErrorKind};
use std::path::Path;

use pinch_value::Sort;

use crate::disk::{Entry, Kind};
use crate::log::Log;
use crate::record::{Call, Record, Was, When, path_of};
use crate::trial::Device;

/// Beside a file that is being put back.
const TEMPORARY: &str = ".pinch-undo";

const SET_ID_BITS: u32 = 0o6000;

/// What undoing a run has done, or would do.
#[derive(Debug, Default, PartialEq)]
pub struct Account {
    pub why: String,
    /// Paths, services and the like.
    pub put_back: Vec<String>,
    /// The states that watched those.
    pub run_again: Vec<String>,
    /// What has no inverse, such as a command.
    pub lasting: Vec<String>,
    /// What should have been put back or run again, with why it was not.
    pub failed: Vec<String>,
}

type Records = [(u64, Record)];

impl Log {
    /// The records to carry out, in that order.
    fn tasks<'a>(&self, records: &'a Records, boot: &str) -> Vec<(u64, &'a Record)> {
        let (mut tasks, mut late, mut reacted) = (Vec::new(), Vec::new(), Vec::new());
        for (_, record) in records {
            match record {
                Record::Reacting(rank) => reacted.push(*rank),
                Record::Unchanged(rank) => reacted.retain(|it| it != rank),
                _ => {}
            }
        }
        for (index, (at, record)) in records.iter().enumerate().rev() {
            match record {
                Record::Path { .. } | Record::Call(Call { when: When::InTurn, .. }) => {
                    tasks.push((*at, record));
                }
                Record::Call(Call { when: When::IfAffected, what, rank, .. })
                    if self.has_call(what)
                        || boot == self.terms.boot && !reacted.contains(rank) => {}
                Record::Call(call) => late.push((call.rank, index)),
                _ => {}
            }
        }
        late.order();
        tasks.extend(late.into_iter().map(|(_, index)| (records[index].0, &records[index].1)));
        tasks
    }

    /// Does what has not been done yet. A log that takes no more records does not stop it: getting
    /// the device back matters more than not repeating a step.
    pub(crate) fn undo(&mut self, device: &dyn Device) -> io::Result<Account> {
        let mut records = self.read()?;
        let mut done: Vec<u64> = outcomes(&records).map(|(at, _)| at).collect();
        done.order();
        let mut news = Vec::new();
        for (at, record) in self.tasks(&records, &device.boot()) {
            if done.binary_search(&at).is_ok() {
                continue;
            }
            let problem = match record {
                Record::Path { path, was, .. } => {
                    self.restore(path_of(path), was, at).err().map(|error| error.to_string())
                }
                Record::Call(call) => device.perform(&call.action).err(),
                _ => None,
            };
            let kept = self.kept_file(at);
            let has_file = matches!(record, Record::Path { was: Was::There { .. }, .. });
            let is_spare = has_file && problem.is_none();
            let outcome = Record::Undone { at, problem };
            if self.append(&outcome).is_ok() && is_spare {
                let _ = self.disk.remove(&kept);
            }
            news.push((u64::MAX, outcome));
        }
        records.extend(news);
        let account = self.account(&records, None);
        // Power loss can leave a file that no record names.
        if account.failed.is_empty() {
            self.drop_kept_files();
        }
        Ok(account)
    }

    /// What undoing the run would do.
    pub fn preview(&mut self, boot: &str) -> io::Result<Account> {
        let records = self.read()?;
        Ok(self.account(&records, Some(boot)))
    }

    /// With a `boot`, it is of what is to be done in that boot; otherwise, of what has been.
    fn account(&self, records: &Records, boot: Option<&str>) -> Account {
        let why = self.undoing.clone().unwrap_or_default();
        let mut account = Account { why, ..Account::default() };
        let tried: Vec<(u64, Option<&String>)> = match boot {
            Some(boot) => self.tasks(records, boot).iter().map(|(at, _)| (*at, None)).collect(),
            None => outcomes(records).collect(),
        };
        for (at, problem) in tried {
            let Ok(index) = records.binary_search_by_key(&at, |it| it.0) else { continue };
            let (what, list) = match &records[index].1 {
                Record::Path { is_own: true, .. } if problem.is_none() => continue,
                Record::Path { path, .. } => {
                    (path_of(path).display().to_string(), &mut account.put_back)
                }
                Record::Call(Call { what, when: When::IfAffected, .. }) => {
                    (what.clone(), &mut account.run_again)
                }
                Record::Call(call) => (call.what.clone(), &mut account.put_back),
                _ => continue,
            };
            match problem {
                Some(problem) => account.failed.push(format!("{what}: {problem}")),
                None => list.push(what),
            }
        }
        account.put_back.order();
        account.put_back.dedup();
        for (_, record) in records {
            match record {
                Record::Lasting { rank, what } if self.lasting.contains(rank) => {
                    account.lasting.push(what.clone());
                }
                _ => {}
            }
        }
        account
            .failed
            .extend(self.is_damaged.then(|| "what a damaged part of the log held".into()));
        account
    }

    /// Safe to repeat, and safe if the change was never made or has been lost in part.
    fn restore(&self, path: &Path, was: &Was, at: u64) -> io::Result<()> {
        let disk = &*self.disk;
        let (real, now) = disk.look(path)?;
        let folder = path.parent().unwrap_or(path);
        match (was, now.filter(|_| real == path)) {
            (Was::There { .. }, _) if real != path => {
                Err(io::Error::other("a link has taken the place of its folder"))
            }
            (Was::There { entry, is_same }, now) => {
                self.put_back(path, entry, now, *is_same, &self.kept_file(at))?;
                disk.sync(folder)
            }
            // An earlier try may have got this far, and not have been synced.
            (Was::Absent, None) => disk.sync(folder).or(Ok(())),
            (Was::Absent, Some(_)) => match disk.remove(path) {
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                    Err(io::Error::other("it holds files that the run did not make, so it stays"))
                }
                removed => removed.and_then(|()| disk.sync(folder)),
            },
            (Was::At(from), now) => {
                let from = path_of(from);
                if now.is_some() && disk.look(from)? == (from.into(), None) {
                    disk.rename(path, from)?;
                }
                let _ = (disk.sync(folder), disk.sync(from.parent().unwrap_or(from)));
                Ok(())
            }
            (_, None) => Ok(()),
            (Was::Length(size), Some(now)) => {
                disk.truncate(path, now.size.min(*size)).and_then(|()| disk.sync(path))
            }
            (Was::Access(old), Some(now)) => {
                // Whoever owns the folder could have put a program of their own there.
                let is_risky = old.kind == Kind::File && old.access.mode & SET_ID_BITS != 0;
                let is_alike =
                    std::mem::discriminant(&old.kind) == std::mem::discriminant(&now.kind);
                if !is_alike || is_risky && now.inode != old.inode {
                    return Err(io::Error::other("something else has taken its place"));
                }
                disk.set_access(path, now.inode, &old.access).and_then(|()| disk.sync(path))
            }
        }
    }

    /// Whatever is there is replaced in one step.
    fn put_back(
        &self,
        path: &Path,
        old: &Entry,
        now: Option<Entry>,
        is_same: bool,
        kept: &Path,
    ) -> io::Result<()> {
        let (disk, temporary) = (&*self.disk, path.with_file_name(TEMPORARY));
        let is_there = |now: &Entry| match old.kind {
            Kind::Folder => now.kind == Kind::Folder,
            _ => {
                is_same && now.inode == old.inode && disk.look(kept).is_ok_and(|it| it.1.is_none())
            }
        };
        if now.as_ref().is_some_and(is_there) {
            return Ok(());
        } else if old.kind == Kind::Folder {
            return disk.make_folder(path);
        } else if is_same && disk.rename(kept, path).is_ok() {
            return Ok(());
        }
        disk.remove(&temporary)?;
        let made = match &old.kind {
            Kind::Link(target) => disk.make_link(target, &temporary).and_then(|()| {
                let link = disk.look(&temporary)?.1.filter(|it| it.kind == old.kind);
                disk.set_access(&temporary, link.ok_or(ErrorKind::NotFound)?.inode, &old.access)
            }),
            _ => disk.copy(kept, &temporary, Some(&old.access)),
        };
        let synced = made.and_then(|()| disk.sync(&temporary));
        let Err(error) = synced.and_then(|()| disk.rename(&temporary, path)) else { return Ok(()) };
        let _ = disk.remove(&temporary);
        // A file that is a mount point can only be overwritten, and so can one on a full disk.
        let is_stuck = matches!(error.kind(), ErrorKind::ResourceBusy | ErrorKind::StorageFull);
        if is_stuck && old.kind == Kind::File && now.is_some_and(|it| it.kind == Kind::File) {
            return disk.copy(kept, path, Some(&old.access)).and_then(|()| disk.sync(path));
        }
        Err(error)
    }
}

/// The offsets of the records that have been carried out, each with its problem if it had one.
fn outcomes(records: &Records) -> impl Iterator<Item = (u64, Option<&String>)> {
    records.iter().filter_map(|(_, record)| match record {
        Record::Undone { at, problem } => Some((*at, problem.as_ref())),
        _ => None,
    })
}
