//! Making releases, looking at them, and saying which devices they serve.

use std::collections::BTreeMap;

use pinch_archive::{Care, Tree};
use pinch_client::request::ReleaseName;
use pinch_proto::AgentId;
use pinch_roots::Digest;
use pinch_value::{Map, Value, map};

use super::cache::matching;
use super::{Context, runners};
use crate::fleet::Releases;
use crate::jobs::Trees;
use crate::limits::{DEFAULT_RELEASES, RELEASE_COMMENT_BYTES, RELEASES};
use crate::operations::Operations;
use crate::store::{DefaultRelease, Release, ReleaseChange};

/// How the default for every device is shown among those for labels.
const FLEET: &str = "*";

fn summary(releases: &Releases, name: &str, release: &Release) -> Map {
    let created = jiff::Timestamp::from_microsecond(release.created).unwrap_or_default();
    let defaults = releases.defaults.iter().filter(|it| it.release == name);
    let labels = defaults.map(|it| if it.label.is_empty() { FLEET } else { &it.label });
    map! {
        "created" => created.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        "user" => &release.user,
        "comment" => &release.comment,
        "tree" => release.tree.to_string(),
        "default_for" => labels.collect::<Value>(),
    }
}

fn defaults(cx: &Context) -> Map {
    let shown = |DefaultRelease { label, release }: &DefaultRelease| {
        (if label.is_empty() { FLEET } else { label }.to_owned(), release.clone())
    };
    cx.fleet.releases().defaults.iter().map(shown).collect()
}

/// The devices that are on a release, as far as the caller may know.
fn devices<'a>(
    cx: &'a Context,
    releases: &'a Releases,
) -> impl Iterator<Item = (&'a AgentId, &'a String)> {
    releases.devices.iter().filter(|(id, _)| cx.principal.sees(id))
}

/// Looks at frozen trees away from the master's own thread.
async fn look<const N: usize>(
    cx: &Context,
    trees: [Digest; N],
    at: impl FnOnce([&Tree; N]) -> Result<Map, String> + Send + 'static,
) -> Result<Map, String> {
    let (_held, sources) =
        (trees.map(|it| cx.fleet.hold_tree(it)), cx.fleet.pillars().sources().clone());
    let work = move || {
        let open = trees.iter().map(|tree| sources.archive().open(*tree));
        let open = open.collect::<Result<Vec<_>, _>>()?;
        at(std::array::from_fn(|place| &*open[place]))
    };
    cx.runtime.unblock(work).await
}

async fn show_release(cx: &Context, name: &str, paths: bool) -> Result<Map, String> {
    let (tree, mut shown) = {
        let releases = cx.fleet.releases();
        let (release, mut shown) = (releases.find(name)?, map! { "name" => name });
        shown.extend(summary(&releases, name, release));
        let on_it = devices(cx, &releases).filter(|(_, on)| *on == name);
        shown.insert("devices", on_it.map(|(id, _)| id.as_str()).collect::<Value>());
        (release.tree, shown)
    };
    shown.extend(look(cx, [tree], move |[tree]| tree.describe(paths)).await?);
    Ok(shown)
}

/// Why a release cannot be deleted.
fn use_of(cx: &Context, name: &str, tree: Digest) -> Option<String> {
    let (releases, machine) = (cx.fleet.releases(), cx.jobs.machine());
    let on_it = releases.devices.values().filter(|on| *on == name).count();
    let mut rollouts = machine.open_jobs().filter(|(_, job)| {
        matches!(&job.spec.trees, Some(Trees::Release { name: its, tree: same, .. })
            if its == name && *same == tree)
    });
    if on_it > 0 {
        let devices =
            if on_it == 1 { "1 device is".into() } else { format!("{on_it} devices are") };
        Some(format!("{devices} on it; roll out another, or see release.let_go"))
    } else if releases.defaults.iter().any(|default| default.release == name) {
        Some("it is a default; see release.set_default and release.clear_default".into())
    } else {
        rollouts.next().map(|(jid, _)| format!("job {jid} is still open; see rollout.cancel"))
    }
}

/// The defaults but that for a label, and the label as it is stored.
fn other_defaults(
    cx: &Context,
    label: Option<String>,
) -> Result<(Vec<DefaultRelease>, String), String> {
    let label = label.filter(|label| label != FLEET);
    let is_label = |label: &String| {
        let is_plain = !label.contains(['*', '?', '[']);
        is_plain
            && label
                .split_once(':')
                .is_some_and(|(name, value)| !name.is_empty() && !value.is_empty())
    };
    if let Some(wrong) = label.as_ref().filter(|label| !is_label(label)) {
        return Err(format!(
            "label must be NAME:VALUE with no wildcard, such as ring:beta, not '{wrong}'"
        ));
    }
    let label = label.as_deref().and_then(|label| label.split_once(':'));
    let label = label.map(|(name, value)| format!("{name}:{}", value.to_lowercase()));
    let (label, mut others) = (label.unwrap_or_default(), cx.fleet.releases().defaults.clone());
    others.retain(|default| default.label != label);
    Ok((others, label))
}

