//! The `acl` functions and states. They need no `setfacl`, and never follow a link inside a tree.

mod list;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinch_os::place::Follow;
use pinch_runtime::{Error, FromArg, Report, Rest, Result, Step, fail, functions, states};
use pinch_value::{Map, Value, map};

use self::list::{GROUP, List, Lists, MASK, NO_ID, OTHER, OWNER, OWNING_GROUP, USER, Whom};
use crate::disk::path::UserPath;
use crate::disk::perms::{Account, group_name, user_name};
use crate::disk::tree::walk;
use crate::limits::FOUND_PATHS;
use crate::states::foreseen;

functions! {
    /// Returns the entries of each path's access control lists.
    #[ignores = "*"]
    Volatile "acl.getfacl" fn getfacl(_cx, args: Rest, recursive: bool = false) -> Map {
        let mut all = Map::new();
        for root in paths(args)? {
            each(&root, Follow::ToRead, recursive, &mut |path, lists| {
                if all.len() == FOUND_PATHS {
                    fail!("there are more than {FOUND_PATHS} paths");
                }
                all.insert(path, describe(path, &lists));
                Ok(())
            })?;
        }
        Ok(all)
    }

    /// Sets an entry on each path, as the state `acl.present` does. A failure is an error,
    /// unless `raise_err=False` is given: then it is a warning.
    #[ignores = "*"]
    Durable "acl.modfacl" fn modfacl(
        cx, acl_type: Kind, acl_name: String = String::new(), perms: String = String::new(),
        args: Rest, recursive: bool = false, raise_err: bool = true,
    ) -> bool {
        let edit = Edit::new(acl_type, &[acl_name], Some(&perms), false)?;
        for path in paths(args)? {
            match edit.apply(&path, recursive, false) {
                Err(error) if !raise_err => cx.warn(error.into_message()),
                applied => drop(applied?),
            }
        }
        Ok(true)
    }

    /// Removes an entry from each path.
    #[ignores = "*"]
    Durable "acl.delfacl" fn delfacl(
        _cx, acl_type: Kind, acl_name: String = String::new(), args: Rest, recursive: bool = false,
    ) -> bool {
        let edit = Edit::new(acl_type, &[acl_name], None, false)?;
        paths(args)?.iter().try_for_each(|it| edit.apply(it, recursive, false).map(drop))?;
        Ok(true)
    }

    /// Removes every entry but those of each path's mode.
    #[ignores = "*"]
    Durable "acl.wipefacls" fn wipefacls(_cx, args: Rest, recursive: bool = false) -> bool {
        for root in paths(args)? {
            each(&root, Follow::ToChange, recursive, &mut |path, mut lists| {
                lists.wipe();
                lists.write(path)
            })?;
        }
        Ok(true)
    }
}

states! {
    /// Makes sure that a user or a group has `perms`, such as `rw-` or `rX`, on a path. `acl_type`
    /// is user, group, mask or other, after `default:` for what a folder's new entries inherit.
    /// Without `acl_name` the owner is meant. With `force`, a path that needs the change first
    /// loses its other entries.
    "acl.present" fn present(
        step, name: UserPath, acl_type: Kind, acl_name: String = String::new(),
        perms: String = String::new(), recurse: bool = false, force: bool = false,
    ) {
        let edit = Edit::new(acl_type, &[acl_name], Some(&perms), step.test)?;
        Edit { force, ..edit }.report(step, &name, recurse)
    }

    /// Makes sure that a user or a group has no entry, whatever `perms` says.
    "acl.absent" fn absent(
        step, name: UserPath, acl_type: Kind, acl_name: String = String::new(),
        perms: String = String::new(), recurse: bool = false,
    ) {
        drop(perms);
        Edit::new(acl_type, &[acl_name], None, step.test)?.report(step, &name, recurse)
    }

    /// As `acl.present`, for several users or groups.
    "acl.list_present" fn list_present(
        step, name: UserPath, acl_type: Kind, acl_names: Vec<String> = Vec::new(),
        perms: String = String::new(), recurse: bool = false, force: bool = false,
    ) {
        let edit = Edit::new(acl_type, &acl_names, Some(&perms), step.test)?;
        Edit { force, ..edit }.report(step, &name, recurse)
    }

    /// As `acl.absent`, for several users or groups.
    "acl.list_absent" fn list_absent(
        step, name: UserPath, acl_type: Kind, acl_names: Vec<String> = Vec::new(),
        recurse: bool = false,
    ) {
        Edit::new(acl_type, &acl_names, None, step.test)?.report(step, &name, recurse)
    }
}

