//! The job's pillar, fetched when it is first needed.
//!
//! The request `pillar` takes `pillarenv` and `have`, the version of a pillar that the agent has
//! saved. The answer is the pillar, or null if that version is current. With `holds`, the agent says
//! that it obeys [`HOLD_KEY`].

use std::sync::Arc;

use pinch_roots::Digest;
use pinch_value::{Map, Value, map, merge};

use crate::{Cx, ErrorKind, Result, args, fail, saved};

/// Compiles a pillar from local roots. An agent built without states lacks it.
const COMPILER: &str = "pillar.compile";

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

/// The master's answer to an agent that asks for its pillar and says what it has.
pub fn pillar_answer(pillar: Map, have: Option<&Value>) -> Value {
    let pillar = pillar.into();
    if have.is_some_and(|have| !have.is_null() && *have == version(&pillar)) {
        Value::Null
    } else {
        pillar
    }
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
        let is_cached = self.config().minion_pillar_cache();
        let known = is_cached.then(|| saved::load(&path)).flatten();
        let args = map! { "pillarenv" => pillarenv, "have" => known.as_ref().map(version), "holds" => true };
        let answer = match known {
            Some(_) => self.host().request_if_linked("pillar", args),
            None => self.host().request("pillar", args),
        };
        match (answer, known) {
            (Ok(Value::Null), Some(known)) => Ok(known),
            (Err(error), Some(known)) if error.kind == ErrorKind::Offline => {
                pinch_os::notice::raise(
                    "the master was away, so the cached pillar was used".into(),
                );
                Ok(known)
            }
            (answer, _) => {
                let pillar = answer?;
                // A slip on the master must not cost the device its last good pillar.
                if is_cached && pillar.as_map().is_some_and(|it| !it.contains("_errors")) {
                    saved::save_or_warn(&path, &pillar);
                }
                Ok(pillar)
            }
        }
    }
}
