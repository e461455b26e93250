//! `saltutil.sync_*`: copies users' modules from the file roots into a new generation.

use std::collections::BTreeMap;

use pinch_runtime::files::Digest;
use pinch_runtime::{Args, Cx, Error, ErrorKind, OneOrMany, Result, fail, functions};
use pinch_value::{Map, Value};

use crate::generation::{Draft, Generation};
use crate::kind::Kind;
use crate::names::stem;
use crate::session::Session;

type Environments = OneOrMany<String>;

functions! {
    /// Syncs every kind of users' own module, and lists the new and changed ones by kind. Without
    /// `saltenv` they come from the environments that the top file gives this device. With
    /// `refresh`, the grains are collected again if there are modules for them.
    #[lacks = "extmod_whitelist extmod_blacklist clean_pillar_cache"]
    Durable "saltutil.sync_all" fn all(cx, saltenv: Environments = OneOrMany::default(), refresh: bool = true) -> Map {
        let changed = sync_and_refresh(cx, &Kind::ON_AGENT, saltenv, refresh)?;
        let key = |kind| if kind == Kind::Proxy { "proxymodules" } else { Kind::name(kind) };
        Ok(Kind::ON_AGENT.into_iter().map(|kind| (key(kind), reported(&changed, kind))).collect())
    }

    /// As `saltutil.sync_all`, for `_modules`.
    #[lacks = "extmod_whitelist extmod_blacklist"]
    Durable "saltutil.sync_modules" fn modules(cx, saltenv: Environments = OneOrMany::default(), refresh: bool = true) -> Value {
        sync_one(cx, Kind::Modules, saltenv, refresh)
    }

    /// As `saltutil.sync_all`, for `_states`.
    #[lacks = "extmod_whitelist extmod_blacklist"]
    Durable "saltutil.sync_states" fn states(cx, saltenv: Environments = OneOrMany::default(), refresh: bool = true) -> Value {
        sync_one(cx, Kind::States, saltenv, refresh)
    }

    /// As `saltutil.sync_all`, for `_grains`.
    #[lacks = "extmod_whitelist extmod_blacklist clean_pillar_cache"]
    Durable "saltutil.sync_grains" fn grains(cx, saltenv: Environments = OneOrMany::default(), refresh: bool = true) -> Value {
        sync_one(cx, Kind::Grains, saltenv, refresh)
    }

    /// As `saltutil.sync_all`, for `_beacons`.
    #[lacks = "extmod_whitelist extmod_blacklist"]
    Durable "saltutil.sync_beacons" fn beacons(cx, saltenv: Environments = OneOrMany::default(), refresh: bool = true) -> Value {
        sync_one(cx, Kind::Beacons, saltenv, refresh)
    }

    /// As `saltutil.sync_all`, for `_utils`.
    #[lacks = "extmod_whitelist extmod_blacklist"]
    Durable "saltutil.sync_utils" fn utils(cx, saltenv: Environments = OneOrMany::default(), refresh: bool = true) -> Value {
        sync_one(cx, Kind::Utils, saltenv, refresh)
    }

    /// As `saltutil.sync_all`, for `_proxy`.
    #[lacks = "extmod_whitelist extmod_blacklist"]
    Durable "saltutil.sync_proxymodules" fn proxy(cx, saltenv: Environments = OneOrMany::default(), refresh: bool = true) -> Value {
        sync_one(cx, Kind::Proxy, saltenv, refresh)
    }

    /// As `saltutil.sync_all`, for `_renderers`.
    #[lacks = "extmod_whitelist extmod_blacklist"]
    Durable "saltutil.sync_renderers" fn renderers(cx, saltenv: Environments = OneOrMany::default(), refresh: bool = true) -> Value {
        sync_one(cx, Kind::Renderers, saltenv, refresh)
    }

    /// The names of the synced modules, by kind.
    Volatile "saltutil.list_extmods" fn list_extmods(cx) -> Map {
        let session = Session::of(cx);
        let names = |kind| session.paths(kind, None).iter().filter_map(|it| stem(it)).collect::<Value>();
        Ok(Kind::ON_AGENT.into_iter().map(|it| (it.name(), names(it))).filter(|it| it.1.truthy()).collect())
    }

    /// Makes this job load users' own modules afresh. Every new job does so anyway.
    #[lacks = "async=True"]
    #[ignores = "*"]
    Volatile "saltutil.refresh_modules" fn refresh_modules(cx) -> bool {
        cx.reload_custom();
        Ok(true)
    }
}

/// What a sync did, as paths in the file roots.
#[derive(Default)]
pub struct Changed {
    pub written: Vec<String>,
    pub removed: Vec<String>,
}

impl Changed {
    pub(crate) fn touches(&self, kind: Kind) -> bool {
        self.written.iter().chain(&self.removed).any(|path| path.starts_with(kind.folder()))
    }
}

/// The new and changed files of one kind, by Salt's names such as `modules.led`.
pub fn reported(changed: &Changed, kind: Kind) -> Value {
    let inside = changed.written.iter().filter_map(|path| path.strip_prefix(kind.folder()));
    let bare = inside.map(|path| path.rsplit_once('.').map_or(path, |(bare, _)| bare));
    bare.map(|path| format!("{}.{}", kind.name(), path.replace('/', "."))).collect()
}

fn sync_one(cx: &Cx, kind: Kind, saltenv: Environments, refresh: bool) -> Result<Value> {
    Ok(reported(&sync_and_refresh(cx, &[kind], saltenv, refresh)?, kind))
}