struct Kind {
    written: String,
    is_default: bool,
    /// That of the entry without a name.
    tag: u16,
}

impl FromArg for Kind {
    const EXPECTED: &'static str = "user, group, mask or other, perhaps after default:";
    const IS_CHOICE: bool = true;

    fn from_arg(value: Value) -> Option<Self> {
        let written = value.as_str()?;
        let inner = written.strip_prefix("default:").or(written.strip_prefix("d:"));
        let tag = match inner.unwrap_or(written) {
            "user" | "u" => OWNER,
            "group" | "g" => OWNING_GROUP,
            "mask" | "m" => MASK,
            "other" | "o" => OTHER,
            _ => return None,
        };
        Some(Self { written: written.into(), is_default: inner.is_some(), tag })
    }
}

/// Beside `rwx`: execute, for folders and for files that somebody may run already.
const IF_RUNNABLE: u16 = 8;

fn parse_perms(text: &str) -> Result<u16> {
    let bit = |letter: char| match letter {
        '-' => Some(0),
        '0'..='7' if text.len() == 1 => Some(letter as u16 - u16::from(b'0')),
        _ => Some(1 << "xwrX".find(letter)?),
    };
    let bits = text.chars().try_fold(0, |all, letter| Some(all | bit(letter)?));
    let refusal = || Error::invalid(format!("perms must be letters from rwxX-, not '{text}'"));
    bits.filter(|_| !text.is_empty()).ok_or_else(refusal)
}

fn letters(bits: u16) -> String {
    [(4, 'r'), (2, 'w'), (1, 'x')]
        .iter()
        .map(|(bit, c)| if bits & bit == 0 { '-' } else { *c })
        .collect()
}

fn paths(args: Rest) -> Result<Vec<PathBuf>> {
    let paths: Option<Vec<PathBuf>> = args.0.into_iter().map(PathBuf::from_arg).collect();
    paths.filter(|it| !it.is_empty()).ok_or_else(|| Error::invalid("give at least one path"))
}

fn each(
    root: &Path,
    follow: Follow,
    recurse: bool,
    visit: &mut dyn FnMut(&Path, Lists) -> Result<()>,
) -> Result<()> {
    visit(root, Lists::read(root, follow)?)?;
    if !recurse {
        return Ok(());
    }
    walk(root, &mut |path, metadata, _| {
        let lists = (!metadata.is_symlink()).then(|| Lists::read(path, Follow::No)).transpose()?;
        lists.map_or(Ok(()), |lists| visit(path, lists)).map(|()| true)
    })
}

struct Edit {
    is_default: bool,
    whom: Vec<Whom>,
    /// `None` removes the entries.
    bits: Option<u16>,
    force: bool,
    /// As it was asked for, for a state's changes.
    asked: Map,
}

impl Edit {
    /// In a test run an account need not exist, since an earlier state may be about to add it.
    fn new(kind: Kind, names: &[String], perms: Option<&str>, test: bool) -> Result<Self> {
        let mut whom = Vec::new();
        for name in names {
            let account = Account(name.into());
            let (tag, id) = match kind.tag {
                tag if name.is_empty() => (tag, Some(NO_ID)),
                OWNER => (USER, account.uid()?),
                OWNING_GROUP => (GROUP, account.gid()?),
                _ => return Err(Error::invalid("only a user or a group has an acl_name")),
            };
            if id.is_none() && perms.is_some() && !test {
                fail!("there is no {} {name}", if tag == USER { "user" } else { "group" });
            }
            // The entries of a mode cannot be removed.
            whom.extend(
                (perms.is_some() || !name.is_empty()).then_some((tag, id.unwrap_or(NO_ID))),
            );
        }
        let asked =
            map! { "acl_name" => names.join(", "), "acl_type" => kind.written, "perms" => perms };
        let bits = perms.map(parse_perms).transpose()?;
        Ok(Self { is_default: kind.is_default, whom, bits, force: false, asked })
    }

