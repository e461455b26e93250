//! The environment that children get, which is the same however the agent was started.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinch_os::accounts::{self, User};
use rustix::fs::Access;

use crate::Cx;

pub type Environment = BTreeMap<OsString, OsString>;

const LOCALE: &str = "C.UTF-8";
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Openings of names that are not inherited: the locale, and what the service manager meant for
/// the agent alone.
const WITHHELD: [&str; 7] = [
    "LC_",
    "LANGUAGE",
    "NOTIFY_SOCKET",
    "WATCHDOG_PID",
    "WATCHDOG_USEC",
    "LISTEN_FD",
    "LISTEN_PID",
];

/// What this job has set, or with `None` removed.
#[derive(Default)]
struct Overlay(BTreeMap<OsString, Option<OsString>>);

pub(super) fn standard() -> Environment {
    [("LANG".into(), LOCALE.into()), ("PATH".into(), PATH.into())].into()
}

/// What a child of this job inherits.
pub fn environment(cx: &Cx) -> Environment {
    let mut variables = normalised(std::env::vars_os().collect());
    cx.with(|overlay: &mut Overlay| {
        for (name, value) in &overlay.0 {
            match value {
                Some(value) => variables.insert(name.clone(), value.clone()),
                None => variables.remove(name),
            };
        }
    });
    variables
}

/// What a program in a shell session gets: a job's variables, or those of a fresh login by `user`.
pub fn session_environment(user: Option<&User>) -> Environment {
    let Some(user) = user else { return normalised(std::env::vars_os().collect()) };
    let mut variables = standard();
    log_in(&mut variables, user);
    variables
}

/// Sets a variable, or removes it, for the rest of this job.
pub fn set_variable(cx: &Cx, name: &str, value: Option<&str>) {
    cx.with(|overlay: &mut Overlay| overlay.0.insert(name.into(), value.map(Into::into)));
}

fn normalised(mut variables: Environment) -> Environment {
    variables
        .retain(|name, _| !WITHHELD.iter().any(|it| name.as_bytes().starts_with(it.as_bytes())));
    variables.insert("LANG".into(), LOCALE.into());
    let path = variables.entry("PATH".into()).or_default();
    for folder in PATH.split(':') {
        if !std::env::split_paths(path).any(|known| known == Path::new(folder)) {
            path.push(if path.is_empty() { "" } else { ":" });
            path.push(folder);
        }
    }
    // A service manager sets none of these for root.
    if !variables.contains_key(OsStr::new("HOME"))
        && let Ok(Some(user)) = accounts::current_user()
    {
        log_in(&mut variables, &user);
    }
    variables
}

/// Sets what `login` would.
pub(super) fn log_in(variables: &mut Environment, user: &User) {
    variables.insert("HOME".into(), user.home.clone().into());
    for (name, value) in [("USER", &user.name), ("LOGNAME", &user.name), ("SHELL", &user.shell)] {
        variables.insert(name.into(), value.into());
    }
}

/// Lets `systemctl --user`, `gsettings` and their kin reach a user who is logged in or lingers.
pub(super) fn join_session(variables: &mut Environment, user: &User) {
    let folder = format!("/run/user/{}", user.uid);
    if Path::new(&folder).is_dir() {
        variables
            .insert("DBUS_SESSION_BUS_ADDRESS".into(), format!("unix:path={folder}/bus").into());
        variables.insert("XDG_RUNTIME_DIR".into(), folder.into());
    }
}

/// The executable file that this job would run for `name`.
pub fn which(cx: &Cx, name: &str) -> Option<PathBuf> {
    let runnable =
        |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    if name.contains('/') {
        return Some(PathBuf::from(name)).filter(runnable);
    }
    let path = environment(cx).remove(OsStr::new("PATH"))?;
    std::env::split_paths(&path).map(|folder| folder.join(name)).find(runnable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_locale_and_path_do_not_depend_on_how_the_agent_was_started() {
        let started =
            [("LC_ALL", "POSIX"), ("LANG", "de_DE"), ("PATH", "/opt:/bin"), ("HOME", "/h")];
        let variables = normalised(started.map(|(name, value)| (name.into(), value.into())).into());
        let path = "/opt:/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin";
        assert_eq!(variables.into_values().collect::<Vec<_>>(), ["/h", LOCALE, path]);
        assert_eq!(normalised(Environment::new())[OsStr::new("PATH")], PATH);
    }
}
