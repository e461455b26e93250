//! States about what is at a path: links, copies, moves, presence and absence.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinch_os::file_time;
use pinch_os::place::Follow;
use pinch_runtime::{Doing, Report, Result, Step, fail, states};
use pinch_value::{Map, Value, map};

use super::{folder_mode, foreseen, provide_parent};
use crate::disk::path::{UserPath, follow, look, normalize, place};
use crate::disk::perms::{Account, Mode, Perms, group_name, user_name};
use crate::disk::replace::{Access, mode_of};
use crate::disk::tree;
use crate::hash::Algorithm;

states! {
    /// Makes sure that a path is a symbolic link to `target`. Another link is replaced in one step.
    /// A file or folder in the way is renamed to `backupname`, or with `force` removed; `atomic`
    /// allows that for a file. `mode` is for the folders that `makedirs` creates.
    #[lacks = "disallow_copy_and_unlink follow_symlinks=True"]
    #[ignores = "win_owner win_perms win_deny_perms win_inheritance *"]
    "file.symlink" fn symlink(
        step, name: UserPath, target: PathBuf, force: bool = false,
        backupname: Option<PathBuf> = None, makedirs: bool = false, user: Option<Account> = None,
        group: Option<Account> = None, mode: Option<Mode> = None, atomic: bool = false,
        inherit_user_and_group: bool = false, owner: Option<Account> = None,
    ) {
        let name = name.absolute()?;
        let old = look(name)?;
        let (mut user, mut group) = (user.or(owner), group);
        if let Some(old) = old.as_ref().filter(|old| inherit_user_and_group && old.is_symlink()) {
            let Access { uid, gid, .. } = Access::of(old);
            user = user.or(uid.map(user_name).map(Account));
            group = group.or(gid.map(group_name).map(Account));
        }
        let perms = owner_with_group(step, user, group)?.with_mode(mode);
        let force = force || atomic && old.is_some_and(|old| !old.is_dir());
        Link { target: &target, perms: &perms, makedirs, force, backup: backupname.as_deref() }
            .apply(step, name)
    }

    /// Makes sure that a path is a hard link to the file `target`. Another hard link is replaced,
    /// and with `force` any file. The owner and `dir_mode` are for the folders of `makedirs`.
    #[ignores = "*"]
    "file.hardlink" fn hardlink(
        step, name: UserPath, target: UserPath, force: bool = false, makedirs: bool = false,
        user: Option<Account> = None, group: Option<Account> = None, dir_mode: Option<Mode> = None,
        owner: Option<Account> = None,
    ) {
        let (name, target) = (name.absolute()?, target.absolute()?);
        let link = format!("{} -> {}", name.display(), target.display());
        let Some(file) = look(target)?.filter(|it| !it.is_dir()) else {
            if foreseen::may_differ(step, target) {
                foreseen::note(step, name);
                return Ok(foreseen::waiting(target));
            }
            fail!("The target of the hard link {link} is missing, or is a directory");
        };
        let old = look(name)?;
        let mut changes = map! { "new" => name };
        match &old {
            Some(old) if (old.dev(), old.ino()) == (file.dev(), file.ino()) => {
                return Ok(Report::unchanged(format!("Hard link {link} is present")));
            }
            Some(old) if old.is_dir() => fail!("{} is a directory", name.display()),
            Some(old) if old.nlink() == 1 && !force => {
                fail!("{} exists where the hard link should be; set force", name.display());
            }
            Some(old) if old.nlink() == 1 => {
                changes.insert("forced", "File for hard link was forcibly replaced");
            }
            _ => {}
        }
        if step.test {
            foreseen::note(step, name);
            let changes = if old.is_none() { changes } else { Map::new() };
            return Ok(Report::pending(format!("Hard link {link} is set for creation"), changes));
        }
        let perms = owner_with_group(step, user.or(owner), group)?.with_mode(dir_mode);
        provide_parent(name, makedirs.then_some(&perms))?;
        tree::hard_link(target, name)?;
        Ok(Report::changed(format!("Created new hard link {link}"), changes))
    }

    /// Makes sure that there is no file, link or folder at a path. As in Salt, the other arguments
    /// have no effect: formulas switch one state between this and `file.managed` or `file.symlink`.
    #[ignores = "*"]
    "file.absent" fn absent(
        step, name: UserPath, source: Value = Value::Null, contents: Value = Value::Null,
        template: Value = Value::Null, context: Value = Value::Null, defaults: Value = Value::Null,
        user: Value = Value::Null, group: Value = Value::Null, mode: Value = Value::Null,
        makedirs: Value = Value::Null, target: Value = Value::Null, force: Value = Value::Null,
    ) {
        drop([source, contents, template, context, defaults, user, group, mode, makedirs, target, force]);
        let name = name.absolute()?;
        let (shown, changes) = (name.display(), map! { "removed" => name });
        let Some(metadata) = look(name)? else {
            return Ok(Report::unchanged(format!("File {shown} is not present")));
        };
        let kind = if metadata.is_dir() { "Directory" } else { "File" };
        if metadata.is_dir() {
            tree::refuse_root(name)?;
        }
        if step.test {
            return Ok(Report::pending(format!("{kind} {shown} is set for removal"), changes));
        }
        tree::remove(name)?;
        Ok(Report::changed(format!("Removed {} {shown}", kind.to_lowercase()), changes))
    }

    /// Fails unless a path exists.
    #[ignores = "*"]
    "file.exists" fn exists(step, name: UserPath) {
        foreseen::needing(step, &name, &|| match name.exists() {
            true => Ok(Report::unchanged(format!("Path {} exists", name.display()))),
            false => fail!("Specified path {} does not exist", name.display()),
        })
    }

    /// Fails if a path exists.
    #[ignores = "*"]
    "file.missing" fn missing(_step, name: UserPath) {
        if name.exists() {
            fail!("Specified path {} exists", name.display());
        }
        Ok(Report::unchanged(format!("Path {} is missing", name.display())))
    }

    /// Creates an empty file unless there is one, and sets its times: to now, or to seconds since
    /// 1970.
    "file.touch" fn touch(
        step, name: UserPath, atime: Option<f64> = None, mtime: Option<f64> = None,
        makedirs: bool = false,
    ) {
        let name = name.absolute()?;
        let (shown, old) = (name.display(), follow(name)?.1);
        tree::stamps(atime, mtime)?;
        let has = |wanted: Option<f64>, time| wanted.is_none_or(|it| (it - file_time::seconds(time)).abs() < 1e-3);
        if (atime.is_some() || mtime.is_some())
            && old.as_ref().is_some_and(|old| {
                has(atime, file_time::accessed(old)) && has(mtime, file_time::modified(old))
            })
        {
            return Ok(Report::unchanged(format!("File {shown} exists and has the correct times")));
        }
        let changes = map! { if old.is_some() { "touched" } else { "new" } => name };
        if step.test {
            if old.is_none() {
                foreseen::note(step, name);
            }
            return Ok(Report::pending(format!("File {shown} is set to be touched"), changes));
        }
        provide_parent(name, makedirs.then(Perms::default).as_ref())?;
        tree::touch(name, atime, mtime)?;
        let done = if old.is_some() { "Updated times on" } else { "Created empty file" };
        Ok(Report::changed(format!("{done} {shown}"), changes))
    }

    /// Copies a local file or folder to `name`, unless something is there. With `force` that is
    /// replaced. The copy has the source's mode, and with `preserve` its owner too. With `subdir`,
    /// a folder at `name` gets the copy inside it.
    #[ignores = "*"]
    "file.copy" fn copy(
        step, name: UserPath, source: UserPath, force: bool = false, makedirs: bool = false,
        preserve: bool = false, user: Option<Account> = None, group: Option<Account> = None,
        mode: Option<Mode> = None, dir_mode: Option<Mode> = None, subdir: bool = false,
        owner: Option<Account> = None,
    ) {
        let mut name = name.absolute()?.to_owned();
        let Ok(original) = source.metadata() else {
            if foreseen::may_differ(step, &source) {
                foreseen::note(step, &name);
                return Ok(foreseen::waiting(&source));
            }
            fail!("Source file \"{}\" is not present", source.display());
        };
        let own_mode = Mode(mode_of(&original));
        let perms = match preserve {
            true => Perms { access: Access::of(&original), ..Perms::default() },
            false => owner_with_group(step, user.or(owner), group)?,
        };
        let access = |read: &fs::Metadata| match preserve {
            true => Access::of(read),
            false => perms.with_mode(mode).access.or(perms.access.with_mode_of(read)),
        };
        let perms = Perms { access: access(&original), ..perms.clone() };
        if subdir && name.is_dir() {
            name.extend(source.file_name());
        }
        let what = format!("\"{}\" to \"{}\"", source.display(), name.display());
        let old = look(&name)?;
        if old.is_some() && !force {
            return Ok(not_overwritten(&name));
        }
        tree::refuse_nested(&source, &name)?;
        place(&source, Follow::ToRead)?;
        if step.test {
            foreseen::note(step, &name);
            return Ok(Report::pending(format!("Would copy {what}"), Map::new()));
        }
        let dir_mode = dir_mode.or(perms.access.mode.map(Mode).map(folder_mode));
        provide_parent(&name, makedirs.then(|| perms.with_mode(dir_mode)).as_ref())?;
        if !original.is_dir() && old.as_ref().is_some_and(|old| old.is_dir()) {
            tree::remove(&name)?;
        }
        if original.is_dir() {
            tree::replace_tree(&source, &name, perms.access)?;
            tree::enforce_on_folder(&name, &perms)?;
        } else if !is_copy(&source, &name, perms.access)? {
            tree::copy_file(&source, &name, &access)?;
        }
        let mut changes = map! { name.as_path() => &*source };
        if !preserve {
            let own = Access { mode: Some(own_mode.0), ..Access::of_process() };
            changes.extend(perms.describe(perms.access.except(own)));
        }
        Ok(Report::changed(format!("Copied {what}"), changes))
    }

    /// Moves `source` to `name`, if the source is there and nothing is in the way. With `force`,
    /// what is in the way is replaced.
    #[ignores = "*"]
    "file.rename" fn rename(
        step, name: UserPath, source: UserPath, force: bool = false, makedirs: bool = false,
    ) {
        let (name, from) = (name.absolute()?, source.display());
        let Some(moved) = look(&source)? else {
            if foreseen::may_differ(step, &source) && (force || !name.exists()) {
                foreseen::note(step, name);
                return Ok(foreseen::waiting(&source));
            }
            return Ok(Report::unchanged(format!(
                "Source file \"{from}\" has already been moved out of place"
            )));
        };
        let old = look(name)?;
        if old.is_some() && !force {
            return Ok(not_overwritten(name));
        }
        tree::refuse_nested(&source, name)?;
        let what = format!("\"{from}\" to \"{}\"", name.display());
        if step.test {
            foreseen::note(step, name);
            return Ok(Report::pending(format!("Would move {what}"), Map::new()));
        }
        provide_parent(name, makedirs.then(Perms::default).as_ref())?;
        if old.is_some_and(|old| old.is_dir() || moved.is_dir()) {
            tree::remove(name)?;
        }
        tree::relocate(&source, name)?;
        Ok(Report::changed(format!("Moved {what}"), map! { name => &*source }))
    }
}

