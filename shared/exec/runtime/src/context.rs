//! What a running function knows: its config, grains, pillar, host and the other functions.

use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use pinch_config::Config;
use pinch_value::{Map, Sort, Value, did_you_mean};

use crate::limits::CALL_DEPTH;
use crate::permitted::{self, is_disabled, is_permitted};
use crate::{
    Args, Bound, Callable, Class, Collector, Custom, Described, Error, ErrorKind, Fate, Function,
    Host, Output, Registry, Report, Result, Step, fail,
};

/// The context of one job on one device. Clones share it; no two jobs or devices do.
#[derive(Clone)]
pub struct Cx(Arc<Inner>);

struct Inner {
    config: Config,
    /// Stands in for `config` once a master's settings have been laid over it.
    overlaid: OnceLock<Config>,
    registry: Registry,
    host: Arc<dyn Host>,
    jid: Option<String>,
    grains: Mutex<Arc<Map>>,
    shared: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

/// What a function called from another gave back.
#[derive(Debug, PartialEq)]
pub struct Returned {
    pub value: Value,
    pub retcode: i32,
}

#[derive(Default)]
struct Queued(bool);

thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

/// One level of calls within calls, for as long as this lives.
struct Depth;

impl Depth {
    fn enter(name: &str) -> Result<Self> {
        if DEPTH.get() == CALL_DEPTH {
            fail!("functions call one another more than {CALL_DEPTH} deep, at {name}");
        }
        DEPTH.set(DEPTH.get() + 1);
        Ok(Self)
    }
}

impl Drop for Depth {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

/// A panic ends the process, so a poisoned lock guards nothing half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Cx {
    pub fn new(
        config: Config,
        grains: Arc<Map>,
        registry: Registry,
        host: Arc<dyn Host>,
        jid: Option<String>,
    ) -> Self {
        let (grains, shared) = (Mutex::new(grains), Mutex::default());
        Self(Arc::new(Inner {
            config,
            overlaid: OnceLock::new(),
            registry,
            host,
            jid,
            grains,
            shared,
        }))
    }

    pub fn config(&self) -> &Config {
        self.0.overlaid.get().unwrap_or(&self.0.config)
    }

    /// Only the first call in a job counts.
    pub(crate) fn overlay_config(&self, settings: &Map) {
        self.0.overlaid.get_or_init(|| {
            let mut config = self.0.config.map().clone();
            config.extend(settings);
            config.into()
        });
    }

    pub fn id(&self) -> &str {
        self.0.config.id()
    }

    pub fn jid(&self) -> Option<&str> {
        self.0.jid.as_deref()
    }

    /// Whether the job was sent with `--queue`, and so is to wait its turn and not be refused.
    pub fn is_queued(&self) -> bool {
        self.with(|queued: &mut Queued| queued.0)
    }

    pub fn mark_queued(&self) {
        self.with(|queued: &mut Queued| queued.0 = true);
    }

    pub fn registry(&self) -> Registry {
        self.0.registry
    }

    pub fn host(&self) -> &Arc<dyn Host> {
        &self.0.host
    }

