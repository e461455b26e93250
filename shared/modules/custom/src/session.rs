//! The modules of one job: the generation it holds, what each module defines, and their processes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pinch_runtime::{Args, Cx, Described, Error, ErrorKind, Result, Returned, fail};
use pinch_value::{Map, Value, map};

use crate::generation::Generation;
use crate::kind::Kind;
use crate::launch;
use crate::limits::SHORT_REQUEST;
use crate::names::{is_python, stem};
use crate::peer::{Peer, lock};
use crate::serve::Caller;

/// A job's generation, once it has looked for one. Requests to a process nest but cannot
/// interleave, so each thread has a session of its own.
#[derive(Default)]
struct Job {
    generation: Option<Option<Arc<Generation>>>,
    sessions: Vec<(ThreadId, Arc<Session>)>,
    /// Paths that have changed on the master since this generation, and could not be synced.
    outdated: Vec<String>,
}

pub struct Session {
    generation: Option<Arc<Generation>>,
    /// Each module's functions, or why it did not load, by its path.
    loaded: Mutex<BTreeMap<String, Result<Arc<[Described]>>>>,
    /// The processes that outlast a request: the Python host, and a proxy's driver.
    python: Mutex<Option<Arc<Peer>>>,
    driver: Mutex<Option<Arc<Peer>>>,
}

impl Session {
    pub fn new(generation: Option<Arc<Generation>>) -> Self {
        Self {
            generation,
            loaded: Mutex::default(),
            python: Mutex::default(),
            driver: Mutex::default(),
        }
    }

    pub fn of(cx: &Cx) -> Arc<Self> {
        cx.with(|job: &mut Job| {
            let thread = thread::current().id();
            if let Some((_, session)) = job.sessions.iter().find(|(owner, _)| *owner == thread) {
                return session.clone();
            }
            let current = || Generation::current(cx.config()).map(Arc::new);
            let session = Arc::new(Self::new(job.generation.get_or_insert_with(current).clone()));
            job.sessions.push((thread, session.clone()));
            session
        })
    }

    /// Moves a job to the generation that it has synced. Calls under way end in the old one.
    pub fn adopt(cx: &Cx, generation: Option<Generation>) {
        cx.with(|job: &mut Job| {
            let held = job.generation.as_ref().map(|held| held.as_ref().map(|it| &it.folder));
            if held != Some(generation.as_ref().map(|it| &it.folder)) {
                *job = Job { generation: Some(generation.map(Arc::new)), ..Job::default() };
            }
        });
    }

    /// Keeps a job from these files of its generation, since it would succeed with the wrong code.
    pub fn outdate(cx: &Cx, paths: Vec<String>) {
        cx.with(|job: &mut Job| (job.outdated, job.sessions) = (paths, Vec::new()));
    }

    /// Refuses a module if it, or a helper that it may import, is outdated, or damaged for good.
    fn check(&self, cx: &Cx, path: &str) -> Result<()> {
        let Some(generation) = &self.generation else { return Ok(()) };
        for file in generation.modules(Kind::Utils, None).chain([path]) {
            if cx.with(|job: &mut Job| job.outdated.iter().any(|it| it == file)) {
                fail!("{file} has changed on the master, and could not be synced");
            } else if generation.sound_hash(file).is_none() && generation.mend(cx, file).is_none() {
                fail!("the synced copy of {file} is damaged; run saltutil.sync_all");
            }
        }
        Ok(())
    }

    pub fn reload(cx: &Cx) {
        cx.with(|job: &mut Job| job.sessions.clear());
    }

    /// Whether a process that was to last has ended.
    pub fn has_lost_a_process(&self) -> bool {
        [&self.python, &self.driver]
            .iter()
            .any(|slot| lock(slot).as_ref().is_some_and(|it| !it.is_alive()))
    }

    /// The paths of the modules of one kind: all, or those that may go by a name.
    pub fn paths(&self, kind: Kind, name: Option<&str>) -> Vec<String> {
        self.generation.iter().flat_map(|it| it.modules(kind, name)).map(Into::into).collect()
    }
}

