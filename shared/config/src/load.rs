//! From the settings in the files to a whole configuration: defaults, folders, id and grains.

use std::path::{Path, PathBuf};

use pinch_value::{Map, Value};

use crate::files::{self, Reader};
use crate::{Config, Error, KEYS, Kind, Machine, Role, id};

const STATE_FOLDERS: [(&str, &str); 3] =
    [("pki_dir", "pki"), ("cachedir", "cache"), ("sock_dir", "run")];

pub struct Loaded {
    pub config: Config,
    /// Lines for the log, each starting with its file.
    pub warnings: Vec<String>,
}

impl Config {
    /// Reads the configuration in `dir`, or in the usual folder. No file need exist.
    pub fn load(role: Role, dir: Option<&Path>) -> Result<Loaded, Error> {
        Self::load_on(&Machine::current(), role, dir)
    }

    /// [`Config::load`], on a machine that the caller describes.
    pub fn load_on(machine: &Machine, role: Role, dir: Option<&Path>) -> Result<Loaded, Error> {
        Self::load_with(machine, role, dir, None)
    }

    /// As if `last`, a file's name and text, were read after all the others.
    pub fn load_with(
        machine: &Machine,
        role: Role,
        dir: Option<&Path>,
        last: Option<(&Path, &str)>,
    ) -> Result<Loaded, Error> {
        Self::load_file(machine, role, dir, role.file_name(), last)
    }

    /// The configuration of one proxied device that has a process to itself, from the `proxy` file.
    pub fn load_proxied(id: &str, dir: Option<&Path>) -> Result<Loaded, Error> {
        let loaded = Self::load_file(&Machine::current(), Role::Agent, dir, "proxy", None)?;
        Ok(Loaded { config: loaded.config.for_proxied(id), ..loaded })
    }

    /// This configuration as a proxied device has it: with folders of its own, beneath these.
    pub fn for_proxied(&self, id: &str) -> Self {
        let (mut config, home) = (self.clone(), self.path("state_dir").join("proxied").join(id));
        for (key, folder) in STATE_FOLDERS {
            config.set(key, home.join(folder).as_path());
        }
        // `conf_dir` is where `grains.setval` writes.
        for key in ["state_dir", "conf_dir"] {
            config.set(key, home.as_path());
        }
        config.set("id", id);
        config.set("__proxied", true);
        config
    }

    pub fn is_proxied(&self) -> bool {
        self.flag("__proxied")
    }

    fn load_file(
        machine: &Machine,
        role: Role,
        dir: Option<&Path>,
        name: &str,
        last: Option<(&Path, &str)>,
    ) -> Result<Loaded, Error> {
        let conf_dir = machine.conf_dir(dir)?;
        let conf_file = conf_dir.join(name);
        let mut reader = Reader::new(role);
        let mut settings = reader.read_all(&conf_file)?;
        if let Some((file, text)) = last {
            settings.extend(reader.settings(file, text)?);
        }
        let at_key = |(key, problem): Fault| reader.blame(key, &problem, &conf_file);

        apply_other_spellings(&mut settings);
        fill_defaults(&mut settings, role).map_err(at_key)?;
        place_paths(&mut settings, machine, role, &conf_dir).map_err(at_key)?;
        for key in ["file_roots", "pillar_roots"] {
            expand_roots(settings.slot(key))?;
        }
        let mut config = Self::from(settings);
        config.set("conf_dir", conf_dir.as_path());
        config.set("conf_file", conf_file.as_path());
        config.set("__role", role.file_name());
        // Formulas tell by this whether they run on a device or through salt-ssh.
        config.set("__cli", format!("salt-{}", role.file_name()));
        if role == Role::Agent {
            let cached = files::read_text(&conf_dir.join("minion_id"))?;
            let id =
                agent_id(&config, &cached, machine).map_err(|problem| at_key(("id", problem)))?;
            config.set("id", id);
        }
        Ok(Loaded { config, warnings: reader.warnings })
    }
}