    /// Tells the agent's daemon of a change, if one is running.
    pub fn tell_daemon(&self, name: &str, args: Map) -> Result<()> {
        match self.host().daemon(name, args) {
            Err(error) if error.kind != ErrorKind::Offline => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether files and pillar come from this device's own roots and not from a master.
    pub fn is_masterless(&self) -> bool {
        self.0.config.is_masterless()
    }

    pub fn grains(&self) -> Arc<Map> {
        lock(&self.0.grains).clone()
    }

    /// Replaces the grains for the rest of this job.
    pub fn set_grains(&self, grains: Map) {
        *lock(&self.0.grains) = Arc::new(grains);
    }

    /// Works on this job's one `T`: a cache such as Salt keeps in `__context__`. `work` must not
    /// reach for the same `T` again.
    pub fn with<T: Default + Send + 'static, R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut all = lock(&self.0.shared);
        let found =
            all.iter().find(|item| item.is::<Mutex<T>>()).and_then(|it| it.clone().downcast().ok());
        let item = found.unwrap_or_else(|| {
            let item = Arc::<Mutex<T>>::default();
            all.push(item.clone());
            item
        });
        drop(all);
        work(&mut lock(&item))
    }

    /// For a function that a user has named, as in a template: the whitelist binds those, and not
    /// what modules call for themselves.
    pub fn permitting(&self, name: &str) -> Result<&Self> {
        if is_permitted(&self.0.config, name) { Ok(self) } else { Err(permitted::refusal(name)) }
    }

    /// As [`Self::permitting`], for a job's own function. A blackout binds the master's jobs.
    pub fn permitting_job(&self, name: &str) -> Result<&Self> {
        if self.jid().is_some() {
            permitted::check_blackout(&self.0.config, &self.grains(), name)?;
        }
        self.permitting(name)
    }

    /// Runs a function, which writes its return to `out`.
    pub fn run(&self, name: &str, mut args: Args, out: &mut dyn Output) -> Result<()> {
        let _depth = Depth::enter(name)?;
        if is_disabled(&self.0.config, name) {
            return Err(permitted::refusal(name));
        }
        if let Some(custom) = self.custom_for(Callable::Function, name)? {
            return custom.run(self, name, args, out);
        }
        let function = self.registry().function(name);
        if let Some(bridge) = self.bridge()
            && function.is_none_or(|it| self.may_leave_to_salt(it, &args))
            && bridge.loads(self, Callable::Function, name).is_ok()
        {
            return bridge.run(self, name, args, out);
        }
        let function = function.ok_or_else(|| self.unavailable(name))?;
        if args
            .named
            .iter()
            .any(|(key, it)| function.fate(&key.to_string(), it, &args.named) != Fate::Taken)
        {
            let warnings;
            (args.named, warnings) = function.admit(self, &args.named, !self.is_nested())?;
            warnings.into_iter().for_each(|warning| self.warn(warning));
        }
        (function.body)(self, &mut Bound::new(function.declaration.params, args)?, out)
    }

    /// Whether a call has an argument that only Salt's function may know. An instant job is never
    /// bridged, since it runs in the daemon.
    fn may_leave_to_salt(&self, function: &Function, args: &Args) -> bool {
        (function.class != Class::Instant || self.is_nested()) && function.falls_short(&args.named)
    }

    /// Runs a function and collects its return and its return code.
    pub fn call_with_code(&self, name: &str, args: Args) -> Result<Returned> {
        let mut collector = Collector::default();
        self.run(name, args, &mut collector)?;
        collector.finish()
    }

    /// Salt's `__salt__[name](...)`.
    pub fn call(&self, name: &str, args: Args) -> Result<Value> {
        Ok(self.call_with_code(name, args)?.value)
    }

    /// Whether the running function was called by another, a template or a state, and not as a job.
    pub fn is_nested(&self) -> bool {
        DEPTH.get() > 1
    }

    /// Whether there is such a function: built in, a user's own or bridged.
    pub fn has_function(&self, name: &str) -> bool {
        self.has(Callable::Function, name)
    }

    /// Whether there is such a state: built in, a user's own or bridged.
    pub fn has_state(&self, name: &str) -> bool {
        self.has(Callable::State, name)
    }

    /// Every function or every state that needs no bridge, ordered by name.
    pub fn describe(&self, callable: Callable) -> Vec<Described> {
        let registry = self.registry();
        let mut all = registry.custom().map(|it| it.list(self, callable)).unwrap_or_default();
        match callable {
            Callable::Function => {
                all.extend(registry.functions().map(|it| (&it.declaration).into()))
            }
            Callable::State => all.extend(registry.states().map(Described::from)),
        }
        all.retain(|it| match callable {
            Callable::Function => is_permitted(&self.0.config, &it.name),
            Callable::State => !is_disabled(&self.0.config, &it.name),
        });
        all.order_by(|a, b| a.name.cmp(&b.name));
        all.dedup_by(|later, first| later.name == first.name);
        all
    }

    /// Syncs users' own modules from these environments, as a highstate does before it renders.
    pub fn sync_custom(&self, saltenvs: &[String]) -> Result<()> {
        self.registry().custom().map_or(Ok(()), |custom| custom.sync(self, saltenvs))
    }

    /// Salt's `reload_modules`: users' own modules are asked again whether they apply here.
    pub fn reload_custom(&self) {
        self.registry().custom().inspect(|custom| custom.reload(self));
    }

    /// What `run()` returns in the text of a `#!py` file.
    pub fn render_python(&self, source: &str, path: &str, context: &Map) -> Result<Value> {
        let Some(custom) = self.registry().custom() else {
            fail!("{path} is Python, which this build cannot run");
        };
        custom.render(self, source, path, context)
    }

    fn has(&self, callable: Callable, name: &str) -> bool {
        self.is_built_in(callable, name)
            || matches!(self.custom_for(callable, name), Ok(Some(_)))
            || self.bridge().is_some_and(|it| it.loads(self, callable, name).is_ok())
    }

    fn is_built_in(&self, callable: Callable, name: &str) -> bool {
        match callable {
            Callable::Function => self.registry().function(name).is_some(),
            Callable::State => self.registry().state(name).is_some(),
        }
    }

    /// Users' own modules, if one defines `name`. One that does not load hides nothing built in.
    fn custom_for(&self, callable: Callable, name: &str) -> Result<Option<&'static dyn Custom>> {
        let Some(custom) = self.registry().custom() else { return Ok(None) };
        match custom.defines(self, callable, name) {
            Ok(defined) => Ok(defined.then_some(custom)),
            Err(_) if self.is_built_in(callable, name) => Ok(None),
            Err(_) if self.bridge().is_some_and(|it| it.loads(self, callable, name).is_ok()) => {
                Ok(None)
            }
            Err(why) => {
                Err(Error::new(ErrorKind::Unavailable, format!("'{name}' is not available. {why}")))
            }
        }
    }
}

impl Step<'_> {
    /// Runs a state function, built in or a user's own. If there is none the error is
    /// [`ErrorKind::Unavailable`].
    pub fn run_state(&self, name: &str, mut args: Args) -> Result<Report> {
        let _depth = Depth::enter(name)?;
        if is_disabled(&self.0.config, name) {
            return Err(permitted::refusal(name));
        }
        if let Some(custom) = self.custom_for(Callable::State, name)? {
            return custom.run_state(self, name, args);
        }
        let registry = self.registry();
        let state = registry.state(name);
        let lacking = state.and_then(|state| state.lacking(self, &args.named).pop());
        if let Some(bridge) = self.bridge().filter(|_| state.is_none() || lacking.is_some()) {
            return bridge.run_state(self, name, args);
        }
        let Some(state) = state else {
            let hint = did_you_mean(name, registry.states().map(|it| it.declaration.name));
            let message = format!("'{name}' is not available.{hint}");
            return Err(self.advise_bridge(Error::new(ErrorKind::Unavailable, message)));
        };
        if let Some((_, why)) = lacking {
            return Err(self.advise_bridge(Error::invalid(why)));
        }
        args.named = state.admit(&args.named);
        (state.body)(self, &mut Bound::new(state.declaration.params, args)?)
    }
}