impl Caller<'_> {
    /// The path of the module that defines a function, or why one that might did not load.
    pub fn find(&self, kind: Kind, name: &str) -> Result<Option<String>> {
        let module = name.split('.').next().unwrap_or_default();
        let mut found = Ok(None);
        for path in self.session.paths(kind, Some(module)) {
            match self.load(kind, &path) {
                Ok(functions) if functions.iter().any(|it| it.name == name) => {
                    return Ok(Some(path));
                }
                Ok(_) => {}
                Err(error) => found = Err(error),
            }
        }
        found
    }

    /// The path and the functions of every module of one kind that loads.
    pub fn load_all(&self, kind: Kind) -> Vec<(String, Arc<[Described]>)> {
        let paths = self.session.paths(kind, None).into_iter();
        paths.filter_map(|path| self.load(kind, &path).ok().map(|it| (path, it))).collect()
    }

    fn load(&self, kind: Kind, path: &str) -> Result<Arc<[Described]>> {
        let mut loaded = lock(&self.session.loaded);
        if let Some(known) = loaded.get(path) {
            return known.clone();
        }
        // A module may ask for its own name while it decides whether it applies.
        loaded.insert(path.into(), Ok(Arc::default()));
        drop(loaded);
        let request = map! { "request" => "describe" };
        let described = self
            .session
            .check(self.cx, path)
            .and_then(|()| self.request(kind, path, request, SHORT_REQUEST))
            .and_then(|it| functions(path, &it.value));
        if let Err(error) = &described {
            // A module that does not apply to this device is no fault.
            let declined = error.kind == ErrorKind::Unavailable;
            log::log!(if declined { log::Level::Debug } else { log::Level::Warn }, "{error}");
        }
        lock(&self.session.loaded).insert(path.into(), described.clone());
        described
    }

    /// Calls a function by its full name, in whichever module of this kind defines it.
    pub fn call(&self, kind: Kind, name: &str, args: Args) -> Result<Returned> {
        let path = self.find(kind, name)?.ok_or_else(|| crate::unavailable(name))?;
        self.call_in(kind, &path, name, args)
    }

    pub fn call_in(&self, kind: Kind, path: &str, name: &str, args: Args) -> Result<Returned> {
        let mut request = map! {
            "request" => "call",
            "function" => name.split_once('.').map(|(_, function)| function),
            "args" => args.positional,
            "kwargs" => args.named,
        };
        if let Some(step) = self.step {
            request.extend(
                map! { "test" => step.test, "saltenv" => step.saltenv, "low" => step.low.clone() },
            );
        }
        let is_short = matches!(kind, Kind::Grains | Kind::Beacons);
        self.request(
            kind,
            path,
            request,
            if is_short { SHORT_REQUEST } else { self.call_timeout() },
        )
    }

    pub fn render(&self, source: &str, path: &str, context: &Map) -> Result<Value> {
        let request = map! { "request" => "render", "source" => source, "path" => path, "context" => context.clone() };
        Ok(self.ask_host(path, request)?.value)
    }

    /// Python is started only where it could have a filter or a test.
    pub fn has_for_jinja(&self, name: &str) -> Result<bool> {
        let mut paths = self.session.generation.iter().flat_map(|it| it.index.keys());
        let is_possible = paths.any(|path| is_python(path)) || self.cx.bridge().is_some();
        Ok(is_possible && self.call_for_jinja(name, None)?.value.truthy())
    }

    /// Without arguments, returns whether there is such a filter or test.
    pub fn call_for_jinja(&self, name: &str, args: Option<Args>) -> Result<Returned> {
        let mut request = map! { "request" => "jinja", "name" => name };
        if let Some(args) = args {
            request.extend(map! { "args" => args.positional, "kwargs" => args.named });
        }
        self.ask_host(name, request)
    }

    /// Makes a request of the Python host itself. `label` names it in errors.
    pub fn ask_host(&self, label: &str, request: Map) -> Result<Returned> {
        let peer = self.python_host(label)?;
        peer.request(label, request, self.call_timeout(), &|question| self.serve(&peer, question))
    }

    fn call_timeout(&self) -> Duration {
        let timeout = self.cx.config().custom_module_timeout();
        if timeout.is_zero() { Duration::MAX } else { timeout }
    }

    fn request(
        &self,
        kind: Kind,
        path: &str,
        mut request: Map,
        allowed: Duration,
    ) -> Result<Returned> {
        request.extend([("kind", kind.name()), ("path", path), ("id", self.cx.id())]);
        let start = || {
            let folder = self.session.generation.as_ref().map(|it| it.folder.join(path));
            launch::executable(self.cx, &folder.unwrap_or_default(), &request)
        };
        let peer = match kind {
            _ if is_python(path) => self.python_host(path)?,
            Kind::Proxy => lasting(&self.session.driver, &start)?,
            _ => Arc::new(start()?),
        };
        let reply = peer.request(path, request, allowed, &|question| self.serve(&peer, question));
        if is_python(path) && !peer.is_alive() {
            // The next host must load them again.
            lock(&self.session.loaded).retain(|_, loaded| loaded.is_err());
        }
        reply
    }

    fn python_host(&self, label: &str) -> Result<Arc<Peer>> {
        let folder = self.session.generation.as_ref().map(|it| it.folder.as_path());
        lasting(&self.session.python, &|| launch::python_host(self.cx, label, folder))
    }
}

/// The process in `slot`, or a new one if that has ended.
fn lasting(slot: &Mutex<Option<Arc<Peer>>>, start: &dyn Fn() -> Result<Peer>) -> Result<Arc<Peer>> {
    let mut slot = lock(slot);
    match slot.as_ref().filter(|peer| peer.is_alive()) {
        Some(peer) => Ok(peer.clone()),
        None => Ok(slot.insert(Arc::new(start()?)).clone()),
    }
}

/// Reads a module's answer to `describe`.
fn functions(path: &str, description: &Value) -> Result<Arc<[Described]>> {
    let module = description.get("name").and_then(Value::as_str).or(stem(path)).unwrap_or_default();
    let Some(functions) = description.get("functions").and_then(Value::as_map) else {
        return Err(Error::failed(format!(
            "{path} must answer describe with a mapping in \"functions\""
        )));
    };
    Ok(functions.iter().map(|(name, about)| described(format!("{module}.{name}"), about)).collect())
}

pub fn described(name: String, about: &Value) -> Described {
    let params = about.get("params").and_then(Value::as_list).unwrap_or_default();
    let help = about.get("doc").and_then(Value::as_str).unwrap_or_default().into();
    Described { name, params: params.iter().map(Value::to_string).collect(), help }
}