fn not_overwritten(name: &Path) -> Report {
    Report::unchanged(format!(
        "The target file \"{}\" exists and will not be overwritten",
        name.display()
    ))
}

/// A forced copy counts as a change each time, as in Salt, but need not wear the flash.
fn is_copy(source: &Path, path: &Path, access: Access) -> Result<bool> {
    let Some(there) = look(path)?.filter(|there| there.is_file()) else { return Ok(false) };
    let (lacking, hash) = (access.lacking_in(&there), Algorithm::named("sha256")?);
    Ok(!lacking.has_owner()
        && lacking.mode.is_none()
        && there.len() == source.metadata()?.len()
        && hash.of_file(source)? == hash.of_file(path)?)
}

/// For links and copies, a user without a group brings the user's own.
fn owner_with_group(
    step: &Step<'_>,
    user: Option<Account>,
    group: Option<Account>,
) -> Result<Perms> {
    let mut perms = Perms::new(user, group, step.test)?;
    if let (Some(uid), None) = (perms.access.uid, perms.access.gid)
        && let Some(user) = pinch_os::accounts::user_by_id(uid).doing("look up user", uid)?
    {
        (perms.access.gid, perms.group) = (Some(user.gid), group_name(user.gid));
    }
    Ok(perms)
}

pub struct Link<'a> {
    pub target: &'a Path,
    /// The mode is for new folders.
    pub perms: &'a Perms,
    pub makedirs: bool,
    pub force: bool,
    pub backup: Option<&'a Path>,
}

