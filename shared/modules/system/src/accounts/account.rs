//! A user's entry in `/etc/passwd` and its groups: reading it, and making it as it is wanted.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use pinch_os::accounts::{self, User};
use pinch_runtime::{Cx, Doing, Error, Result};
use pinch_value::{Map, map};

use super::{check_name, group, no_such};
use crate::tool::Tool;
use crate::{check, links, machine};

/// The parts of the comment field.
pub const GECOS: [&str; 5] = ["fullname", "roomnumber", "workphone", "homephone", "other"];

pub fn find(name: &str) -> Result<Option<User>> {
    accounts::user_by_name(name).doing("look up user", name)
}

pub fn existing(name: &str) -> Result<User> {
    find(name)?.ok_or_else(|| no_such("User", name))
}

/// The user's groups, the primary one among them.
pub fn group_names(user: &User) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for gid in user.groups().doing("find the groups of", &user.name)? {
        names.extend(group::name_of(gid)?);
    }
    Ok(machine::sorted(names))
}

fn gecos_parts(gecos: &str) -> [&str; 5] {
    let mut parts = gecos.splitn(GECOS.len(), ',');
    GECOS.map(|_| parts.next().unwrap_or_default())
}

/// Salt's `user.info`.
pub fn describe(name: &str) -> Result<Map> {
    let Some(user) = find(name)? else { return Ok(Map::new()) };
    let mut info = map! {
        "name" => &user.name, "passwd" => "x", "uid" => user.uid, "gid" => user.gid,
        "groups" => group_names(&user)?, "home" => user.home.as_path(), "shell" => &user.shell,
    };
    info.extend(GECOS.into_iter().zip(gecos_parts(&user.gecos)));
    Ok(info)
}

/// What is wanted of an account. What is not given is left as it is.
#[derive(Clone, Default)]
pub struct Account {
    pub uid: Option<u32>,
    /// A name or a number.
    pub gid: Option<String>,
    pub groups: Option<Vec<String>>,
    /// Whether the user stays in groups that are not named.
    pub keep_groups: bool,
    pub home: Option<String>,
    pub move_home: bool,
    pub shell: Option<String>,
    /// As [`GECOS`].
    pub gecos: [Option<String>; 5],
    pub non_unique: bool,
}

/// What matters only when an account is made.
pub struct Creation {
    pub create_home: bool,
    pub system: bool,
    pub usergroup: Option<bool>,
    pub no_log_init: bool,
}

impl Account {
    pub fn check(&self) -> Result<()> {
        for (what, path) in [("home", &self.home), ("shell", &self.shell)] {
            if let Some(path) = path {
                check::absolute(what, path)?;
            }
        }
        for (what, text) in GECOS.iter().zip(&self.gecos) {
            let text = check::line(what, text.as_deref().unwrap_or_default())?;
            if let Some(found) = text.chars().find(|c| *c == ':' || *c == ',' && *what != "other") {
                return Err(Error::invalid(format!("Unsupported char '{found}' in {what}")));
            }
        }
        self.gid.iter().try_for_each(|group| check_name(group).map(drop))
    }

    /// The id of the primary group, if one is wanted and it exists.
    pub fn primary_id(&self) -> Result<Option<u32>> {
        let Some(group) = &self.gid else { return Ok(None) };
        group.parse().map_or_else(|_| Ok(group::find(group)?.map(|it| it.gid)), |gid| Ok(Some(gid)))
    }

    /// The attributes that differ, with the values that they should have.
    pub fn plan(&self, user: &User) -> Result<Map> {
        let mut plan = Map::new();
        plan.extend(self.uid.filter(|uid| *uid != user.uid).map(|uid| ("uid", uid)));
        let primary = self.primary_id()?;
        if self.gid.is_some() && primary != Some(user.gid) {
            plan.insert("gid", self.gid.clone());
        }
        if self.groups_differ(user, primary)? {
            plan.insert("groups", self.groups.clone());
        }
        let home = self.home.as_ref().filter(|home| Path::new(home) != user.home);
        plan.extend(home.map(|home| ("home", home)));
        plan.extend(self.shell.as_ref().filter(|it| **it != user.shell).map(|it| ("shell", it)));
        for ((key, wanted), found) in GECOS.iter().zip(&self.gecos).zip(gecos_parts(&user.gecos)) {
            plan.extend(wanted.as_ref().filter(|it| *it != found).map(|it| (*key, it)));
        }
        Ok(plan)
    }

