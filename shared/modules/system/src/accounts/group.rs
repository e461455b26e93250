//! The `group` functions and states.

use pinch_os::accounts::{self, Group};
use pinch_runtime::{Cx, Doing, Report, Result, Step, fail, functions, states};
use pinch_value::{Map, map};

use super::{Names, account, check_name, names_in, no_such, planned};
use crate::machine;
use crate::tool::Tool;

functions! {
    /// Returns a group's id and members, or an empty map.
    #[lacks = "root"]
    Volatile "group.info" fn info(_cx, name: String) -> Map {
        describe(&name)
    }

    /// Returns every local group.
    #[lacks = "refresh root"]
    Volatile "group.getent" fn getent(_cx) -> Vec<Map> {
        names_in("/etc/group")?.iter().map(|name| describe(name)).collect()
    }

    /// Adds a group.
    #[lacks = "root local"]
    Durable "group.add" fn add(
        cx, name: String, gid: Option<u32> = None, system: bool = false, non_unique: bool = false,
    ) -> bool {
        change(cx, "groupadd", &name, gid, system, non_unique)
    }

    /// Removes a group.
    #[lacks = "root local"]
    Durable "group.delete" fn delete(cx, name: String) -> bool {
        change(cx, "groupdel", &name, None, false, false)
    }

    /// Changes a group's id.
    #[lacks = "root"]
    Durable "group.chgid" fn chgid(cx, name: String, gid: u32, non_unique: bool = false) -> bool {
        change(cx, "groupmod", &name, Some(gid), false, non_unique)
    }

    /// Adds a user to a group.
    #[lacks = "root"]
    Durable "group.adduser" fn adduser(cx, name: String, username: String) -> bool {
        gpasswd(cx, "--add", check_name(&username)?, &name)
    }

    /// Takes a user out of a group.
    #[lacks = "root"]
    Durable "group.deluser" fn deluser(cx, name: String, username: String) -> bool {
        let group = find(&name)?.ok_or_else(|| no_such("Group", &name))?;
        Ok(!group.members.contains(&username) || gpasswd(cx, "--delete", &username, &name)?)
    }

    /// Sets all of a group's members.
    #[lacks = "root"]
    Durable "group.members" fn members(cx, name: String, members_list: Names) -> bool {
        gpasswd(cx, "--members", &members_list.checked()?.join(","), &name)
    }
}

states! {
    /// Makes sure that a group exists. `members` is all of its members; `addusers` and `delusers`
    /// leave the others alone.
    #[lacks = "local"]
    "group.present" fn present(
        step, name: String, gid: Option<u32> = None, system: bool = false,
        addusers: Names = Names::default(), delusers: Names = Names::default(),
        members: Option<Names> = None, non_unique: bool = false,
    ) {
        let (add, remove) = (addusers.checked()?, delusers.checked()?);
        if members.is_some() && !(add.is_empty() && remove.is_empty()) {
            fail!("'members' can not be used together with 'addusers' or 'delusers'");
        }
        if add.iter().any(|user| remove.contains(user)) {
            fail!("Same user(s) can not be added and deleted simultaneously");
        }
        let existing = find(check_name(&name)?)?;
        let had =
            machine::sorted(existing.as_ref().map(|it| it.members.clone()).unwrap_or_default());
        let mut wanted = match members {
            Some(members) => members.checked()?,
            None => machine::sorted([had.clone(), add].concat()),
        };
        wanted.retain(|user| !remove.contains(user));
        let how = Wanted { gid, members: wanted, system, non_unique };
        how.converge(step, &name, existing.map(|group| (group.gid, had)))
    }

    /// Makes sure that a group does not exist.
    #[lacks = "local"]
    "group.absent" fn absent(step, name: String) {
        if find(&name)?.is_none() {
            return Ok(Report::unchanged("Group not present"));
        }
        if step.test {
            return Ok(Report::pending(format!("Group {name} is set for removal"), Map::new()));
        }
        change(step, "groupdel", &name, None, false, false)?;
        Ok(Report::changed(format!("Removed group {name}"), map! { name => "" }))
    }
}

