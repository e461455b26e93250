//! The named arguments that the `state.*` functions share.

use pinch_config::{Config, key};
use pinch_runtime::{Args, Bound, Cx, Error, Param, ParamKind, Params, Result, params};
use pinch_value::{Map, Value};

const fn option(name: &'static str) -> Param {
    Param { name, kind: ParamKind::One, default: "None" }
}

/// In the order that [`Options::new`] takes them.
const PARAMS: Params = params!(&[
    option("test"),
    option("failhard"),
    option("saltenv"),
    option("pillarenv"),
    option("pillar"),
    option("exclude"),
    option("queue"),
    option("concurrent"),
    option("sync_mods"),
    option("state_events"),
]);

pub(crate) struct Options {
    /// As they were given, which is how a paused run keeps them.
    pub given: Map,
    pub test: bool,
    pub failhard: Option<bool>,
    /// `None` leaves a highstate all environments, and anything else `base`.
    pub saltenv: Option<String>,
    pub pillarenv: Option<String>,
    pub pillar: Option<Map>,
    pub exclude: Vec<Value>,
    pub queue: bool,
    pub concurrent: bool,
    pub sync_mods: bool,
    pub state_events: bool,
}

/// The names in a list, or in a string with commas between them.
pub(super) fn split_names(given: Value) -> Vec<Value> {
    match given {
        Value::List(items) => items,
        Value::Null => Vec::new(),
        Value::Map(_) => vec![given],
        names => {
            let names = names.to_string();
            names.split(',').map(str::trim).filter(|it| !it.is_empty()).map(Value::from).collect()
        }
    }
}

impl Options {
    pub fn is_option(name: &str) -> bool {
        PARAMS.iter().any(|param| param.name == name)
    }

    pub fn new(cx: &Cx, given: Map) -> Result<Self> {
        let config = cx.config();
        let configured = config.saltenv().map(str::to_owned);
        let mut bound = Bound::new(PARAMS, Args::named(given.clone()))?;
        Ok(Self {
            given,
            test: bound.optional()?.unwrap_or(config.test()),
            failhard: bound.optional()?,
            saltenv: bound.optional()?.or(configured).filter(|name: &String| !name.is_empty()),
            pillarenv: bound.optional()?,
            pillar: bound.optional()?,
            exclude: split_names(bound.optional()?.unwrap_or_default()),
            queue: bound.optional()?.as_ref().map_or(cx.is_queued(), Value::truthy),
            concurrent: bound.optional()?.unwrap_or_default(),
            sync_mods: bound.optional()?.as_ref().is_some_and(Value::truthy),
            state_events: bound.optional()?.unwrap_or(config.state_events()),
        })
    }

    pub fn environment(&self) -> &str {
        self.saltenv.as_deref().unwrap_or("base")
    }

    /// The configuration with these options in it. It is copied only if they change it.
    pub fn as_opts(&self, cx: &Cx) -> Config {
        let mut opts = cx.config().clone();
        let own = [
            (key::test, Value::from(self.test)),
            (key::saltenv, self.saltenv.clone().into()),
            (key::pillarenv, self.pillarenv.clone().into()),
        ];
        for (key, value) in own {
            if !value.is_null() && *opts.get(key) != value {
                opts.set(key, value);
            }
        }
        opts
    }

    /// Gives the job a fresh pillar, with `pillar=` laid over it. A pillar with errors is refused,
    /// since states would take their defaults for what is missing from it.
    pub fn load_pillar(&self, cx: &Cx) -> Result<()> {
        let overrides = self.pillar.clone().unwrap_or_default();
        let pillar =
            cx.load_pillar(self.saltenv.as_deref(), self.pillarenv.as_deref(), overrides)?;
        if let Some(Value::List(errors)) = pillar.get("_errors") {
            let errors: Vec<String> = errors.iter().map(Value::to_string).collect();
            return Err(Error::failed(errors.join("\n")));
        }
        cx.set_pillar(pillar);
        Ok(())
    }
}
