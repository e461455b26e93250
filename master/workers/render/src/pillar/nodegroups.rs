//! The node groups that a device is in, which the source `nodegroups` lists.

use pinch_runtime::{Args, Cx};
use pinch_target::{Known, Target};
use pinch_value::{Map, Value, map};

use super::{Failure, settings};

pub(super) fn list(cx: &Cx, args: Args) -> Result<Map, Failure> {
    let settings = settings(args, &["pillar_name"])?;
    let mut names = Vec::new();
    for name in cx.config().nodegroups().keys() {
        names.extend(is_member(cx, name)?.then_some(name));
    }
    let names: Value = names.into_iter().cloned().collect();
    Ok(map! { settings.str("pillar_name").unwrap_or("nodegroups") => names })
}

/// A group that asks about the pillar sees only the labels, as in the pillar's top file.
pub(super) fn is_member(cx: &Cx, group: &Value) -> Result<bool, String> {
    let target = Target::parse(group, "nodegroup", cx.config().nodegroups(), ":")?;
    let pillar = cx.pillar().map_err(|error| error.into_message())?;
    target.matches(&Known { id: cx.id(), grains: &cx.grains(), pillar: &pillar })
}
