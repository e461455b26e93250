//! Keeps the undo log of a run that has `auto_revert`, from its first step to its verdict.

use pinch_os::durable;
use pinch_runtime::{Cx, Doing, Error, Report, Result, fail};
use pinch_sls::compile::{Chunk, Kind};
use pinch_sls::engine::Plan;
use pinch_undo::{Call, Device, Log, RealDisk, Terms, When, recording};
use pinch_value::pack::pack;
use pinch_value::{Map, Value, map};

use super::device::{LINK, ThisDevice};
use super::{Job, coverage, home, mark, own_open, report, room};
use crate::functions::Options;
use crate::run::is_built_in;

pub(crate) struct Guard<'a> {
    cx: &'a Cx,
    plan: &'a Plan,
    terms: Terms,
    /// By chunk: its place in the run. When it runs as a listener, it ranks after every other
    /// chunk.
    ranks: Vec<u32>,
    /// By chunk: those that react to it, and how.
    watchers: Vec<Vec<(usize, Kind)>>,
    /// The first step that failed.
    failed: Option<String>,
}

impl<'a> Guard<'a> {
    /// `None` unless this is the run that the job's `auto_revert` is for. After an error it must not
    /// start.
    pub fn begin(cx: &'a Cx, options: &Options, plan: &'a Plan) -> Result<Option<Self>> {
        let Job { name, auto_revert, marker, health, .. } = super::job(cx);
        let Some(time) = auto_revert.filter(|_| !options.test && !cx.is_nested()) else {
            return Ok(None);
        };
        if options.concurrent {
            fail!("auto_revert cannot go with concurrent=True: it would undo another run's work");
        }
        let is_linked = || {
            let said = cx.host().daemon(LINK, Map::new());
            said.map_or(true, |said| said.get("linked").is_some_and(Value::truthy))
        };
        let terms = Terms {
            job: name,
            time,
            // A job from the master began online, whatever has become of the link since.
            began_online: cx.jid().is_some() || is_linked(),
            boot: ThisDevice(cx).boot(),
            health: if health.is_empty() { Vec::new() } else { pack(&health.into())? },
        };
        let home = home(cx.config());
        let begun = || {
            marker.ok_or(Error::failed("the disk is full or read-only"))?;
            durable::private_folder(&home)?;
            let home = home.canonicalize()?;
            room::check(cx, plan, &home)?;
            let log = Log::begin(Box::new(RealDisk), &home, terms)?;
            mark(cx)?;
            Self::record(cx, plan, log)
        };
        begun().map(Some).doing("start: there is no room for an undo log in", home.display())
    }

    /// For a run that has paused.
    pub fn resume(cx: &'a Cx, plan: &'a Plan) -> Result<Self> {
        let Some(log) = own_open(cx) else { fail!("the run was undone while it was paused") };
        Self::record(cx, plan, log)
    }

    fn record(cx: &'a Cx, plan: &'a Plan, log: Log) -> Result<Self> {
        let (chunks, terms) = (plan.chunks(), log.terms.clone());
        let (mut ranks, mut watchers) = (vec![0; chunks.len()], vec![Vec::new(); chunks.len()]);
        for (rank, chunk) in plan.ordered().enumerate() {
            ranks[chunks.element_offset(chunk).unwrap_or_default()] = rank as u32;
        }
        plan.each_requisite(&mut |watcher, kind, watched| {
            if coverage::runs_again(&chunks[watcher], kind) {
                watchers[watched].push((watcher, kind));
            }
        });
        recording::start(log, cx.config().state_dir().canonicalize()?);
        cx.host().limit_waits(terms.time);
        Ok(Self { cx, plan, terms, ranks, watchers, failed: None })
    }

    fn rank_of(&self, chunk: usize, is_listening: bool) -> u32 {
        self.ranks[chunk] + if is_listening { self.ranks.len() as u32 } else { 0 }
    }

    /// `chunk` is the plan's own. After an error the step must not run.
    pub fn begin_step(&self, chunk: &Chunk, is_listening: bool) -> Result<()> {
        let chunks = self.plan.chunks();
        let at = chunks.element_offset(chunk).unwrap_or_default();
        let mut calls = Vec::new();
        for &(at, kind) in &self.watchers[at] {
            let watcher = &chunks[at];
            let mut action = map! { "args" => watcher.low.clone() };
            let is_whole = matches!(kind, Kind::Onchanges | Kind::OnchangesAny);
            action.extend((!is_whole).then_some(("handler", true)));
            calls.push(Call {
                // The service's own states log it under this name, and know whether it ran before.
                what: match &*watcher.module {
                    "service" => format!("service {}", watcher.name),
                    _ => coverage::label(watcher),
                },
                when: When::IfAffected,
                rank: self.rank_of(at, kind == Kind::Listen),
                action: pack(&action.into())?,
            });
        }
        let is_undone = coverage::is_undone(chunk) && is_built_in(self.cx, chunk);
        let lasting = (!is_undone).then(|| coverage::label(chunk));
        if chunk.module == "grains" {
            let action = pack(&map! { "function" => "saltutil.refresh_grains" }.into())?;
            let (what, rank) = ("grains".into(), self.ranks[at]);
            calls.push(Call { what, when: When::Afterwards, rank, action });
        }
        Ok(recording::begin_step(self.rank_of(at, is_listening), lasting, calls)?)
    }

    /// `result` is as the return has it. A step that was skipped has not begun.
    pub fn end_step(&mut self, chunk: &Chunk, has_begun: bool, result: &Map) {
        let has_failed = result.get("result") == Some(&false.into());
        if has_failed {
            self.failed.get_or_insert_with(|| coverage::label(chunk));
        }
        let has_changed = !has_begun || result.get("changes").is_some_and(Value::truthy);
        let packed = pack(&map! { chunk.tag() => result.clone() }.into()).unwrap_or_default();
        recording::end_step(has_changed, has_failed, packed);
    }

    /// Why no further step may run, if none may.
    pub fn must_stop(&self) -> Option<String> {
        let time = self.terms.time;
        let is_cut_off = self.terms.began_online && self.cx.host().unanswered() >= time;
        let why = || format!("a step waited for the master for {} s", time.as_secs());
        is_cut_off.then(why).or_else(recording::fault)
    }

    /// What the device has booted with takes another boot to undo.
    pub fn pause(self) {
        let action = pack(&map! { "function" => "system.reboot" }.into()).unwrap_or_default();
        let (what, when) = ("system.reboot".into(), When::IfAffected);
        if let Some(mut log) = recording::stop().filter(Log::can_undo) {
            let _ = log.add_calls(vec![Call { what, when, rank: u32::MAX, action }]);
        }
    }

    /// Keeps the run or undoes it. Gives its last step, unless that has nothing to say.
    pub fn finish(self, has_succeeded: bool) -> Option<Report> {
        let failed = self.failed.as_ref().filter(|_| !has_succeeded);
        let why = self.must_stop().or_else(|| failed.map(|step| format!("{step} failed")));
        let mut log = recording::stop()?;
        match &why {
            Some(why) => log.condemn(why),
            None => log.end(self.cx.host().unanswered()),
        }
        report::settle(self.cx, &mut log)
    }
}
