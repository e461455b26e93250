//! `git_pillar`: each repository is a pillar tree with a top file of its own.

use pinch_config::key;
use pinch_git::{PillarTree, Purpose, Remote};
use pinch_runtime::{Args, Cx};
use pinch_states::pillar::PillarHost;
use pinch_value::{Map, Value, map};

use super::{Failure, add};

pub(super) fn compile(cx: &Cx, args: &Args, so_far: &Map) -> Result<Map, Failure> {
    let config = cx.config();
    // An entry has either a frozen tree's folders, or remotes.
    let mut trees = pinch_archive::git_trees(&args.named).transpose()?.unwrap_or_default();
    for remote in Remote::list(config, Purpose::Pillar, &args.positional)? {
        trees.extend(remote.pillar_tree(config.pillarenv())?);
    }
    let mut pillar = Map::new();
    for tree in trees.iter().filter(|tree| !tree.is_mounted) {
        let is_shared = |other: &&PillarTree| {
            config.git_pillar_includes()
                && other.pillarenv == tree.pillarenv
                && other.folder != tree.folder
        };
        let folders = [tree].into_iter().chain(trees.iter().filter(is_shared));
        let folders: Value = folders.map(|tree| tree.folder.as_path()).collect();
        let mut own = config.clone();
        own.set(key::pillar_roots, map! { &tree.pillarenv => folders });
        let data = PillarHost::new(cx, own, so_far.clone()).compile(Some(&tree.pillarenv));
        add(config, &mut pillar, data);
    }
    Ok(pillar)
}
