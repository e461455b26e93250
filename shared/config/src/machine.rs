//! What loading needs to know about the machine and the user, and the folders that follow from it.

use std::path::{Path, PathBuf};

use crate::{Error, Role};

#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// The folder that holds `etc`, `proc` and `sys`.
    pub root: PathBuf,
    pub superuser: bool,
    pub host_name: String,
    /// `$PINCH_CONFIG_DIR`, or else `$SALT_CONFIG_DIR`.
    pub config_dir: Option<PathBuf>,
    /// `$XDG_CONFIG_HOME`, or else `~/.config`.
    pub config_home: Option<PathBuf>,
    /// `$XDG_STATE_HOME`, or else `~/.local/state`.
    pub state_home: Option<PathBuf>,
}

impl Machine {
    pub fn current() -> Self {
        let variable = |name| std::env::var_os(name).filter(|v| !v.is_empty()).map(PathBuf::from);
        // `home_dir` would fall back on the user database, which root has no need to wait for.
        let superuser = rustix::process::geteuid().is_root();
        let home = if superuser { None } else { std::env::home_dir() };
        let xdg = |name, usual| {
            let set = variable(name).filter(|path| path.is_absolute());
            set.or_else(|| Some(home.as_ref()?.join(usual)))
        };
        Self {
            root: "/".into(),
            superuser,
            host_name: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            config_dir: variable("PINCH_CONFIG_DIR").or_else(|| variable("SALT_CONFIG_DIR")),
            config_home: xdg("XDG_CONFIG_HOME", ".config"),
            state_home: xdg("XDG_STATE_HOME", ".local/state"),
        }
    }

    fn system_conf_dir(&self) -> PathBuf {
        self.root.join("etc/pinch")
    }

    /// The configuration folder. One that was asked for must exist; a default need not.
    pub(crate) fn conf_dir(&self, asked: Option<&Path>) -> Result<PathBuf, Error> {
        if let Some(dir) = asked.or(self.config_dir.as_deref()) {
            let problem =
                match dir.metadata().and_then(|found| Ok((found, std::path::absolute(dir)?))) {
                    Ok((found, dir)) if found.is_dir() => return Ok(dir.components().collect()),
                    Ok(_) => "is a file; name the folder that holds it".to_owned(),
                    Err(error) => format!("cannot open the configuration folder: {error}"),
                };
            return Err(Error::unreadable(dir, problem));
        }
        let system = self.system_conf_dir();
        Ok(match &self.config_home {
            Some(home) if !self.superuser => {
                let own = home.join("pinch");
                if own.is_dir() || !system.is_dir() { own } else { system }
            }
            _ => {
                let salt = self.root.join("etc/salt");
                // The packages leave an empty folder, which must not hide Salt's files.
                let is_used = system.read_dir().is_ok_and(|mut files| files.next().is_some());
                // Nor do the empty folders and the keys that a removed Salt leaves count as a config.
                let has_config =
                    || ["", "minion.d", "master.d"].iter().any(|it| has_file(&salt.join(it)));
                if !is_used && has_config() { salt } else { system }
            }
        })
    }

    /// The default `state_dir`, before it is placed under `root_dir`. Whoever reads the system's
    /// configuration gets the system's state, so that a command finds its daemon.
    pub(crate) fn state_dir(&self, role: Role, conf_dir: &Path, root_dir: &Path) -> PathBuf {
        let personal =
            !self.superuser && root_dir == Path::new("/") && conf_dir != self.system_conf_dir();
        let base = self.state_home.as_deref().filter(|_| personal).unwrap_or("/var/lib".as_ref());
        base.join(match role {
            Role::Master => "pinch/master",
            Role::Agent => "pinch/agent",
        })
    }
}

fn has_file(folder: &Path) -> bool {
    folder.read_dir().is_ok_and(|entries| entries.flatten().any(|entry| entry.path().is_file()))
}
