//! Environments and their folders, and finding a file without leaving them.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use pinch_config::{Config, Name, key};
use pinch_pattern::{glob, has_wildcards};
use pinch_value::{Map, Sort, Value};

use crate::Info;
use crate::hashes::Hashes;
use crate::history::History;

/// The environment that stands in for every one that is not named.
pub(crate) const ANY_ENVIRONMENT: &str = "__env__";

/// Settings that belong to the tree, so that a master's hold for its agents' state runs too.
const TREE_SETTINGS: [Name; 11] = [
    key::default_top,
    key::env_order,
    key::failhard,
    key::jinja_env,
    key::jinja_sls_env,
    key::nodegroups,
    key::renderer,
    key::state_auto_order,
    key::state_top,
    key::state_top_saltenv,
    key::top_file_merging_strategy,
];

/// The folders of each environment. Where several have a file, the first wins. Nothing about the
/// folders is remembered but hashes, so an edit shows at once.
#[derive(Default)]
pub struct Roots {
    environments: Vec<(String, Vec<String>)>,
    ignored: Vec<String>,
    pub(crate) settings: Map,
    pub(crate) links: Links,
    pub(crate) hashes: Arc<Hashes>,
    pub(crate) history: Arc<History>,
}

/// What is done with a symbolic link below a root.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Links {
    /// It is as if it were not there.
    Ignored,
    /// It is listed as a link, and not read through.
    Listed,
    /// It is read through if it ends in a folder of the same environment.
    #[default]
    Inside,
    Anywhere,
}

/// A path below a root in its one spelling, without `.` or doubled slashes. `None` if it is
/// absolute or climbs above where it starts.
pub fn normal_path(path: &str) -> Option<String> {
    if path.starts_with('/') || path.contains('\0') {
        return None;
    }
    let mut steps = Vec::new();
    for step in path.split('/') {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()?),
            name => steps.push(name),
        }
    }
    Some(steps.join("/"))
}

/// The dotted names of the SLS files among `paths`, in order.
pub fn sls_names(paths: &[String]) -> Vec<String> {
    let stems =
        paths.iter().filter_map(|it| it.strip_suffix("/init.sls").or(it.strip_suffix(".sls")));
    let mut names: Vec<String> = stems.map(|stem| stem.replace('/', ".")).collect();
    names.order();
    names.dedup();
    names
}

impl Roots {
    /// From a value such as `{base: [/srv/salt, /srv/formulas/*]}`.
    pub fn new(roots: &Value) -> Self {
        let environments = roots.as_map().into_iter().flatten().map(|(name, folders)| {
            let folders = folders.as_list().unwrap_or(std::slice::from_ref(folders));
            (name.to_string(), folders.iter().filter_map(Value::as_str).map(Into::into).collect())
        });
        Self { environments: environments.collect(), ..Self::default() }
    }

    /// `file_roots`, with the file server's options.
    pub fn files(config: &Config) -> Self {
        let mut roots = Self::new(config.get(key::file_roots));
        roots.ignored = config.file_ignore_glob().map(Into::into).collect();
        for key in TREE_SETTINGS {
            // One that is off or empty, as by default, leaves an agent its own.
            let value = config.get(key);
            if value.truthy() || (key == key::state_auto_order && !value.is_null()) {
                roots.settings.insert(key.as_str(), value);
            }
        }
        if config.fileserver_ignoresymlinks() {
            roots.links = Links::Ignored;
        } else if config.get(key::fileserver_followsymlinks) == &Value::Bool(false) {
            roots.links = Links::Listed;
        } else if config.fileserver_symlinks_leave_roots() {
            roots.links = Links::Anywhere;
        }
        roots
    }

    /// `pillar_roots`. No agent names a path in them, so their links may lead anywhere.
    pub fn pillar(config: &Config) -> Self {
        Self { links: Links::Anywhere, ..Self::new(config.get(key::pillar_roots)) }
    }

