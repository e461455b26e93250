//! How one file of the state tree differs between two releases. Pillar's sources are never shown.

use std::rc::Rc;

use pinch_roots::{Digest, Source};
use pinch_runtime::args;
use pinch_value::{Map, Value};

use crate::limits::SHOWN_RETURN_BYTES;
use crate::operations::{Action, Operations, Principal, Refusal, Request};

/// The request for a unified diff.
pub struct CompareFile {
    pub old: String,
    pub new: String,
    pub environment: String,
    pub path: String,
}

impl CompareFile {
    /// `release.diff` shows no contents, so this also needs the function by which a device would
    /// show them.
    pub const FUNCTION: &str = "cp.get_file_str";
}

impl Request for CompareFile {
    type Response = String;

    async fn carry_out(
        self,
        operations: &Rc<Operations>,
        principal: &Principal,
    ) -> Result<String, Refusal> {
        let Self { old, new, environment, path } = self;
        let args = &[Value::from(format!("salt://{path}"))];
        let read =
            Action::Job { function: Self::FUNCTION, args, targets: &[], request: &Map::new() };
        operations.check(principal, read)?;
        let named = args![&old, &new; saltenv = &environment, path = &path];
        operations.glance(principal, "release.diff", named)?;
        let fleet = &operations.fleet;
        let held = |name| fleet.releases().find(name).map(|it| fleet.hold_tree(it.tree));
        let (old, new, sources) = (held(&old)?, held(&new)?, fleet.pillars().sources().clone());
        let trees = [*old, *new];
        let compare = move || {
            let live = sources.files();
            let read = |tree: Digest| {
                let tree = sources.archive().open(tree)?;
                let files = tree.serving(&live);
                let Some(info) = files.describe(&environment, &path) else { return Ok(Vec::new()) };
                if info.size > SHOWN_RETURN_BYTES as u64 {
                    return Err(format!("{path} is too large to compare here"));
                }
                let place =
                    files.finder(&environment)(&path).ok_or(format!("{path} is damaged"))?;
                std::fs::read(place).map_err(|error| format!("cannot read {path}: {error}"))
            };
            Ok::<_, String>(pinch_files::diff::describe(&read(trees[0])?, &read(trees[1])?))
        };
        Ok(operations.runtime.unblock(compare).await?)
    }
}
