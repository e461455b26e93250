//! What a remote serves, as its last update left it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use pinch_os::durable;
use pinch_roots::Digest;
use pinch_runtime::{Doing, Result};
use pinch_value::{Map, Value, json, map};

use crate::layout::ANY;
use crate::{Purpose, Remote, Remotes};

const FORMAT: &str = "pinch git snapshot 1";

#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    /// `__env__` for the tree that serves any environment without one of its own.
    pub saltenv: String,
    pub commit: String,
    /// It never changes, and stays for a day after it is last served.
    pub folder: PathBuf,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub trees: Vec<Tree>,
    /// Why the last update failed. The trees are then those of an earlier one.
    pub error: Option<String>,
}

impl Snapshot {
    pub(crate) fn own_tree(&self, saltenv: &str) -> Option<&Tree> {
        self.trees.iter().find(|tree| tree.saltenv == saltenv)
    }

    pub fn tree(&self, saltenv: &str) -> Option<&Tree> {
        self.own_tree(saltenv).or_else(|| self.own_tree(ANY))
    }

    /// Each environment's commit.
    pub fn commits(&self) -> Map {
        self.trees.iter().map(|tree| (&tree.saltenv, &tree.commit)).collect()
    }
}

/// Differs whenever a remote's snapshot does: its file's number and the time of its change.
#[derive(Clone, Copy, PartialEq)]
pub struct Revision(Option<(u64, i64, i64)>);

impl Remotes {
    /// Of those that serve files. It costs one `stat` for each.
    pub fn revisions(&self) -> Vec<Revision> {
        let files = self.of(Purpose::Files).map(|remote| fs::metadata(remote.snapshot_path()).ok());
        files.map(|file| Revision(file.map(|it| (it.ino(), it.ctime(), it.ctime_nsec())))).collect()
    }
}

impl Remote {
    fn snapshot_path(&self) -> PathBuf {
        self.folder.join("snapshot")
    }

    /// Covers the settings too, so that one made under others counts as none.
    fn seal(&self, contents: &Value) -> String {
        Digest::of(format!("{:?}{}", self.layout, contents.repr()).as_bytes()).to_string()
    }

    /// `None` until an update has been tried, and if what it wrote is damaged.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let stored = json::parse(&fs::read_to_string(self.snapshot_path()).ok()?).ok()?;
        let [format, seal, contents] = stored.as_list()? else { return None };
        if format.as_str()? != FORMAT || seal.as_str()? != self.seal(contents) {
            return None;
        }
        let trees = contents.get("trees")?.as_list()?.iter().map(|tree| {
            let [saltenv, commit, name] = tree.as_list()? else { return None };
            let folder = self.folder.join("trees").join(name.as_str()?);
            Some(Tree { saltenv: saltenv.to_string(), commit: commit.to_string(), folder })
        });
        let error = contents.get("error")?.as_str().map(Into::into);
        Some(Snapshot { trees: trees.collect::<Option<_>>()?, error })
    }

    pub(crate) fn publish(&self, snapshot: &Snapshot) -> Result<()> {
        let trees = snapshot.trees.iter().map(|tree| {
            let name = tree.folder.file_name().unwrap_or_default().to_string_lossy();
            Value::from(vec![tree.saltenv.as_str(), &tree.commit, &name])
        });
        let contents: Value =
            map! { "trees" => trees.collect::<Value>(), "error" => snapshot.error.clone() }.into();
        let stored = Value::List(vec![FORMAT.into(), self.seal(&contents).into(), contents]);
        let (path, text) =
            (self.snapshot_path(), json::to_string(&stored, &json::Style::default()));
        durable::write(&path, text.as_bytes(), 0o600).doing("write", path.display())
    }
}