impl Link<'_> {
    pub fn apply(&self, step: &Step<'_>, name: &Path) -> Result<Report> {
        let (old, link) = (look(name)?, format!("{} -> {}", name.display(), self.target.display()));
        let pending = |changes| {
            foreseen::note(step, name);
            Ok(Report::pending(format!("Symlink {link} is set for creation"), changes))
        };
        match &old {
            Some(old) if old.is_symlink() => {
                if normalize(&fs::read_link(name)?) == normalize(self.target) {
                    return self.keep(step, name, old);
                } else if step.test {
                    return pending(map! { "change" => name });
                }
            }
            Some(_) if !self.force && self.backup.is_none() => {
                fail!(
                    "{} exists where the symlink should be; set force or backupname",
                    name.display()
                );
            }
            Some(old) => {
                self.clear_the_way(name, old.is_dir(), step.test)?;
                if step.test {
                    return pending(Map::new());
                }
            }
            None if step.test => return pending(map! { "new" => name }),
            None => provide_parent(name, self.makedirs.then_some(self.perms))?,
        }
        tree::link(self.target, name, self.perms.access)?;
        Ok(Report::changed(format!("Created new symlink {link}"), map! { "new" => name }))
    }

    fn keep(&self, step: &Step<'_>, name: &Path, link: &fs::Metadata) -> Result<Report> {
        let shown = name.display();
        if self.perms.enforce(name, link, step.test)?.is_empty() {
            return Ok(Report::unchanged(format!("Symlink {shown} is present")));
        }
        let Access { uid, gid, .. } = self.perms.access.or(Access::of(link));
        let (user, group) =
            (user_name(uid.unwrap_or_default()), group_name(gid.unwrap_or_default()));
        let changes = map! { "ownership" => format!("{user}:{group}") };
        Ok(match step.test {
            true => Report::pending(
                format!("The ownership of symlink {shown} would be changed"),
                changes,
            ),
            false => Report::changed(format!("Set ownership of symlink {shown}"), changes),
        })
    }

    fn clear_the_way(&self, name: &Path, is_folder: bool, test: bool) -> Result<()> {
        let Some(backup) = self.backup.map(|backup| name.with_file_name(backup)) else {
            // A file gives way to the link in one step.
            return if is_folder && !test { tree::remove(name).map(drop) } else { Ok(()) };
        };
        if look(&backup)?.is_some() && !self.force {
            fail!(
                "{} exists where the backup should go; set force: True to replace it",
                backup.display()
            );
        }
        tree::refuse_nested(name, &backup)?;
        if test {
            return Ok(());
        }
        tree::remove(&backup)?;
        tree::relocate(name, &backup)
    }
}
