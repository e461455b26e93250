//! From the settings in the files to a whole configuration: defaults, folders, id and grains.

use std::path::{Path, PathBuf};

use pinch_value::{Map, Value};

use crate::files::{self, Reader};
use crate::{Choice, Config, Error, Invalid, KEYS, Kind, Machine, Name, Role, id, key};

const STATE_FOLDERS: [(Name, &str); 3] =
    [(key::pki_dir, "pki"), (key::cachedir, "cache"), (key::sock_dir, "run")];

#[derive(Debug, Default)]
pub struct Loaded {
    pub config: Config,
    /// Lines for the log, each starting with its file.
    pub warnings: Vec<String>,
    /// The keys that the files set without fault, as checked; no defaults.
    pub valid: Map,
    /// For the daemon to save, so that the id stays as it is.
    pub choices: Vec<Choice>,
    /// The real paths of the files that were read.
    pub files: Vec<PathBuf>,
}

impl Config {
    /// Reads the configuration in `dir`, or in the usual folder. No file need exist.
    pub fn load(role: Role, dir: Option<&Path>) -> Result<Loaded, Invalid> {
        Self::load_on(&Machine::current(), role, dir)
    }

    /// [`Config::load`], on a machine that the caller describes.
    pub fn load_on(machine: &Machine, role: Role, dir: Option<&Path>) -> Result<Loaded, Invalid> {
        Self::load_with(machine, role, dir, None)
    }

    /// As if `last`, a file's name and text, were read after all the others.
    pub fn load_with(
        machine: &Machine,
        role: Role,
        dir: Option<&Path>,
        last: Option<(&Path, &str)>,
    ) -> Result<Loaded, Invalid> {
        Self::load_file(machine, role, dir, role.file_name(), last)
    }

    /// The configuration of one proxied device that has a process to itself, from the `proxy` file.
    pub fn load_proxied(id: &str, dir: Option<&Path>) -> Result<Loaded, Invalid> {
        let own = |loaded: Loaded| Loaded { config: loaded.config.for_proxied(id), ..loaded };
        Self::load_file(&Machine::current(), Role::Agent, dir, "proxy", None)
            .map(own)
            .map_err(|invalid| Invalid { rest: own(invalid.rest), ..invalid })
    }

    /// This configuration as a proxied device has it: with folders of its own, beneath these.
    pub fn for_proxied(&self, id: &str) -> Self {
        let (mut config, home) = (self.clone(), self.state_dir().join("proxied").join(id));
        for (key, folder) in STATE_FOLDERS {
            config.set(key, home.join(folder).as_path());
        }
        // `conf_dir` is where `grains.setval` writes.
        for key in [key::state_dir, key::conf_dir] {
            config.set(key, home.as_path());
        }
        config.set(key::id, id);
        config.set(key::__proxied, true);
        config
    }

    fn load_file(
        machine: &Machine,
        role: Role,
        dir: Option<&Path>,
        name: &str,
        last: Option<(&Path, &str)>,
    ) -> Result<Loaded, Invalid> {
        let conf_dir = machine
            .conf_dir(dir)
            .map_err(|error| Invalid { errors: vec![error], rest: Loaded::default() })?;
        let conf_file = conf_dir.join(name);
        let mut reader = Reader::new(role);
        let mut valid = reader.read_all(&conf_file);
        if let Some((file, text)) = last {
            valid.extend(reader.settings(file, text));
        }
        apply_other_spellings(&mut valid);

        let (mut config, mut faults) = (Self::from(valid.clone()), Vec::new());
        faults.extend(fill_defaults(&mut config, role).err());
        faults.extend(place_paths(&mut config, machine, role, &conf_dir).err());
        for key in [key::file_roots, key::pillar_roots] {
            let mut roots = config.get(key).clone();
            reader.or_note(expand_roots(&mut roots));
            config.set(key, roots);
        }
        config.set(key::conf_dir, conf_dir.as_path());
        config.set(key::conf_file, conf_file.as_path());
        config.set(key::__role, role.file_name());
        // Formulas tell by this whether they run on a device or through salt-ssh.
        config.set(key::__cli, format!("salt-{}", role.file_name()));
        let mut choices = Vec::new();
        if role == Role::Agent {
            let cached = reader.or_note(files::read_text(&conf_dir.join("minion_id")));
            match agent_id(&config, &cached, machine) {
                Ok((id, chosen)) => {
                    config.set(key::id, id);
                    choices = chosen;
                }
                Err(problem) => faults.push((key::id, problem)),
            }
        }
        for (key, problem) in faults {
            valid.remove(key.0);
            config.set(key, Value::Null);
            reader.errors.push(reader.blame(key, &problem, &conf_file));
        }
        if role == Role::Master {
            config.hide_store();
        }
        let files = reader.seen.into_iter().collect();
        let loaded = Loaded { config, warnings: reader.warnings, valid, choices, files };
        if reader.errors.is_empty() {
            return Ok(loaded);
        }
        Err(Invalid { errors: reader.errors, rest: loaded })
    }
}

