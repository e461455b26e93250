//! The `user` states.

use std::path::Path;

use pinch_os::accounts::User;
use pinch_runtime::{Cx, Report, Result, Step, fail, states};
use pinch_value::Map;

use super::account::{self, Account, Creation};
use super::shadow::{self, AGES, Shadow};
use super::{Names, check_name, group, planned};
use crate::machine;

const REDACTED: &str = "XXX-REDACTED-XXX";

states! {
    /// Makes sure that a user exists, with the attributes that are given.
    ///
    /// `groups` must exist and `optional_groups` need not; if either is given, the user leaves
    /// every other group unless `remove_groups` is False. `password` is a hash, or plain text with
    /// `hash_password`; without `enforce_password` it is only a first password. `date` and
    /// `expire` are days since 1970.
    #[lacks = "local"]
    #[ignores = "loginclass win_homedrive win_profile win_logonscript win_description"]
    "user.present" fn present(
        step, name: String, uid: Option<u32> = None, gid: Option<String> = None,
        usergroup: Option<bool> = None, groups: Option<Names> = None,
        optional_groups: Names = Names::default(), remove_groups: bool = true,
        home: Option<String> = None, createhome: bool = true, persist_home: bool = false,
        password: Option<String> = None, hash_password: bool = false, enforce_password: bool = true,
        empty_password: bool = false, shell: Option<String> = None, unique: bool = true,
        system: bool = false, fullname: Option<String> = None, roomnumber: Option<String> = None,
        workphone: Option<String> = None, homephone: Option<String> = None,
        other: Option<String> = None, date: Option<i64> = None, mindays: Option<i64> = None,
        maxdays: Option<i64> = None, inactdays: Option<i64> = None, warndays: Option<i64> = None,
        expire: Option<i64> = None, nologinit: bool = false, allow_uid_change: bool = false,
        allow_gid_change: bool = false, password_lock: Option<bool> = None,
    ) {
        let given = |text: Option<String>| text.filter(|it| !it.is_empty());
        let wanted = Wanted {
            name: check_name(&name)?,
            account: Account {
                uid,
                gid: given(gid),
                groups: all_groups(step, groups, optional_groups)?,
                keep_groups: !remove_groups,
                home: given(home),
                move_home: persist_home,
                shell: given(shell),
                gecos: [fullname, roomnumber, workphone, homephone, other],
                non_unique: !unique,
            },
            creation: Creation {
                create_home: createhome,
                system,
                usergroup,
                no_log_init: nologinit,
            },
            password: Password {
                text: given(password),
                is_plain: hash_password,
                enforce: enforce_password,
                empty: empty_password,
                lock: password_lock,
                ages: [date, mindays, maxdays, warndays, inactdays, expire.filter(|day| *day != 0)],
            },
            may_change_uid: allow_uid_change,
            may_change_gid: allow_gid_change,
        };
        wanted.account.check()?;
        if let Some(hash) = wanted.password.text.as_ref().filter(|_| !hash_password) {
            shadow::check_hash(hash)?;
        }
        match account::find(&name)? {
            Some(user) => wanted.update(step, &user),
            None => wanted.create(step),
        }
    }

    /// Makes sure that a user does not exist. `purge` removes the home too, and `force` removes a
    /// user who is logged in.
    #[lacks = "local"]
    "user.absent" fn absent(step, name: String, purge: bool = false, force: bool = false) {
        let Some(user) = account::find(&name)? else {
            return Ok(Report::unchanged(format!("User {name} is not present")));
        };
        if step.test {
            return Ok(Report::pending(format!("User {name} set for removal"), Map::new()));
        }
        let mut changes = Map::new();
        let groups = account::group_names(&user)?;
        account::delete(step, &name, purge, force)?;
        for group in groups {
            if group::find(&group)?.is_none() {
                changes.insert(format!("{group} group"), "removed");
            }
        }
        changes.insert(&name, "removed");
        Ok(Report::changed(format!("Removed user {name}"), changes))
    }
}

/// The required groups and those of the optional ones that exist. In a test run, an earlier state
/// may be about to make a required one.
fn all_groups(
    step: &Step,
    required: Option<Names>,
    optional: Names,
) -> Result<Option<Vec<String>>> {
    if required.is_none() && optional.0.is_empty() {
        return Ok(None);
    }
    let mut all = required.unwrap_or_default().checked()?;
    let mut missing = Vec::new();
    for name in &all {
        missing.extend(group::find(name)?.is_none().then(|| name.clone()));
    }
    if !missing.is_empty() && !step.test {
        fail!("The following group(s) are not present: {}", missing.join(","));
    }
    for name in optional.checked()? {
        all.extend(group::find(&name)?.map(|_| name));
    }
    Ok(Some(machine::sorted(all)))
}

struct Wanted<'a> {
    name: &'a str,
    account: Account,
    creation: Creation,
    password: Password,
    may_change_uid: bool,
    may_change_gid: bool,
}

