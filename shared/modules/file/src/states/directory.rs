//! `file.directory`.

use std::path::{Path, PathBuf};

use pinch_runtime::{Error, OneOrMany, Report, Result, Step, fail, states};
use pinch_value::{Map, map};

use super::clean::{Keep, Patterns};
use super::{foreseen, provide_parent};
use crate::disk::path::{UserPath, follow, look};
use crate::disk::perms::{Account, Mode, Perms};
use crate::disk::replace::Access;
use crate::disk::tree::{make_folders, refuse_nested, relocate, remove, walk};
use crate::limits::LISTED_PATHS;

const RECURSE_WORDS: [&str; 6] = ["user", "group", "mode", "ignore_files", "ignore_dirs", "silent"];

states! {
    /// Makes sure that a folder exists, with its owner and mode (`dir_mode`, or `mode`).
    ///
    /// `recurse` lists what its contents get too, out of user, group and mode, and may add
    /// ignore_files, ignore_dirs or silent. `clean` removes all that is not managed by a required
    /// `file` state or matched by `exclude_pat`. `force` or `backupname` clears the way of a file
    /// or link.
    #[lacks = "beacon"]
    #[ignores = "win_owner win_perms win_deny_perms win_inheritance win_perms_reset *"]
    "file.directory" fn directory(
        step, name: UserPath, user: Option<Account> = None, group: Option<Account> = None,
        recurse: Vec<String> = Vec::new(), max_depth: Option<u32> = None,
        dir_mode: Option<Mode> = None, file_mode: Option<Mode> = None, mode: Option<Mode> = None,
        makedirs: bool = false, clean: bool = false,
        exclude_pat: OneOrMany<String> = OneOrMany::default(), follow_symlinks: bool = false,
        force: bool = false, backupname: Option<PathBuf> = None, allow_symlink: bool = true,
        children_only: bool = false, owner: Option<Account> = None,
    ) {
        let name = name.absolute()?;
        if clean && max_depth.is_some() {
            return Err(Error::invalid("Cannot specify both max_depth and clean"));
        }
        let perms = Perms::new(user.or(owner), group, step.test)?.with_mode(dir_mode.or(mode));
        let contents = Contents::new(&recurse, &perms, file_mode, max_depth, follow_symlinks)?;
        let excluded = Patterns::new(exclude_pat.0)?;
        let mut changes = Map::new();
        let is_in_the_way = look(name)?.is_some_and(|found| match found.is_symlink() {
            true => force || !allow_symlink || !name.is_dir(),
            false => !found.is_dir(),
        });
        if is_in_the_way {
            changes = clear_the_way(step, name, force, backupname.as_deref())?;
        }
        if is_in_the_way || !name.is_dir() {
            if !step.test {
                provide_parent(name, makedirs.then_some(&perms))?;
                make_folders(name, &perms)?;
            }
            foreseen::note(step, name);
            changes.insert(name, map! { "directory" => "new" });
            return Ok(report(step, name, changes));
        }
        if !children_only {
            note(step, &mut changes, name, enforce(step, &perms, name, follow_symlinks)?);
        }
        contents.enforce(step, name, &mut changes)?;
        if recurse.iter().any(|word| word == "silent") && !step.test && !changes.is_empty() {
            changes = map! { "recursion" => "Changes silenced" };
        }
        if clean {
            let removed = Keep::required(step, name)?.clean(name, &excluded, step.test)?;
            changes.extend(
                removed.iter().map(|path| (path, map! { "removed" => "Removed due to clean" })),
            );
            if !step.test && !removed.is_empty() {
                changes.insert("removed", removed);
            }
        }
        Ok(report(step, name, changes))
    }
}

fn report(step: &Step<'_>, name: &Path, changes: Map) -> Report {
    let name = name.display();
    match (changes.is_empty(), step.test) {
        (true, _) => Report::unchanged(format!("The directory {name} is in the correct state")),
        (false, true) => {
            Report::pending(format!("The directory {name} is set to be changed"), changes)
        }
        (false, false) => Report::changed(format!("Directory {name} updated"), changes),
    }
}