/// A key, and what is wrong with it.
type Fault = (&'static str, String);

/// Folds the keys that only restate others into those, so that no reader need know of them.
fn apply_other_spellings(settings: &mut Map) {
    let hours = settings.get("keep_jobs").and_then(Value::as_int);
    let older = [
        ("keep_jobs_seconds", hours.map(|hours| hours.saturating_mul(3600).into())),
        ("random_master", settings.get("master_shuffle").cloned()),
        ("saltenv", settings.get("environment").cloned()),
    ];
    for (key, value) in older {
        if let Some(value) = value.filter(|_| !settings.contains(key)) {
            settings.insert(key, value);
        }
    }
    if settings.str("master_type") == Some("disable") {
        settings.insert("file_client", "local");
    }
    if settings.get("mine_enabled") == Some(&false.into()) {
        settings.remove("mine_functions");
    }
}

fn fill_defaults(settings: &mut Map, role: Role) -> Result<(), Fault> {
    for key in KEYS.iter().filter(|key| key.roles.include(role)) {
        let slot = settings.slot(key.name);
        if slot.is_null() {
            *slot = key.kind.default_value(key.default).map_err(|problem| (key.name, problem))?;
        }
    }
    Ok(())
}

fn place_paths(
    settings: &mut Map,
    machine: &Machine,
    role: Role,
    conf_dir: &Path,
) -> Result<(), Fault> {
    let root_dir = std::path::absolute(settings.str("root_dir").unwrap_or_default())
        .map_err(|error| ("root_dir", format!("is not a usable path: {error}")))?;
    settings.insert("root_dir", root_dir.as_path());
    let under_root = |path: &Path| root_dir.join(path.strip_prefix("/").unwrap_or(path));
    for key in KEYS.iter().filter(|key| key.kind == Kind::Path && key.roles.include(role)) {
        let path = settings.str(key.name).map(PathBuf::from);
        if let Some(path) = path.filter(|path| !path.starts_with(&root_dir)) {
            settings.insert(key.name, under_root(&path).as_path());
        }
    }
    let usual = || under_root(&machine.state_dir(role, conf_dir, &root_dir));
    let state_dir = settings.str("state_dir").map_or_else(usual, PathBuf::from);
    settings.insert("state_dir", state_dir.as_path());
    for (key, folder) in STATE_FOLDERS {
        if settings.str(key).is_none() {
            settings.insert(key, state_dir.join(folder).as_path());
        }
    }
    Ok(())
}

/// Expands globs among the roots, and makes relative ones hold after a change of folder.
fn expand_roots(roots: &mut Value) -> Result<(), Error> {
    for (_, folders) in roots.as_map_mut().into_iter().flat_map(Map::iter_mut) {
        let mut expanded = Vec::new();
        for folder in folders.as_list().unwrap_or_default().iter().filter_map(Value::as_str) {
            if pinch_pattern::has_wildcards(folder) && !Path::new(folder).exists() {
                expanded.extend(files::glob(".".as_ref(), folder)?);
            } else {
                expanded.push(folder.into());
            }
        }
        let absolute = |path: PathBuf| std::path::absolute(&path).unwrap_or(path).as_path().into();
        *folders = Value::List(expanded.into_iter().map(absolute).collect());
    }
    Ok(())
}

/// `cached` is the text of the `minion_id` file.
fn agent_id(config: &Config, cached: &str, machine: &Machine) -> Result<String, String> {
    let cached = cached.trim_start_matches('\u{feff}').trim().lines().next().unwrap_or_default();
    let id = match (config.str("id"), cached.trim_end()) {
        ("", "") => id::from_host_name(machine, config),
        ("", pattern) | (pattern, _) => {
            // A system that is kept under `root_dir` may have an identity of its own there.
            let root = Some(config.path("root_dir")).filter(|root| root != Path::new("/"));
            let own = root.map(|root| id::expand(pattern, &Machine { root, ..machine.clone() }));
            own.and_then(Result::ok).map_or_else(|| id::expand(pattern, machine), Ok)?
        }
    };
    if id.is_empty() {
        return Err("must be set, since this device has no host name".into());
    }
    let suffix = format!(".{}", config.str("append_domain").trim_start_matches('.'));
    Ok(if suffix == "." || id.ends_with(&suffix) { id } else { id + &suffix })
}
