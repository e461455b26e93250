//! Rendering pillar from a frozen tree, by a configuration that names its folders.

use pinch_config::{Config, key};
use pinch_git::PillarTree;
use pinch_value::{Map, Value, map};

use crate::Tree;
use crate::index::{ANY, GitRemote, named};

/// In a `git` entry of `ext_pillar`, stands for its remotes.
const FROZEN: &str = "frozen";

impl Tree {
    /// Whether it can give any device a pillar.
    pub fn has_pillar(&self) -> bool {
        let mut listings = self.index.pillar.all().map(|(_, part)| self.listing(part));
        !self.index.git_pillar.is_empty() || listings.any(|it| !it.is_ok_and(|it| it.is_empty()))
    }

    /// Puts this tree in the place of `pillar_roots` and of git's pillar. Of the file roots, which a
    /// pillar's template seldom reads, it does so for `base` and the pillarenv's namesake.
    pub fn configure(&self, config: &mut Config, pillarenv: Option<&str>) -> Result<(), String> {
        let (index, mut roots) = (&self.index, Map::new());
        for (name, part) in &index.pillar.listed {
            let mut folders = vec![self.folder(part)?];
            if name == ANY && !index.pillar.unlisted.is_empty() {
                folders.insert(0, self.folder_of_folders(&index.pillar.unlisted)?.join(ANY));
            }
            roots.insert(name, folders.iter().map(|it| it.as_path()).collect::<Value>());
        }
        config.set(key::pillar_roots, roots);

        let mut roots = config.get(key::file_roots).as_map().cloned().unwrap_or_default();
        for name in ["base"].into_iter().chain(pillarenv) {
            if let Some(part @ Ok(_)) = index.files.serving(name) {
                roots.insert(name, vec![self.folder(part)?.as_path()]);
            }
        }
        config.set(key::file_roots, roots);

        let mut entries = config.ext_pillar().to_vec();
        entries.iter_mut().for_each(|entry| {
            if let Value::Map(entry) = entry {
                entry.remove("git");
            }
        });
        entries.retain(Value::truthy);
        for entry in &index.git_pillar {
            let trees = entry.remotes.iter().map(|remote| self.git_tree(remote, pillarenv));
            let trees: Result<Value, String> = trees.filter_map(Result::transpose).collect();
            let frozen = map! { "git" => map! { FROZEN => trees.unwrap_or_else(Value::from) } };
            entries.insert(entry.place.min(entries.len()), frozen.into());
        }
        config.set(key::ext_pillar, entries);
        Ok(())
    }

    fn git_tree(
        &self,
        remote: &GitRemote,
        pillarenv: Option<&str>,
    ) -> Result<Option<Value>, String> {
        let Some((own, saltenv)) = remote.layout.choose(pillarenv) else { return Ok(None) };
        let trees = remote.trees.as_ref()?;
        let Some(part) = named(trees, saltenv).or(named(trees, ANY)) else { return Ok(None) };
        let folder = self.folder(part)?;
        Ok(Some(Value::List(vec![
            own.into(),
            folder.as_path().into(),
            remote.layout.is_mounted.into(),
        ])))
    }
}

/// The trees of a `git` entry with these settings, if [`Tree::configure`] has written it.
pub fn git_trees(settings: &Map) -> Option<Result<Vec<PillarTree>, String>> {
    let tree = |tree: &Value| {
        let [pillarenv, folder, is_mounted] = tree.as_list()? else { return None };
        let (pillarenv, folder) = (pillarenv.to_string(), folder.as_str()?.into());
        Some(PillarTree { pillarenv, folder, is_mounted: is_mounted.truthy() })
    };
    match settings.get(FROZEN)? {
        Value::List(trees) => trees.iter().map(tree).collect::<Option<_>>().map(Ok),
        why => Some(Err(why.to_string())),
    }
}
