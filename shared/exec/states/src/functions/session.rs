//! What surrounds a state run or a look at one: the lock, fresh files and pillar, and compiling.

use std::sync::Arc;
use std::time::{Duration, Instant};

use pinch_config::Config;
use pinch_runtime::{Cx, Error, HOLD_KEY, Output, Result};
use pinch_sls::compile::{Faults, Gatherer, High};
use pinch_sls::engine::Plan;
use pinch_value::{Map, Value};

use super::options::{Options, split_names};
use super::tree::Files;
use crate::limits::{QUEUE_POLL, QUEUE_WAIT};
use crate::run::lock::{self, Lock};
use crate::run::{COMPILE_FAILED, PILLAR_FAILED};
use crate::undo;

/// Why nothing is run. Salt returns this as a list of messages.
pub(crate) struct Refusal {
    pub messages: Vec<String>,
    pub retcode: i32,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { messages: vec![error.into_message()], retcode: COMPILE_FAILED }
    }
}

impl Refusal {
    pub fn unless_empty(faults: Faults) -> Result<(), Self> {
        if faults.is_empty() {
            return Ok(());
        }
        Err(Self { messages: faults.into_messages(), retcode: COMPILE_FAILED })
    }

    pub fn write(self, out: &mut dyn Output) -> Result<()> {
        out.set_outputter("highstate");
        out.set_retcode(self.retcode);
        Ok(out.value(self.messages.into())?)
    }
}

/// What to compile.
#[derive(Clone)]
pub(crate) enum Goal {
    /// SLS names or globs, in a list or with commas between them.
    Files(Value),
    /// What the top file gives this device; the configured top file unless one is named.
    Top(Option<String>),
    /// One file that is not in the tree.
    Text { source: String, name: String },
}

/// What the sessions that this job is inside have done already.
#[derive(Clone, Default)]
struct Open {
    /// Set once files and pillar are fresh.
    opts: Option<Config>,
    is_locked: bool,
}

/// The lock of a run that has ended, while its job is not done with the device.
#[derive(Default)]
struct Kept {
    is_wanted: bool,
    lock: Option<Lock>,
}

/// With `true`, this job's state run keeps others off the device even after its end, until this is
/// called with `false`. The job can make no second run meanwhile.
pub fn keep_lock(cx: &Cx, is_wanted: bool) {
    cx.with(|kept: &mut Kept| *kept = Kept { is_wanted, lock: None });
}

/// The configuration as templates see it, which in a state run shows that run's options.
pub(crate) fn opts(cx: &Cx) -> Config {
    cx.with(|open: &mut Open| open.opts.clone()).unwrap_or_else(|| cx.config().clone())
}

/// One `state.*` call. A template or a state may make another inside it, which shares its lock and
/// sees the same files and pillar.
pub(crate) struct Session<'a> {
    cx: &'a Cx,
    pub options: &'a Options,
    outer: Open,
    /// To go back to afterwards, if this session has one of its own.
    outer_pillar: Option<Arc<Map>>,
    lock: Option<Lock>,
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.cx.with(|open: &mut Open| *open = std::mem::take(&mut self.outer));
        if let Some(lock) = self.lock.take() {
            self.cx.with(|kept: &mut Kept| kept.lock = kept.is_wanted.then_some(lock));
        }
        if let Some(pillar) = self.outer_pillar.take() {
            self.cx.set_pillar(Arc::unwrap_or_clone(pillar));
        }
    }
}

impl<'a> Session<'a> {
    pub fn to_run(cx: &'a Cx, options: &'a Options) -> Result<Self, Refusal> {
        let session = Self::locked(cx, options)?;
        match cx.pillar()?.str(HOLD_KEY) {
            Some(why) if !options.test => Err(Error::failed(why).into()),
            _ => Ok(session),
        }
    }