/// A key, and what is wrong with it.
type Fault = (Name, String);

/// Folds the keys that only restate others into those, so that no reader need know of them.
fn apply_other_spellings(settings: &mut Map) {
    let hours = settings.get(key::keep_jobs.0).and_then(Value::as_int);
    let older = [
        (key::keep_jobs_seconds, hours.map(|hours| hours.saturating_mul(3600).into())),
        (key::random_master, settings.get(key::master_shuffle.0).cloned()),
        (key::saltenv, settings.get(key::environment.0).cloned()),
    ];
    for (key, value) in older {
        if let Some(value) = value.filter(|_| !settings.contains(key.0)) {
            settings.insert(key.0, value);
        }
    }
    if settings.str(key::master_type.0) == Some("disable") {
        settings.insert(key::file_client.0, "local");
    }
    if settings.get(key::mine_enabled.0) == Some(&false.into()) {
        settings.remove(key::mine_functions.0);
    }
}

fn fill_defaults(config: &mut Config, role: Role) -> Result<(), Fault> {
    for key in KEYS.iter().filter(|key| key.roles.include(role)) {
        let name = Name(key.name);
        if config.get(name).is_null() {
            config.set(name, key.kind.default_value(key.default).map_err(|it| (name, it))?);
        }
    }
    Ok(())
}

fn place_paths(
    config: &mut Config,
    machine: &Machine,
    role: Role,
    conf_dir: &Path,
) -> Result<(), Fault> {
    // The other paths are placed even so, since a daemon looks in them for its last good settings.
    let absolute = std::path::absolute(config.root_dir());
    let root_dir = absolute.as_deref().unwrap_or("/".as_ref());
    config.set(key::root_dir, root_dir);
    let under_root = |path: &Path| root_dir.join(path.strip_prefix("/").unwrap_or(path));
    for key in KEYS.iter().filter(|key| key.kind == Kind::Path && key.roles.include(role)) {
        let path = config.optional_text(Name(key.name)).map(PathBuf::from);
        if let Some(path) = path.filter(|path| !path.starts_with(root_dir)) {
            config.set(Name(key.name), under_root(&path).as_path());
        }
    }
    if config.get(key::state_dir).is_null() {
        let usual = under_root(&machine.state_dir(role, conf_dir, root_dir));
        config.set(key::state_dir, usual.as_path());
    }
    for (key, folder) in STATE_FOLDERS {
        if config.get(key).is_null() {
            config.set(key, config.state_dir().join(folder).as_path());
        }
    }
    absolute.map(drop).map_err(|error| (key::root_dir, format!("is not a usable path: {error}")))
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
fn agent_id(
    config: &Config,
    cached: &str,
    machine: &Machine,
) -> Result<(String, Vec<Choice>), String> {
    let cached = cached.trim().lines().next().unwrap_or_default();
    let (id, choices) = match (config.id(), cached.trim_end()) {
        ("", "") => id::from_host_name(machine, config),
        ("", pattern) | (pattern, _) => {
            // A system that is kept under `root_dir` may have an identity of its own there.
            let root = Some(config.root_dir()).filter(|root| root != Path::new("/"));
            let expand = |machine: &Machine| id::expand(pattern, machine, config);
            let own = root.map(|root| expand(&Machine { root, ..machine.clone() }));
            own.and_then(Result::ok).map_or_else(|| expand(machine), Ok)?
        }
    };
    if id.is_empty() {
        return Err("must be set, since this device has no host name".into());
    }
    let suffix = format!(".{}", config.append_domain().trim_start_matches('.'));
    Ok((if suffix == "." || id.ends_with(&suffix) { id } else { id + &suffix }, choices))
}