    /// Groups are compared by id, since two names may share one. The primary one does not count.
    fn groups_differ(&self, user: &User, primary: Option<u32>) -> Result<bool> {
        let Some(names) = &self.groups else { return Ok(false) };
        let mut found = user.groups().doing("find the groups of", &user.name)?;
        let primary = primary.unwrap_or(user.gid);
        // A user who gets another primary group leaves the old one, unless it lists the user.
        let old = accounts::group_by_id(user.gid).doing("look up group", user.gid)?;
        if !old.is_some_and(|group| group.members.contains(&user.name)) {
            found.retain(|gid| *gid != user.gid);
        }
        let mut wanted = vec![primary];
        for name in names {
            match group::find(name)? {
                Some(group) if found.contains(&group.gid) || group.gid == primary => {
                    wanted.push(group.gid)
                }
                _ => return Ok(true),
            }
        }
        Ok(!self.keep_groups && found.iter().any(|gid| !wanted.contains(gid)))
    }

    /// The options that `useradd` and `usermod` share.
    fn tool(&self, cx: &Cx, program: &str, old_gecos: &str) -> Result<Tool> {
        self.check()?;
        self.home.iter().try_for_each(|home| links::check(Path::new(home)))?;
        let mut parts = gecos_parts(old_gecos);
        for (part, wanted) in parts.iter_mut().zip(&self.gecos) {
            *part = wanted.as_deref().unwrap_or(part);
        }
        let comment = self.gecos.iter().any(Option::is_some).then(|| parts.join(","));
        let mut tool = Tool::new(cx, program);
        tool.option("--uid", self.uid.map(|uid| uid.to_string()).as_deref())
            .flag(self.non_unique && self.uid.is_some(), "--non-unique")
            .option("--gid", self.gid.as_deref())
            .option("--groups", self.groups.as_ref().map(|it| it.join(",")).as_deref())
            .option("-d", self.home.as_deref())
            .option("--shell", self.shell.as_deref())
            .option("--comment", comment.as_deref().map(|it| it.trim_end_matches(',')));
        Ok(tool)
    }

    pub fn add(&self, cx: &Cx, name: &str, how: &Creation) -> Result<()> {
        // As with Salt, a user whose only group is the primary one is not listed as its member.
        let own = self.gid.as_deref().unwrap_or(name);
        let is_primary = |it: &String| {
            it == own || matches!(group::find(it), Ok(Some(found)) if found.gid.to_string() == own)
        };
        let may_be_primary = self.gid.is_some() || how.usergroup != Some(false);
        let groups =
            self.groups.clone().filter(|all| !(may_be_primary && all.iter().all(is_primary)));
        let mut tool = Self { groups, ..self.clone() }.tool(cx, "useradd", "")?;
        tool.arg(if how.create_home { "--create-home" } else { "--no-create-home" });
        tool.flag(how.system, "--system").flag(how.no_log_init, "--no-log-init");
        match how.usergroup {
            _ if self.gid.is_some() => &mut tool,
            Some(false) => tool.arg("--no-user-group"),
            // useradd would refuse to make it again.
            _ if group::find(name)?.is_some() => tool.args(&["--gid", name]),
            usergroup => tool.flag(usergroup.is_some(), "--user-group"),
        };
        tool.args(&["--", check_name(name)?]).run().map(drop)
    }

    /// Changes what differs and nothing else, since `usermod` refuses to touch the id or home of a
    /// user who has processes.
    pub fn modify(&self, cx: &Cx, user: &User) -> Result<()> {
        let plan = self.plan(user)?;
        if plan.is_empty() {
            return Ok(());
        }
        // As with Salt, the user is not listed as a member of the primary group.
        let primary = self.primary_id()?.unwrap_or(user.gid);
        let mut groups = self.groups.clone().filter(|_| plan.contains("groups"));
        if let Some(groups) = &mut groups {
            groups.retain(|it| !matches!(group::find(it), Ok(Some(found)) if found.gid == primary));
        }
        let needed = Self {
            uid: self.uid.filter(|_| plan.contains("uid")),
            gid: self.gid.clone().filter(|_| plan.contains("gid")),
            groups,
            home: self.home.clone().filter(|_| plan.contains("home")),
            shell: self.shell.clone(),
            gecos: self.gecos.clone(),
            ..*self
        };
        let mut tool = needed.tool(cx, "usermod", &user.gecos)?;
        tool.flag(needed.groups.is_some() && self.keep_groups, "--append");
        tool.flag(needed.home.is_some() && self.move_home, "--move-home");
        tool.args(&["--", check_name(&user.name)?]).run().map(drop)
    }
}

/// Makes a missing home, which starts out empty.
pub fn create_home(user: &User) -> Result<()> {
    let home = &user.home;
    links::check(home)?;
    fs::create_dir_all(home.parent().unwrap_or(home))
        .and_then(|()| DirBuilder::new().mode(0o750).create(home))
        .and_then(|()| std::os::unix::fs::lchown(home, Some(user.uid), Some(user.gid)))
        .doing("create", home.display())
}

pub fn delete(cx: &Cx, name: &str, remove_home: bool, force: bool) -> Result<()> {
    let mut tool = Tool::new(cx, "userdel");
    tool.flag(remove_home, "--remove").flag(force, "--force").args(&["--", check_name(name)?]);
    tool.run().map(drop)
}