/// Salt lists a real run's changes by path, and once more by kind.
pub fn note(step: &Step<'_>, changes: &mut Map, path: &Path, made: Map) {
    if !step.test {
        changes.extend(&made);
    }
    if !made.is_empty() && changes.len() < LISTED_PATHS {
        changes.insert(path, made);
    }
}

pub fn enforce(step: &Step<'_>, perms: &Perms, path: &Path, follow_symlinks: bool) -> Result<Map> {
    let (path, metadata) = if follow_symlinks { follow(path)? } else { (path.into(), look(path)?) };
    metadata.map_or(Ok(Map::new()), |metadata| perms.enforce(&path, &metadata, step.test))
}

fn clear_the_way(step: &Step<'_>, name: &Path, force: bool, backup: Option<&Path>) -> Result<Map> {
    let kind = if name.is_symlink() { "Symlink" } else { "File" };
    let Some(backup) = backup.map(|backup| name.with_file_name(backup)) else {
        if !force {
            fail!("Specified location {} exists and is a {}", name.display(), kind.to_lowercase());
        }
        if step.test {
            return Ok(map! { "forced" => format!("{kind} would be forcibly replaced") });
        }
        return remove(name).map(|_| map! { "forced" => format!("{kind} was forcibly replaced") });
    };
    let is_taken = look(&backup)?.is_some();
    if is_taken && !force {
        fail!(
            "{} exists where the backup should go; set force: True to replace it",
            backup.display()
        );
    }
    refuse_nested(name, &backup)?;
    if !step.test {
        remove(&backup)?;
        return relocate(name, &backup).map(|()| Map::new());
    }
    let mut changes =
        map! { "backup" => format!("{} would be renamed to {}", name.display(), backup.display()) };
    changes.extend(is_taken.then(|| ("forced", format!("{} would be removed", backup.display()))));
    Ok(changes)
}

/// What everything beneath a folder should have. `None` leaves that kind alone.
pub struct Contents {
    pub files: Option<Perms>,
    pub folders: Option<Perms>,
    pub max_depth: Option<u32>,
    pub follow_symlinks: bool,
}

impl Contents {
    fn new(
        recurse: &[String],
        perms: &Perms,
        file_mode: Option<Mode>,
        max_depth: Option<u32>,
        follow_symlinks: bool,
    ) -> Result<Self> {
        let has = |word: &str| recurse.iter().any(|given| given == word);
        if let Some(other) = recurse.iter().find(|word| !RECURSE_WORDS.contains(&word.as_str())) {
            let known = RECURSE_WORDS.join(", ");
            return Err(Error::invalid(format!("recurse takes {known}, but not '{other}'")));
        }
        if has("ignore_files") && has("ignore_dirs") {
            return Err(Error::invalid("recurse cannot have both ignore_files and ignore_dirs"));
        }
        let Access { uid, gid, mode } = perms.access;
        if has("user") && uid.is_none() || has("group") && gid.is_none() {
            return Err(Error::invalid("recurse names a user or group, but the state gives none"));
        }
        let with_mode = |mode: Option<u32>, ignored| {
            let (uid, gid) = (uid.filter(|_| has("user")), gid.filter(|_| has("group")));
            let access = Access { uid, gid, mode: mode.filter(|_| has("mode")) };
            (!recurse.is_empty() && !has(ignored)).then(|| Perms { access, ..perms.clone() })
        };
        let files = with_mode(file_mode.map(|mode| mode.0).or(mode), "ignore_files");
        Ok(Self { files, folders: with_mode(mode, "ignore_dirs"), max_depth, follow_symlinks })
    }

    pub fn enforce(&self, step: &Step<'_>, root: &Path, changes: &mut Map) -> Result<()> {
        if self.files.is_none() && self.folders.is_none() || self.max_depth == Some(0) {
            return Ok(());
        }
        walk(root, &mut |path, metadata, depth| {
            let is_folder = metadata.is_dir() || metadata.is_symlink() && path.is_dir();
            if let Some(perms) = if is_folder { &self.folders } else { &self.files } {
                let made = match metadata.is_symlink() && self.follow_symlinks {
                    true => enforce(step, perms, path, true)?,
                    false => perms.enforce(path, metadata, step.test)?,
                };
                note(step, changes, path, made);
            }
            Ok(self.max_depth.is_none_or(|most| depth < most as usize))
        })
    }
}