impl Wanted<'_> {
    fn create(&self, step: &Step) -> Result<Report> {
        let name = self.name;
        if step.test {
            return Ok(Report::pending(format!("User {name} set to be added"), Map::new()));
        }
        self.account.add(step, name, &self.creation)?;
        let mut changes = account::describe(name)?;
        let applied = self.password.plan(name).and_then(|plan| {
            self.password.apply(step, name, &plan)?;
            for (key, value) in plan {
                changes.insert(if key == "passwd".into() { "password".into() } else { key }, value);
            }
            Ok(())
        });
        Ok(match applied {
            Ok(()) => Report::changed(format!("New user {name} created"), changes),
            Err(error) => {
                Report::new(Some(false), format!("User {name} created, but {error}"), changes)
            }
        })
    }

    /// A new id leaves the user's files with the old one, so it must be asked for.
    fn check_ids(&self, step: &Step, user: &User, plan: &Map) -> Result<()> {
        // In a test run, a group that is yet to come may turn out to have the same id.
        let is_gid_open = step.test && self.account.primary_id()?.is_none();
        let ids = [
            ("uid", user.uid, self.may_change_uid),
            ("gid", user.gid, self.may_change_gid || is_gid_open),
        ];
        for (id, old, allowed) in ids {
            if let Some(new) = plan.get(id).filter(|_| !allowed) {
                fail!(
                    "Changing {id} ({old} -> {new}) not permitted, set allow_{id}_change to True \
                     to force this change."
                );
            }
        }
        Ok(())
    }

    fn update(&self, step: &Step, user: &User) -> Result<Report> {
        let name = self.name;
        let mut plan = self.account.plan(user)?;
        self.check_ids(step, user, &plan)?;
        let home = self.account.home.as_ref().map_or(user.home.as_path(), Path::new);
        // Debian gives this home to accounts that must have none.
        if self.creation.create_home
            && home != Path::new("/nonexistent")
            && home.symlink_metadata().is_err()
        {
            plan.insert("homeDoesNotExist", home);
        }
        let password_plan = self.password.plan(name)?;
        plan.extend(password_plan.clone());
        if plan.is_empty() {
            return Ok(Report::unchanged(format!("User {name} is present and up to date")));
        }
        if step.test {
            return Ok(Report::pending(planned("user", &plan), Map::new()));
        }
        let before = account::describe(name)?;
        self.account.modify(step, user)?;
        let mut changes = account::describe(name)?;
        changes.retain(|key, value| before.get_key(key) != Some(value));
        if plan.contains("homeDoesNotExist") && !home.exists() {
            account::create_home(&account::existing(name)?)?;
            changes.insert("home", home);
        }
        if let Err(error) = self.password.apply(step, name, &password_plan) {
            return Ok(Report::new(Some(false), error.into_message(), changes));
        }
        for (key, value) in password_plan {
            let age = AGES.iter().find(|age| key.as_str() == Some(age[1]));
            changes.insert(age.map_or(key, |age| age[0].into()), value);
        }
        Ok(Report::changed(format!("Updated user {name}"), changes))
    }
}

/// What is wanted of a user's shadow entry.
struct Password {
    text: Option<String>,
    is_plain: bool,
    enforce: bool,
    empty: bool,
    lock: Option<bool>,
    /// As [`AGES`].
    ages: [Option<i64>; 6],
}

impl Password {
    /// What differs, with no secret in it.
    fn plan(&self, name: &str) -> Result<Map> {
        let mut plan = Map::new();
        // The shadow file is read only if it matters, since only root can read it.
        if self.text.is_none() && !self.empty && self.lock.is_none() && self.ages == [None; 6] {
            return Ok(plan);
        }
        let entry = Shadow::of(name)?;
        let bare = entry.hash.trim_start_matches('!');
        let is_unset = matches!(bare, "" | "*") && !entry.hash.is_empty();
        // Where the lock is managed, it is no part of the password.
        let found = if self.lock.is_some() { bare } else { &entry.hash };
        let differs = match &self.text {
            _ if self.empty => !found.is_empty(),
            Some(_) if !self.enforce && !is_unset => false,
            Some(text) if self.is_plain => !shadow::verify(text, found)?,
            Some(hash) => hash != found && *hash != entry.hash,
            None => false,
        };
        if differs {
            plan.insert("passwd", if self.empty { "" } else { REDACTED });
        }
        // A new password is not locked, and an account without one cannot be unlocked.
        let locked = !differs && entry.hash.starts_with('!');
        if let Some(lock) = self.lock.filter(|lock| *lock != locked && (*lock || !is_unset)) {
            plan.insert("password_lock", lock);
        }
        for ((age, wanted), found) in AGES.iter().zip(self.ages).zip(entry.ages) {
            // Setting a password moves the date of the last change.
            let stale = |wanted: &i64| *wanted != found || differs && age[1] == "date";
            plan.extend(wanted.filter(stale).map(|wanted| (age[1], wanted)));
        }
        Ok(plan)
    }

    fn apply(&self, cx: &Cx, name: &str, plan: &Map) -> Result<()> {
        for (key, value) in plan {
            match (key.as_str().unwrap_or_default(), self.text.as_ref().filter(|_| !self.empty)) {
                ("passwd", None) => shadow::passwd(cx, "--delete", name)?,
                ("passwd", Some(text)) if self.is_plain => {
                    shadow::set_hash(cx, name, &shadow::hash(text, None)?)?
                }
                ("passwd", Some(hash)) => shadow::set_hash(cx, name, hash)?,
                ("password_lock", _) => {
                    shadow::passwd(cx, if value.truthy() { "--lock" } else { "--unlock" }, name)?
                }
                (age, _) => drop(shadow::set_age(cx, name, age, &value.to_string())?),
            }
        }
        Ok(())
    }
}
