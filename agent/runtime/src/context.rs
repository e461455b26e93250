//! What a running function knows: its config, grains, pillar, host and the other functions.

use std::any::Any;
use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pinch_config::Config;
use pinch_value::{Map, Value};

use crate::limits::CALL_DEPTH;
use crate::{Args, Bound, Collector, Host, Output, Registry, Result, fail};

/// The context of one job on one device. Clones share it; no two jobs or devices do.
#[derive(Clone)]
pub struct Cx(Arc<Inner>);

struct Inner {
    config: Config,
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

thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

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
        Self(Arc::new(Inner { config, registry, host, jid, grains, shared }))
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub fn id(&self) -> &str {
        self.0.config.str("id")
    }

    pub fn jid(&self) -> Option<&str> {
        self.0.jid.as_deref()
    }

    pub fn registry(&self) -> Registry {
        self.0.registry
    }

    pub fn host(&self) -> &Arc<dyn Host> {
        &self.0.host
    }

    /// Whether files and pillar come from this device's own roots and not from a master.
    pub fn is_masterless(&self) -> bool {
        self.0.config.str("file_client") == "local"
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
        let found = all.iter().find_map(|item| item.clone().downcast::<Mutex<T>>().ok());
        let item = found.unwrap_or_else(|| {
            let item = Arc::<Mutex<T>>::default();
            all.push(item.clone());
            item
        });
        drop(all);
        work(&mut lock(&item))
    }

    /// Runs a function, which writes its return to `out`.
    pub fn run(&self, name: &str, args: Args, out: &mut dyn Output) -> Result<()> {
        let registry = self.registry();
        let function = registry.function(name).ok_or_else(|| registry.unavailable(name))?;
        let mut bound = Bound::new(function.declaration.params, args)?;
        let depth = DEPTH.get();
        if depth == CALL_DEPTH {
            fail!("functions call one another more than {CALL_DEPTH} deep, at {name}");
        }
        DEPTH.set(depth + 1);
        let result = (function.body)(self, &mut bound, out);
        DEPTH.set(depth);
        result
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
}
