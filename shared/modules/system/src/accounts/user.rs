//! The `user` functions.

use pinch_runtime::{Cx, Result, functions};
use pinch_value::Map;

use super::account::{self, Account, Creation};
use super::{Names, check_name, group, names_in};
use crate::tool::Tool;

functions! {
    /// Returns a user's ids, groups, home, shell and comment fields, or an empty map.
    #[lacks = "root"]
    Volatile "user.info" fn info(_cx, name: Option<String>) -> Map {
        name.map_or(Ok(Map::new()), |name| account::describe(&name))
    }

    /// Returns the names of the local users.
    #[lacks = "root"]
    Volatile "user.list_users" fn list_users(_cx) -> Vec<String> {
        names_in("/etc/passwd")
    }

    /// Returns every local user, as `user.info` does.
    #[lacks = "refresh root"]
    Volatile "user.getent" fn getent(_cx) -> Vec<Map> {
        names_in("/etc/passwd")?.iter().map(|name| account::describe(name)).collect()
    }

    /// Returns the names of a user's groups.
    Volatile "user.list_groups" fn list_groups(_cx, name: String) -> Vec<String> {
        account::find(&name)?.map_or(Ok(Vec::new()), |user| account::group_names(&user))
    }

    /// Returns the name of a user's primary group.
    Volatile "user.primary_group" fn primary_group(_cx, name: String) -> Option<String> {
        group::name_of(account::existing(&name)?.gid)
    }

    /// Adds a user.
    #[lacks = "root local"]
    #[ignores = "loginclass"]
    Durable "user.add" fn add(
        cx, name: String, uid: Option<u32> = None, gid: Option<String> = None,
        groups: Option<Names> = None, home: Option<String> = None, shell: Option<String> = None,
        unique: bool = true, system: bool = false, fullname: Option<String> = None,
        roomnumber: Option<String> = None, workphone: Option<String> = None,
        homephone: Option<String> = None, other: Option<String> = None, createhome: bool = true,
        nologinit: bool = false, usergroup: Option<bool> = None,
    ) -> bool {
        let wanted = Account {
            uid, gid, groups: groups.map(Names::checked).transpose()?, home, shell,
            gecos: [fullname, roomnumber, workphone, homephone, other], non_unique: !unique,
            ..Account::default()
        };
        let how = Creation { create_home: createhome, system, usergroup, no_log_init: nologinit };
        wanted.add(cx, &name, &how).map(|()| true)
    }

    /// Removes a user; with `remove`, the home too; with `force`, even if logged in.
    #[lacks = "root local"]
    Durable "user.delete" fn delete(
        cx, name: String, remove: bool = false, force: bool = false,
    ) -> bool {
        account::delete(cx, &name, remove, force).map(|()| true)
    }

    /// Renames a user.
    #[lacks = "root"]
    Durable "user.rename" fn rename(cx, name: String, new_name: String) -> bool {
        let args = ["--login", check_name(&new_name)?, "--", check_name(&name)?];
        Tool::new(cx, "usermod").args(&args).run().map(|_| true)
    }

    /// Changes a user's id.
    #[lacks = "root"]
    Durable "user.chuid" fn chuid(cx, name: String, uid: u32) -> bool {
        modify(cx, &name, Account { uid: Some(uid), ..Account::default() })
    }

    /// Changes a user's primary group.
    #[lacks = "root"]
    Durable "user.chgid" fn chgid(cx, name: String, gid: String) -> bool {
        modify(cx, &name, Account { gid: Some(gid), ..Account::default() })
    }

    /// Changes a user's shell.
    #[lacks = "root"]
    Durable "user.chshell" fn chshell(cx, name: String, shell: String) -> bool {
        modify(cx, &name, Account { shell: Some(shell), ..Account::default() })
    }

    /// Changes a user's home; with `persist`, moves its contents.
    #[lacks = "root"]
    Durable "user.chhome" fn chhome(cx, name: String, home: String, persist: bool = false) -> bool {
        modify(cx, &name, Account { home: Some(home), move_home: persist, ..Account::default() })
    }

    /// Sets a user's groups, or with `append` adds to them.
    #[lacks = "root"]
    Durable "user.chgroups" fn chgroups(
        cx, name: String, groups: Names, append: bool = false,
    ) -> bool {
        let groups = Some(groups.checked()?);
        modify(cx, &name, Account { groups, keep_groups: append, ..Account::default() })
    }

    /// Changes a user's full name.
    #[lacks = "root"]
    Durable "user.chfullname" fn chfullname(cx, name: String, fullname: String) -> bool {
        modify(
            cx,
            &name,
            Account { gecos: [Some(fullname), None, None, None, None], ..Account::default() },
        )
    }
}

fn modify(cx: &Cx, name: &str, wanted: Account) -> Result<bool> {
    wanted.modify(cx, &account::existing(name)?).map(|()| true)
}