runners! {
    on Operations;

    /// Freezes the file roots and the pillar sources under a name, and shows the release. No device
    /// gets it until it is rolled out or made a default.
    "release.create" fn create(cx, name: ReleaseName, comment: String = String::new()) -> Map {
        let name = name.0;
        if comment.len() > RELEASE_COMMENT_BYTES {
            return Err(format!("a comment may have {RELEASE_COMMENT_BYTES} bytes"));
        }
        let tree = cx.fleet.freeze(Care::Whole).await?;
        let (known, count) = {
            let releases = cx.fleet.releases();
            (releases.all.get(&name).map(|release| release.tree), releases.all.len())
        };
        let changes = match known {
            Some(known) if known == *tree => Vec::new(),
            Some(_) => {
                return Err(format!("the release '{name}' exists with other files, and never changes; choose another name"));
            }
            None if count >= RELEASES => {
                return Err(format!("there are {RELEASES} releases; delete some with release.delete"));
            }
            None => {
                let (created, user) = (cx.runtime.unix_micros(), cx.principal.user.to_string());
                let release = Release { tree: *tree, created, user, comment };
                vec![ReleaseChange::Release(name.clone(), Some(release))]
            }
        };
        cx.jobs.change_releases(changes).await?;
        show_release(cx, &name, false).await
    }

    /// Lists the releases, oldest first, each with the number of devices that are on it.
    "release.list" fn list(cx) -> Map {
        let (releases, mut counts) = (cx.fleet.releases(), BTreeMap::<_, usize>::new());
        devices(cx, &releases).for_each(|(_, name)| *counts.entry(name).or_default() += 1);
        let mut all: Vec<_> = releases.all.iter().collect();
        all.sort_by_key(|(_, release)| release.created);
        let row = |(name, release): (&String, &Release)| {
            let mut row = summary(&releases, name, release);
            row.insert("devices", counts.get(name).copied().unwrap_or_default());
            (name.clone(), row)
        };
        Ok(all.into_iter().map(row).collect())
    }

    /// Shows a release: who made it, its devices, its environments and its git commits. With `paths`,
    /// each file with its hash.
    "release.show" fn show(cx, name: ReleaseName, paths: bool = false) -> Map {
        show_release(cx, &name.0, paths).await
    }

    /// Lists the paths that were added, changed and removed from one release to another or, without
    /// `new`, to the live tree.
    "release.diff" fn diff(cx, old: ReleaseName, new: Option<ReleaseName> = None) -> Map {
        let held = |name: &ReleaseName| cx.fleet.releases().find(&name.0).map(|it| cx.fleet.hold_tree(it.tree));
        let old = held(&old)?;
        let new = match new {
            Some(new) => held(&new)?,
            None => cx.fleet.freeze(Care::Whole).await?,
        };
        look(cx, [*old, *new], |[old, new]| old.compare(new)).await
    }

    /// Deletes a release that no device is on, that is no default, and that no open job rolls out.
    "release.delete" fn delete(cx, name: ReleaseName) -> Value {
        let name = name.0;
        cx.jobs.store_changes(None);
        let tree = cx.fleet.releases().find(&name)?.tree;
        if let Some(why) = use_of(cx, &name, tree) {
            return Err(format!("the release '{name}' is in use: {why}"));
        }
        cx.jobs.change_releases(vec![ReleaseChange::Release(name, None)]).await?;
        cx.jobs.sweep_trees().await;
        Ok(true.into())
    }

    /// Makes a release serve the devices that are on none: all of them, or those with a `label` such
    /// as `ring:beta`. Returns the defaults.
    "release.set_default" fn set_default(cx, name: ReleaseName, label: Option<String> = None) -> Map {
        cx.fleet.releases().find(&name.0)?;
        let (mut all, label) = other_defaults(cx, label)?;
        if all.len() >= DEFAULT_RELEASES {
            return Err(format!("there are {DEFAULT_RELEASES} defaults; see release.clear_default"));
        }
        all.insert(0, DefaultRelease { label, release: name.0 });
        cx.jobs.change_releases(vec![ReleaseChange::Defaults(all)]).await?;
        Ok(defaults(cx))
    }

    /// Removes the fleet's default release, or that of a `label`. Returns the defaults.
    "release.clear_default" fn clear_default(cx, label: Option<String> = None) -> Map {
        let (others, label) = other_defaults(cx, label)?;
        if others.len() == cx.fleet.releases().defaults.len() {
            let whose = if label.is_empty() { "the fleet" } else { &label };
            return Err(format!("{whose} has no default release; release.list shows those that have"));
        }
        cx.jobs.change_releases(vec![ReleaseChange::Defaults(others)]).await?;
        Ok(defaults(cx))
    }

    /// Takes devices off their releases, so that a default or the live tree serves their next jobs.
    /// Returns the release that each was on.
    "release.let_go" fn let_go(cx, tgt: Value, tgt_type: String = "glob".into()) -> Map {
        let ids = matching(cx, tgt, &tgt_type).await?;
        if ids.is_empty() {
            return Err("no device matches the target".into());
        }
        cx.jobs.store_changes(None);
        let (mut changes, mut were_on) = (Vec::new(), Map::new());
        for id in ids {
            let releases = cx.fleet.releases();
            changes.extend(releases.without_lost(&id));
            if let Some(name) = releases.devices.get(&id) {
                were_on.insert(id.as_str(), name);
                changes.push(ReleaseChange::Device(id, None));
            }
        }
        cx.jobs.change_releases(changes).await.map(|()| were_on)
    }
}
