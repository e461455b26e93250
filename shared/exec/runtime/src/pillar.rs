//! The job's pillar, fetched when it is first needed.
//!
//! The request `pillar` takes `pillarenv` and `have`, the version of a pillar that the agent has.
//! The answer is the pillar, or null if that version is current. With `holds`, the agent says that it
//! obeys [`HOLD_KEY`].
//!
//! With `patch: true`, the answer for a large pillar that has changed is only its version. The agent
//! asks again with that as `wanted`, and with the outline of its own as `patch`. The answer may then
//! be a list: the version, and a [patch].

use std::sync::Arc;

use pinch_brief::patch;
use pinch_roots::Digest;
use pinch_value::pack::pack;
use pinch_value::{Map, Value, map, merge};

use crate::limits::PATCHED_PILLAR_BYTES;
use crate::{Cx, ErrorKind, Result, args, fail, saved};

/// Compiles a pillar from local roots. An agent built without states lacks it.
const COMPILER: &str = "pillar.compile";

/// What the names of two requests to the daemon begin with; the `pillarenv` follows. The first has
/// it keep its arguments in memory, and the second gives those back, or null.
pub const KEEP_PILLAR: &str = "pillar.keep ";
pub const KEPT_PILLAR: &str = "pillar.kept ";

/// The key of the pillar under which the master says why no state run may change this device.
pub const HOLD_KEY: &str = "_hold";

/// Adds a hold to the pillar for a `request`. An agent that knows no holds is told that the pillar has
/// an error, since it runs no state with such a pillar.
pub fn hold_pillar(pillar: &mut Map, why: &str, request: &Map) {
    if request.contains("holds") {
        pillar.insert(HOLD_KEY, why);
    } else {
        pillar.insert("_errors", vec![why]);
    }
}

#[derive(Default)]
struct Pillar(Option<Arc<Map>>);

fn version(pillar: &Value) -> Value {
    Digest::of(pillar.repr().to_string().as_bytes()).version()
}

/// The master's answer to a `request` for this pillar. `None` if that is all of it.
pub fn pillar_answer(pillar: &Value, request: &Map) -> Option<Value> {
    let have = request.get("have").filter(|have| !have.is_null())?;
    let (version, size) = (version(pillar), |value| pack(value).ok().map(|packed| packed.len()));
    match request.get("patch") {
        _ if *have == version => Some(Value::Null),
        Some(Value::Bool(true)) => (size(pillar)? >= PATCHED_PILLAR_BYTES).then_some(version),
        Some(Value::Bytes(outline)) => {
            let answer = [version].into_iter().chain(patch::make(pillar, outline)?).collect();
            (size(&answer)? < size(pillar)?).then_some(answer)
        }
        _ => None,
    }
}

/// The pillar that a master's answer gives, or null if the `old` one is current. `ask` makes the
/// request, with these further arguments.
fn update(old: &Value, ask: &dyn Fn(Map) -> Result<Value>) -> Result<Value> {
    let answer = match ask(map! { "patch" => true })? {
        wanted @ Value::Bytes(_) => {
            ask(map! { "wanted" => wanted, "patch" => patch::outline(old).map(Value::Bytes) })?
        }
        answer => answer,
    };
    let Some([wanted, patch @ ..]) = answer.as_list() else { return Ok(answer) };
    let new = patch::apply(old, patch).filter(|new| version(new) == *wanted);
    new.map_or_else(|| ask(map! { "wanted" => wanted }), Ok)
}

impl Cx {
    /// If part of it could not be compiled, it has a list of reasons under `_errors`.
    pub fn pillar(&self) -> Result<Arc<Map>> {
        if let Some(pillar) = self.with(|known: &mut Pillar| known.0.clone()) {
            return Ok(pillar);
        }
        Ok(self.set_pillar(self.load_pillar(None, None, Map::new())?))
    }

    /// Replaces the pillar for the rest of this job.
    pub fn set_pillar(&self, pillar: Map) -> Arc<Map> {
        self.with(|known: &mut Pillar| known.0.insert(Arc::new(pillar)).clone())
    }

    /// A fresh pillar with `overrides` merged over it. The job's own stays as it is.
    pub fn load_pillar(
        &self,
        saltenv: Option<&str>,
        pillarenv: Option<&str>,
        overrides: Map,
    ) -> Result<Map> {
        let config = self.config();
        let saltenv = saltenv.or(config.saltenv());
        let pillarenv = pillarenv
            .or(saltenv.filter(|_| config.pillarenv_from_saltenv()))
            .or(config.pillarenv());
        let pillar = if !self.is_masterless() {
            self.fetch_pillar(pillarenv)?
        } else if self.registry().function(COMPILER).is_some() {
            self.call(COMPILER, args![pillarenv])?
        } else {
            Map::new().into()
        };
        let Value::Map(mut pillar) = pillar else { fail!("the pillar that came is not a mapping") };
        match config.pillar_source_merging_strategy() {
            "overwrite" => pillar.extend(overrides),
            _ => merge(&mut pillar, overrides, config.pillar_merge_lists()),
        }
        Ok(pillar)
    }