struct Wanted {
    gid: Option<u32>,
    members: Vec<String>,
    system: bool,
    non_unique: bool,
}

impl Wanted {
    /// `found` is the group's id and members, if it exists.
    fn converge(
        &self,
        step: &Step,
        name: &str,
        found: Option<(u32, Vec<String>)>,
    ) -> Result<Report> {
        let (old_gid, had) = found.unzip();
        let had = had.unwrap_or_default();
        // One unknown user must not keep the others out.
        let (mut members, mut unknown) = (Vec::new(), Vec::new());
        for user in &self.members {
            let is_known = step.test || had.contains(user) || account::find(user)?.is_some();
            if is_known { &mut members } else { &mut unknown }.push(user.clone());
        }
        let gid = self.gid.filter(|gid| old_gid != Some(*gid));
        let mut plan = Map::new();
        plan.extend(gid.map(|gid| ("gid", gid)));
        plan.extend((members != had).then(|| ("members", members.clone())));
        let mut report = match old_gid {
            Some(_) if plan.is_empty() => {
                Report::unchanged(format!("Group {name} is present and up to date"))
            }
            Some(_) if step.test => {
                return Ok(Report::pending(planned("group", &plan), Map::new()));
            }
            None if step.test => {
                return Ok(Report::pending(format!("Group {name} set to be added"), Map::new()));
            }
            Some(_) => Report::changed(
                planned("group", &plan),
                map! { "Final" => "All changes applied successfully" },
            ),
            None => Report::unchanged(format!("New group {name} created")),
        };
        if old_gid.is_none() {
            change(step, "groupadd", name, gid, self.system, self.non_unique)?;
        } else if gid.is_some() {
            change(step, "groupmod", name, gid, false, self.non_unique)?;
        }
        if members != had {
            set_members(step, name, &had, &members)?;
        }
        if old_gid.is_none() {
            report.changes = describe(name)?;
        }
        if !unknown.is_empty() {
            report.result = Some(false);
            report.comment =
                format!("Some changes could not be applied: no user {}", unknown.join(", "));
            if report.changes.remove("Final").is_some() {
                report.changes = plan;
            }
        }
        Ok(report)
    }
}

pub fn find(name: &str) -> Result<Option<Group>> {
    accounts::group_by_name(name).doing("look up group", name)
}

pub fn name_of(gid: u32) -> Result<Option<String>> {
    Ok(accounts::group_by_id(gid).doing("look up group", gid)?.map(|group| group.name))
}

fn describe(name: &str) -> Result<Map> {
    let describe = |it: Group| {
        map! { "name" => it.name, "passwd" => "x", "gid" => it.gid, "members" => it.members }
    };
    Ok(find(name)?.map(describe).unwrap_or_default())
}

fn change(
    cx: &Cx,
    program: &str,
    name: &str,
    gid: Option<u32>,
    system: bool,
    non_unique: bool,
) -> Result<bool> {
    let mut tool = Tool::new(cx, program);
    tool.option("--gid", gid.map(|it| it.to_string()).as_deref()).flag(system, "--system");
    tool.flag(non_unique && gid.is_some(), "--non-unique");
    tool.args(&["--", check_name(name)?]).run().map(|_| true)
}

/// One at a time: `gpasswd` refuses a whole list that still names a user who is gone.
fn set_members(cx: &Cx, group: &str, had: &[String], wanted: &[String]) -> Result<()> {
    for (option, users, except) in [("--add", wanted, had), ("--delete", had, wanted)] {
        for user in users.iter().filter(|user| !except.contains(user)) {
            gpasswd(cx, option, user, group)?;
        }
    }
    Ok(())
}

fn gpasswd(cx: &Cx, option: &str, users: &str, group: &str) -> Result<bool> {
    Tool::new(cx, "gpasswd").args(&[option, users, "--", check_name(group)?]).run().map(|_| true)
}