    /// Returns what the first entry to be changed had, or `None` if all were right.
    fn apply(&self, root: &Path, recurse: bool, test: bool) -> Result<Option<Option<u16>>> {
        let mut first = None;
        each(root, Follow::ToChange, recurse, &mut |path, mut lists| {
            let is_folder = lists.metadata.is_dir();
            if self.is_default && !is_folder && path == root && !recurse && self.bits.is_some() {
                fail!("{} is no directory, and so has no default ACL", path.display());
            }
            let is_runnable = is_folder || lists.metadata.mode() & 0o111 != 0;
            let bits = self.bits.map(|it| it & 7 | u16::from(it & IF_RUNNABLE != 0 && is_runnable));
            let list = if self.is_default { &lists.default } else { &lists.access };
            let wrong = self.whom.iter().map(|whom| list.get(*whom)).find(|old| *old != bits);
            if wrong.is_none() || self.is_default && !is_folder {
                return Ok(());
            }
            first = first.or(wrong);
            if self.force {
                lists.wipe();
            }
            if self.is_default && lists.default.0.is_empty() {
                lists.default = lists.access.base();
            }
            let list = if self.is_default { &mut lists.default } else { &mut lists.access };
            self.whom.iter().for_each(|whom| list.set(*whom, bits));
            if !self.whom.contains(&(MASK, NO_ID)) {
                list.fit_mask();
            }
            if test { Ok(()) } else { lists.write(path) }
        })?;
        Ok(first)
    }

    fn report(&self, step: &Step<'_>, name: &Path, recurse: bool) -> Result<Report> {
        foreseen::needing(step, name, &|| {
            let Some(old) = self.apply(name, recurse, step.test)? else {
                return Ok(Report::unchanged("Permissions are in the desired state"));
            };
            let mut changes = Map::new();
            changes.extend(self.bits.map(|_| ("new", self.asked.clone())));
            if let Some(old) = old {
                let mut before = self.asked.clone();
                before.insert("perms", letters(old));
                changes.insert("old", before);
            }
            Ok(match step.test {
                true => Report::pending("Permissions will be updated", changes),
                false => Report::changed("Updated permissions", changes),
            })
        })
    }
}

fn describe(path: &Path, lists: &Lists) -> Map {
    let (owner, group) = (user_name(lists.metadata.uid()), group_name(lists.metadata.gid()));
    let entries = |list: &List| {
        let mut kinds = Map::new();
        for &((tag, id), bits) in &list.0 {
            let (kind, name) = match tag {
                OWNER => ("user", owner.clone()),
                USER => ("user", user_name(id)),
                OWNING_GROUP => ("group", group.clone()),
                GROUP => ("group", group_name(id)),
                MASK => ("mask", "".into()),
                _ => ("other", "".into()),
            };
            let has = |bit: u16| bits & bit != 0;
            let permissions = map! { "read" => has(4), "write" => has(2), "execute" => has(1) };
            let entry = map! { "permissions" => permissions, "octal" => u32::from(bits) };
            let entry = Value::from(map! { name.to_string() => entry });
            match kinds.slot(kind) {
                Value::List(entries) => entries.push(entry),
                none => *none = vec![entry].into(),
            }
        }
        kinds
    };
    let mut all = entries(&lists.access);
    let mut comment =
        map! { "file" => path, "owner" => owner.to_string(), "group" => group.to_string() };
    let mut flags = String::new();
    for (bit, letter, name) in
        [(0o4000, 's', "suid"), (0o2000, 's', "sgid"), (0o1000, 't', "sticky")]
    {
        let is_set = lists.metadata.mode() & bit != 0;
        flags.push(if is_set { letter } else { '-' });
        all.extend(is_set.then_some((name, true)));
    }
    comment.extend((flags != "---").then_some(("flags", flags)));
    all.insert("comment", comment);
    all.extend((!lists.default.0.is_empty()).then(|| ("defaults", entries(&lists.default))));
    all
}