    /// These roots in the place of earlier ones, so that agents still get only what has changed.
    pub fn succeeding(self, earlier: &Self) -> Self {
        Self { hashes: earlier.hashes.clone(), history: earlier.history.clone(), ..self }
    }

    /// In the order they are configured.
    pub fn environments(&self) -> Vec<String> {
        self.environments.iter().map(|(name, _)| name.clone()).collect()
    }

    /// An environment's folders as configured, with its name for `__env__` and globs expanded.
    pub fn folders(&self, saltenv: &str) -> Vec<PathBuf> {
        let named = |wanted| self.environments.iter().find(|(name, _)| name == wanted);
        let Some((_, patterns)) = named(saltenv).or_else(|| named(ANY_ENVIRONMENT)) else {
            return Vec::new();
        };
        // The name may be a device's, and must choose one folder among its like and no other.
        let is_plain = !saltenv.is_empty()
            && !saltenv.starts_with('.')
            && !saltenv.contains('/')
            && !has_wildcards(saltenv);
        let usable = patterns.iter().filter(|it| is_plain || !it.contains(ANY_ENVIRONMENT));
        usable.flat_map(|it| glob_paths(it.replace(ANY_ENVIRONMENT, saltenv).as_ref())).collect()
    }

    /// Version control's own folder is never served: it is large, and may hold credentials.
    pub(crate) fn ignores(&self, path: &str) -> bool {
        path.split('/').any(|name| name == ".git")
            || self.ignored.iter().any(|pattern| glob(pattern, path))
    }

    /// Whether a link that ends at the real path `end` may be read through, given the real paths of
    /// its environment's folders.
    pub(crate) fn may_follow(&self, end: &Path, folders: &[PathBuf]) -> bool {
        match self.links {
            Links::Ignored | Links::Listed => false,
            Links::Inside => folders.iter().any(|folder| end.starts_with(folder)),
            Links::Anywhere => true,
        }
    }

    /// The path of a regular file.
    pub fn find(&self, saltenv: &str, path: &str) -> Option<PathBuf> {
        self.find_among(&self.folders(saltenv), path)
    }

    pub(crate) fn find_among(&self, folders: &[PathBuf], path: &str) -> Option<PathBuf> {
        let path = normal_path(path)?;
        let mut itself_and_parents = Path::new(&path).ancestors().filter_map(Path::to_str);
        if itself_and_parents.any(|path| !path.is_empty() && self.ignores(path)) {
            return None;
        }
        let depth = path.split('/').count();
        folders.iter().map(|folder| folder.join(&path)).filter(|it| it.is_file()).find_map(|file| {
            if !file.ancestors().take(depth).any(Path::is_symlink) {
                return Some(file);
            }
            file.canonicalize().ok().filter(|end| self.may_follow(end, &real_paths(folders)))
        })
    }

    /// The size, mode and hash of any regular file, such as one that [`find`](Self::find) gave.
    pub fn info(&self, file: &Path) -> io::Result<Info> {
        self.hashes.info(file, &fs::metadata(file)?)
    }
}

/// Of those that exist.
pub(crate) fn real_paths(folders: &[PathBuf]) -> Vec<PathBuf> {
    folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect()
}

/// The paths that a glob names, in order. Steps without a wildcard are not looked for.
pub fn glob_paths(pattern: &Path) -> Vec<PathBuf> {
    let mut found = vec![PathBuf::new()];
    for component in pattern.components() {
        match (component, component.as_os_str().to_str()) {
            (Component::Normal(_), Some(wanted)) if has_wildcards(wanted) => {
                found = found.iter().flat_map(|folder| children(folder, wanted)).collect();
            }
            _ => found.iter_mut().for_each(|folder| folder.push(component)),
        }
    }
    found
}

fn children(folder: &Path, wanted: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.retain(|name| name == wanted || (glob(wanted, name) && !name.starts_with('.')));
    names.order();
    names.iter().map(|name| folder.join(name)).collect()
}