    fn locked(cx: &'a Cx, options: &'a Options) -> Result<Self, Refusal> {
        cx.host().wait_out_outages(cx.config().state_outage_wait());
        if options.concurrent || cx.with(|open: &mut Open| open.is_locked) {
            return Self::open(cx, options, None);
        }
        let patience = if options.queue { QUEUE_WAIT } else { Duration::ZERO };
        let deadline = Instant::now() + patience;
        let holder = loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let Some(lock) = Lock::take(cx, left)? else {
                break lock::holder(cx)?.unwrap_or_else(|| "Another state run was going".into());
            };
            // A run with `auto_revert` has no process, and so no lock, across a boot.
            match undo::in_the_way(cx, !options.test)? {
                None => {
                    lock::await_joining(cx);
                    return Self::open(cx, options, Some(lock));
                }
                Some(holder) if left.is_zero() => break holder,
                Some(_) => drop(lock),
            }
            std::thread::sleep(20 * QUEUE_POLL);
        };
        let advice = if options.queue { "gave up waiting" } else { "use queue=True to wait" };
        Err(Error::failed(format_args!("{holder}; {advice}")).into())
    }

    /// Only looking, which needs no lock.
    pub fn to_show(cx: &'a Cx, options: &'a Options) -> Result<Self, Refusal> {
        Self::open(cx, options, None)
    }

    fn open(cx: &'a Cx, options: &'a Options, lock: Option<Lock>) -> Result<Self, Refusal> {
        let is_outermost = cx.with(|open: &mut Open| open.opts.is_none());
        if is_outermost {
            // First, since it brings the master's settings into the config that `opts` copies.
            cx.files().begin_state_run()?;
        }
        let outer = cx.with(|open: &mut Open| {
            let is_locked = open.is_locked || lock.is_some();
            std::mem::replace(open, Open { opts: Some(options.as_opts(cx)), is_locked })
        });
        let mut session = Self { cx, options, outer, outer_pillar: None, lock };
        if !is_outermost {
            if options.pillar.is_none() && options.pillarenv.is_none() {
                return Ok(session);
            }
            session.outer_pillar = Some(cx.pillar()?);
        }
        options.load_pillar(cx).map_err(|error| Refusal {
            messages: vec![
                "Pillar failed to render with the following messages:".into(),
                error.into_message(),
            ],
            retcode: PILLAR_FAILED,
        })?;
        Ok(session)
    }

    pub fn files(&self) -> Files<'a> {
        Files::new(self.cx, self.options)
    }

    /// With `sync`, the user's own modules are synced first.
    pub fn gather(&self, goal: Goal, sync: bool, faults: &mut Faults) -> Result<High> {
        let (cx, saltenv) = (self.cx, self.options.environment());
        let mut files = self.files();
        let mut document = None;
        let wanted = match goal {
            Goal::Top(name) => files.top(name.as_deref())?,
            Goal::Files(names) => {
                vec![(saltenv.into(), split_names(names).iter().map(Value::to_string).collect())]
            }
            Goal::Text { source, name } => {
                let rendered = files.render_text(&source, &name, saltenv, &name, &Map::new());
                document = Some((name, rendered.map_err(Error::failed)?));
                Vec::new()
            }
        };
        if sync && !wanted.is_empty() {
            cx.sync_custom(&wanted.iter().map(|(saltenv, _)| saltenv.clone()).collect::<Vec<_>>())?;
        }
        let mut gatherer = Gatherer::new(&mut files, cx.config().state_auto_order(), faults);
        for (saltenv, names) in &wanted {
            names.iter().for_each(|name| gatherer.add(saltenv, name));
        }
        if let Some((name, document)) = document {
            gatherer.add_document(saltenv, &name, document);
        }
        let mut high = gatherer.finish();
        high.exclude(self.options.exclude.iter().cloned());
        Ok(high)
    }

    /// As [`gather`](Self::gather), where any fault is a refusal.
    pub fn high(&self, goal: Goal, sync: bool) -> Result<High, Refusal> {
        let mut faults = Faults::default();
        let high = self.gather(goal, sync, &mut faults)?;
        Refusal::unless_empty(faults).map(|()| high)
    }

    pub fn plan(&self, mut high: High) -> Result<Plan, Refusal> {
        let mut faults = Faults::default();
        high.settle(&mut faults, &mut Faults::default());
        let plan = self.link(high, &mut faults);
        Refusal::unless_empty(faults).map(|()| plan)
    }

    pub fn link(&self, high: High, faults: &mut Faults) -> Plan {
        Plan::new(high, &|module| crate::run::has_watch_handler(self.cx, module), faults)
    }
}