    fn fetch_pillar(&self, pillarenv: Option<&str>) -> Result<Value> {
        let name =
            Digest::of(format!("{}\0{}", self.id(), pillarenv.unwrap_or_default()).as_bytes());
        let path = self.config().cachedir().join("pillar").join(name.to_string());
        let (is_cached, host) = (self.config().minion_pillar_cache(), self.host());
        let of_daemon = |request| [request, pillarenv.unwrap_or_default()].concat();
        let known = match is_cached {
            true => saved::load(&path).map(|pillar| (version(&pillar), pillar)),
            false => (host.daemon(&of_daemon(KEPT_PILLAR), Map::new()).ok())
                .and_then(Value::into_map)
                .and_then(|mut kept| kept.remove("version").zip(kept.remove("pillar"))),
        };
        let (have, known) = known.unzip();
        // Only what is on disk stands in for a master that is away.
        let stands_in = is_cached && known.is_some();
        let ask = |mut args: Map| {
            args.extend(map! { "pillarenv" => pillarenv, "have" => have.clone(), "holds" => true });
            if stands_in {
                host.request_if_linked("pillar", args)
            } else {
                host.request("pillar", args)
            }
        };
        let answer = known.as_ref().map_or_else(|| ask(Map::new()), |old| update(old, &ask));
        let pillar = match (answer, known) {
            (Ok(Value::Null), Some(known)) => return Ok(known),
            (Err(error), Some(known)) if stands_in && error.kind == ErrorKind::Offline => {
                pinch_os::notice::raise(
                    "the master was away, so the cached pillar was used".into(),
                );
                return Ok(known);
            }
            (answer, _) => answer?,
        };
        // A slip on the master must not cost the device its last good pillar.
        if pillar.as_map().is_none_or(|it| it.contains("_errors")) {
            return Ok(pillar);
        } else if is_cached {
            saved::save_or_warn(&path, &pillar);
        } else {
            let keep = |kept| host.daemon(&of_daemon(KEEP_PILLAR), kept);
            let kept = keep(map! { "version" => version(&pillar), "pillar" => pillar.clone() });
            // One that is too large for the daemon must still take the old one's secrets away.
            if kept.is_err_and(|error| error.kind != ErrorKind::Offline) {
                let _ = keep(Map::new());
            }
        }
        Ok(pillar)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Gives the sizes of the answers. `spoil` may change each on its way.
    fn brings(old: &Map, new: &Map, spoil: fn(&mut Value)) -> Vec<usize> {
        let (old, new, sizes) =
            (old.clone().into(), Value::from(new.clone()), RefCell::new(vec![]));
        let ask = |mut args: Map| {
            args.insert("have", version(&old));
            let mut answer = pillar_answer(&new, &args).unwrap_or_else(|| new.clone());
            spoil(&mut answer);
            sizes.borrow_mut().push(pack(&answer).unwrap().len());
            Ok(answer)
        };
        assert_eq!(update(&old, &ask).unwrap(), if old == new { Value::Null } else { new.clone() });
        sizes.take()
    }

    #[test]
    fn a_changed_pillar_comes_as_a_patch_where_that_is_smaller_and_right() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut large = || -> Map {
            let word = |key| (key, String::from_iter((0..300).map(|_| random.alphanumeric())));
            (0..50).map(word).collect()
        };
        let (old, other) = (large(), large());
        let mut new = old.clone();
        new.insert(20, "new");
        assert_eq!(brings(&old, &old, |_| ()), [2]);
        assert!(matches!(brings(&old, &new, |_| ())[..], [19, ..1000]));
        assert!(matches!(brings(&old, &other, |_| ())[..], [19, 10_000..20_000]));
        assert!(matches!(brings(&old, &map! { "small" => 1 }, |_| ())[..], [..20]));
        let spoil = |answer: &mut Value| {
            if let Value::List(patch) = answer
                && let Some(Value::Bytes(bytes)) = patch.get_mut(3)
                && let Some(at) = bytes.windows(3).position(|it| it == b"new")
            {
                bytes[at] = b'f';
            }
        };
        assert!(matches!(brings(&old, &new, spoil)[..], [19, ..1000, 10_000..20_000]));
    }
}
