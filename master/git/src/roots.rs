//! Git's trees as `file_roots` and `pillar_roots`.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pinch_config::{Config, key};
use pinch_value::{Map, Value};

use crate::layout::ANY;
use crate::remote::{Backend, backends, cache, one_or_many};
use crate::{Purpose, Remote, Remotes, Revision};

/// The folders of every environment now, from each of `fileserver_backend` in turn.
pub fn file_roots(config: &Config, remotes: &Remotes) -> Map {
    let backends = backends(config).unwrap_or_default();
    let snapshots: Vec<_> =
        remotes.of(Purpose::Files).filter_map(|it| Some((it, it.snapshot()?))).collect();
    // The configuration may be one that `with_file_roots` gave earlier.
    let cache = cache(config);
    let is_own = |folder: &&Value| !PathBuf::from(folder.to_string()).starts_with(&cache);
    let configured = config.get(key::file_roots).as_map().into_iter().flatten();
    let own =
        configured.filter(|_| backends.contains(&Backend::Roots)).filter_map(|(name, all)| {
            let own: Vec<Value> = one_or_many(all).iter().filter(is_own).cloned().collect();
            (!own.is_empty() || one_or_many(all).is_empty()).then(|| (name.to_string(), own))
        });
    let own: Map = own.collect();

    let of_git = snapshots.iter().flat_map(|(remote, snapshot)| {
        snapshot.trees.iter().map(|tree| &tree.saltenv).filter(|it| remote.layout.exposes(it))
    });
    let mut roots = Map::new();
    for name in own.keys().map(Value::to_string).chain(of_git.cloned()) {
        if roots.contains(&name) {
            continue;
        }
        let mut folders = Vec::new();
        for backend in &backends {
            if *backend == Backend::Roots {
                let listed = own.get(&name).or(own.get(ANY));
                folders.extend(listed.into_iter().flat_map(one_or_many).cloned());
            } else {
                let exposed = snapshots.iter().filter(|(remote, _)| remote.layout.exposes(&name));
                let trees = exposed.filter_map(|(_, snapshot)| snapshot.tree(&name));
                folders.extend(trees.map(|tree| Value::from(tree.folder.as_path())));
            }
        }
        roots.insert(name, folders);
    }
    roots
}

/// A master's configuration, with [`file_roots`] in the place of those that it was given.
pub fn with_file_roots(config: &Config) -> Config {
    /// A worker asks for each task, and has one configuration all its life.
    static LAST: Mutex<Option<(Vec<Revision>, Map)>> = Mutex::new(None);
    let mut config = config.clone();
    if backends(&config).is_ok_and(|backends| backends.contains(&Backend::Git)) {
        // The master does not start with remotes that cannot be read.
        let remotes = Remotes::configured(&config).unwrap_or_default();
        let (now, mut last) =
            (remotes.revisions(), LAST.lock().unwrap_or_else(PoisonError::into_inner));
        last.take_if(|(then, _)| *then != now);
        let (_, roots) = last.get_or_insert_with(|| (now, file_roots(&config, &remotes)));
        config.set(key::file_roots, roots.clone());
    }
    config
}

/// What one pillar remote gives a device.
pub struct PillarTree {
    /// The environment whose section of the top file counts.
    pub pillarenv: String,
    pub folder: PathBuf,
    /// With a `mountpoint`, it only adds files for other remotes' top files to name.
    pub is_mounted: bool,
}

/// Which pillar environments a remote has something for.
#[derive(Clone)]
pub struct PillarLayout {
    /// The environment of its one branch, unless each has a branch of its own.
    pub only: Option<String>,
    /// The environment in which its top file is read, unless that is whichever is asked for.
    pub own: Option<String>,
    pub is_mounted: bool,
}

impl PillarLayout {
    /// The environment whose section of the top file counts, and the one whose tree is read.
    pub fn choose<'a>(&'a self, pillarenv: Option<&'a str>) -> Option<(&'a str, &'a str)> {
        let asked = pillarenv.unwrap_or("base");
        let own = self.own.as_deref().unwrap_or(asked);
        pillarenv
            .is_none_or(|asked| asked == own)
            .then(|| (own, self.only.as_deref().unwrap_or(asked)))
    }
}

impl Remote {
    pub fn pillar_layout(&self) -> PillarLayout {
        let own = Some(self.layout.pillar_environment(ANY)).filter(|own| *own != ANY);
        let (only, is_mounted) = (self.layout.only_environment(), self.layout.is_mounted());
        PillarLayout { only: only.map(Into::into), own: own.map(Into::into), is_mounted }
    }

    /// `None` if it has nothing for this environment. One that has never been fetched is an error.
    pub fn pillar_tree(&self, pillarenv: Option<&str>) -> Result<Option<PillarTree>, String> {
        let layout = self.pillar_layout();
        let Some((own, saltenv)) = layout.choose(pillarenv) else { return Ok(None) };
        let snapshot = self.snapshot().ok_or_else(|| format!("{self} has not been fetched yet"))?;
        let Some(tree) = snapshot.tree(saltenv) else {
            let why = snapshot.error.as_ref().filter(|_| snapshot.trees.is_empty());
            return why.map_or(Ok(None), |why| Err(format!("{self} serves nothing: {why}")));
        };
        if !tree.folder.is_dir() {
            return Err(format!("the cache of {self} is gone, until its next update"));
        }
        let (folder, is_mounted) = (tree.folder.clone(), self.layout.is_mounted());
        Ok(Some(PillarTree { pillarenv: own.into(), folder, is_mounted }))
    }
}