fn sync_and_refresh(
    cx: &Cx,
    kinds: &[Kind],
    saltenv: Environments,
    refresh: bool,
) -> Result<Changed> {
    let named = saltenv.0.iter().flat_map(|names| names.split(','));
    let mut saltenvs: Vec<String> = named.map(|name| name.trim().into()).collect();
    if saltenvs.is_empty() {
        saltenvs = usual_environments(cx)?;
    }
    let changed = sync(cx, kinds, &saltenvs)?;
    let has_grains =
        || changed.touches(Kind::Grains) || !Session::of(cx).paths(Kind::Grains, None).is_empty();
    if refresh && kinds.contains(&Kind::Grains) && has_grains() {
        pinch_modules::grains::refresh(cx)?;
    }
    Ok(changed)
}

fn usual_environments(cx: &Cx) -> Result<Vec<String>> {
    let base = vec!["base".to_owned()];
    if cx.files().environments()? == base {
        return Ok(base);
    }
    match cx.call("state.show_top", Args::default()) {
        Ok(Value::Map(top)) if !top.is_empty() => Ok(top.keys().map(Value::to_string).collect()),
        Ok(Value::List(faults)) => fail!("Unable to render top file(s): {}", Value::List(faults)),
        Err(error) if error.kind != ErrorKind::Unavailable => Err(error),
        _ => Ok(base),
    }
}

/// Syncs modules of these kinds and leaves the others as they are. A later environment wins. The
/// job goes on with the result; other jobs keep what they have. If nothing has changed, nothing
/// is written.
pub fn sync(cx: &Cx, kinds: &[Kind], saltenvs: &[String]) -> Result<Changed> {
    try_sync(cx, kinds, saltenvs)?.map_err(|unwritten| unwritten.error)
}

/// A sync that knew what to change and could not, as on a full disk.
pub(crate) struct Unwritten {
    pub error: Error,
    pub wanted: Changed,
}

pub(crate) fn try_sync(
    cx: &Cx,
    kinds: &[Kind],
    saltenvs: &[String],
) -> Result<Result<Changed, Unwritten>> {
    let offered = offered(cx, kinds, saltenvs)?;
    let compare = |old: &Option<Generation>| {
        let known = |path: &String| old.as_ref()?.sound_hash(path);
        let written = offered.iter().filter(|(path, (_, sha256))| known(path) != Some(*sha256));
        let synced = |path: &&String| kinds.iter().any(|kind| path.starts_with(kind.folder()));
        let removed = old.iter().flat_map(|old| old.index.keys()).filter(synced);
        Changed {
            written: written.map(|(path, _)| path.clone()).collect(),
            removed: removed.filter(|path| !offered.contains_key(*path)).cloned().collect(),
        }
    };
    let current = Generation::current(cx.config());
    let changed = compare(&current);
    if changed.written.is_empty() && changed.removed.is_empty() {
        Session::adopt(cx, current);
        return Ok(Ok(changed));
    }

    drop(current);
    let write = || {
        let mut draft = Draft::begin(cx.config())?;
        // Another sync may have come first.
        let old = Generation::current(cx.config());
        let Changed { written, removed } = compare(&old);
        for path in &written {
            draft.add(path, &cx.files().read(&format!("salt://{path}"), offered[path].0)?)?;
        }
        if let Some(old) = old {
            let stays =
                |path| written.binary_search(path).is_err() && removed.binary_search(path).is_err();
            for (path, entry) in old.index.iter().filter(|(path, _)| stays(path)) {
                draft.keep(path, entry, &old)?;
            }
        }
        draft.publish().map(|()| draft)
    };
    // Its end removes the generations that nobody holds, so it must outlast this job's hold.
    let _draft = match write() {
        Ok(draft) => draft,
        Err(error) => return Ok(Err(Unwritten { error, wanted: changed })),
    };
    Session::adopt(cx, Generation::current(cx.config()));
    // These run in processes that outlast a job.
    let lasting = [Kind::Beacons, Kind::Proxy].map(|kind| (kind.name(), changed.touches(kind)));
    if lasting.iter().any(|(_, is_touched)| *is_touched) {
        cx.tell_daemon("modules.changed", lasting.into_iter().collect())?;
    }
    Ok(Ok(changed))
}

/// Each file's environment and hash, by its path.
fn offered<'a>(
    cx: &Cx,
    kinds: &[Kind],
    saltenvs: &'a [String],
) -> Result<BTreeMap<String, (&'a str, Digest)>> {
    let mut offered = BTreeMap::new();
    let environments = cx.files().environments()?;
    for saltenv in saltenvs {
        // Or a slip of the keyboard would remove every module.
        if saltenv != "base" && !environments.iter().any(|it| it == saltenv || it == "__env__") {
            fail!("there is no saltenv '{saltenv}' to sync from");
        }
        for kind in kinds {
            for path in cx.files().list(saltenv, kind.folder())?.files {
                // This also keeps a path from the master inside the generation.
                let is_hidden =
                    path.split('/').any(|it| it.starts_with('.') || it == "__pycache__");
                if !is_hidden
                    && let Some(info) = cx.files().info(&format!("salt://{path}"), saltenv)?
                {
                    offered.insert(path, (saltenv.as_str(), info.sha256));
                }
            }
        }
    }
    Ok(offered)
}
