//! The rules of a rollout, how far each has got, and the ways to steer it.

use std::collections::BTreeMap;
use std::time::Duration;

use maud::{Markup, html};
use pinch_client::request::{Count, JobRequest};
use pinch_http::Result;
use pinch_proto::Outcome;
use pinch_runtime::args;
use pinch_value::Value;

use crate::console::choice::was_started;
use crate::console::fields::link;
use crate::console::text::{self, number};
use crate::console::ui::{self, Tone};
use crate::console::{Fields, Visit};
use crate::operations::views::{ListDevices, Progress, ShownJob};
use crate::store::{Phase, State, is_state_run, is_test_run};

pub(super) struct Rollout<'a> {
    shown: &'a ShownJob,
    request: JobRequest,
    progress: Progress,
    /// Places among the targets, in order: those that were canaries, and those that will be.
    pub canaries: Vec<usize>,
}

fn span(time: Duration) -> String {
    text::span(time.as_secs())
}

fn as_given(count: Count) -> String {
    match count {
        Count::Number(count) => number(count as usize),
        Count::Share(share) => format!("{share}%"),
    }
}

impl<'a> Rollout<'a> {
    /// `None` for a job that was not sent to devices.
    pub fn of(shown: &'a ShownJob, progress: Progress) -> Option<Self> {
        let (job, targets, stored) = (&shown.job, shown.targets(), shown.job.request());
        let named =
            stored.get("plan").and_then(|plan| plan.get("canaries")?.as_list()).unwrap_or_default();
        let mut canaries: Vec<_> =
            named.iter().filter_map(|it| usize::try_from(it.as_int()?).ok()).collect();
        let request =
            JobRequest::from_stored(stored).ok().filter(|_| !job.adopted && !job.is_on_master())?;
        if let Some(count) = request.options.canary {
            if canaries.is_empty() {
                canaries = (0..targets.len()).collect();
            }
            // They are taken in order, but one that is away is passed over.
            let state = |place: &usize| targets.get(*place).map(|target| target.state);
            canaries.retain(|place| {
                state(place).is_some_and(|it| was_started(it) || it == State::Ready)
            });
            canaries.sort_by_key(|place| state(place) == Some(State::Ready));
            canaries.truncate(count.of(targets.len(), f64::floor) as usize);
            canaries.sort_unstable();
        }
        // Places count targets that are out of sight too.
        canaries.retain(|place| shown.is_whole && *place < targets.len());
        Some(Self { shown, request, progress, canaries })
    }

    fn of_canaries(&self) -> Progress {
        Progress::of(self.canaries.iter().map(|place| self.shown.targets()[*place].state))
    }

    fn is_open(&self) -> bool {
        self.shown.job.finished.is_none()
    }

    /// Only a state run is known to change nothing when it is given `test`.
    fn is_test(&self) -> bool {
        is_state_run(&self.request.function) && self.is_given_test()
    }

    fn is_given_test(&self) -> bool {
        is_test_run(&self.request.function, &self.request.args)
    }

    fn awaits_approval(&self) -> bool {
        let (all, canaries) = (&self.progress, self.of_canaries());
        self.is_open()
            && self.shown.job.phase == Phase::Paused
            && self.request.options.canary_pause == Some(true)
            && all.running + all.failures() + canaries.waiting == 0
            && (1..=canaries.with(Outcome::Succeeded)).contains(&all.with(Outcome::Succeeded))
    }

    /// What it waits for, or why it has stopped.
    pub fn notice(&self) -> Markup {
        let (tone, words) = match self.shown.job.phase {
            _ if self.awaits_approval() => (
                Tone::Held,
                "The canaries have passed. Look at them, then approve the rest or cancel.",
            ),
            Phase::Paused if self.is_open() => {
                (Tone::Held, "No more devices start until you resume it.")
            }
            Phase::Halted if self.of_canaries().failures() > 0 => (
                Tone::Bad,
                "A canary has failed, so the rest were skipped. Mend the cause and try again, or go back.",
            ),
            Phase::Halted if self.progress.failures() == 0 && self.shown.is_whole => (
                Tone::Bad,
                "No canary could be reached, so the rest were skipped. Try again when they are back.",
            ),
            Phase::Halted => (
                Tone::Bad,
                "Too many devices have failed, so the rest were skipped. Mend the cause and try again, or go back.",
            ),
            _ if self.is_test() => {
                (Tone::Idle, "This is a test run: it shows what would change, and changes nothing.")
            }
            _ => return html! {},
        };
        html! { div #notice { (ui::notice(tone, words)) } }
    }

    /// The release that most of the targets which it has not changed are on, or else the one before.
    async fn earlier_release(&self, visit: &Visit<'_>, name: &str) -> Result<Option<String>> {
        let mut counts = BTreeMap::<_, usize>::new();
        for device in visit.execute(ListDevices(None)).await? {
            if let Some(its) = device.release.filter(|its| its != name)
                && self.shown.place_of(device.id.as_str()).is_some()
            {
                *counts.entry(its).or_default() += 1;
            }
        }
        let all = visit.look_up("release.list", args![]).await?;
        let before = all.keys().map(Value::to_string).take_while(|it| it != name).last();
        Ok(counts.into_iter().max_by_key(|(_, count)| *count).map(|(name, _)| name).or(before))
    }

    /// The Run form for the devices that it has reached.
    async fn way_back(&self, visit: &Visit<'_>) -> Result<Option<(String, String)>> {
        let JobRequest { function, options, .. } = &self.request;
        let has_reached_any = self.progress.with(Outcome::Succeeded) + self.progress.failures() > 0;
        if self.is_open()
            || self.is_test()
            || !has_reached_any
            || !is_state_run(function)
            || !visit.may("fleet.status")
        {
            return Ok(None);
        }
        let jid = self.shown.job.jid.to_string();
        Ok(match &options.release {
            Some(release) if visit.may("release.list") => {
                self.earlier_release(visit, &release.0).await?.map(|earlier| {
                    let form = Fields::of([("like", &jid), ("back_to", &earlier)]);
                    (form.link("run"), format!("Go back to {earlier}"))
                })
            }
            None if options.auto_revert.is_some() => {
                let form = Fields::of([("tgt", "*"), ("job", &jid)])
                    .and("outcome", Outcome::Succeeded)
                    .and("fun", "state.revert");
                Some((form.link("run"), "Go back".into()))
            }
            _ => None,
        })
    }

    pub async fn actions(&self, visit: &Visit<'_>) -> Result<Markup> {
        let (jid, phase) = (self.shown.job.jid.to_string(), self.shown.job.phase);
        let (to, may_run) = (|path| link(path, [("it", &jid)]), visit.clients.local);
        let is_steered = self.is_open() && matches!(phase, Phase::Running | Phase::Paused);
        let is_partial =
            !self.is_open() && self.progress.with(Outcome::Succeeded) < self.progress.total();
        Ok(html! {
            @if self.is_open() && phase != Phase::Cancelled && visit.may("rollout.cancel") { (ui::action(&to("do/cancel"), "Cancel")) }
            @if is_steered && phase == Phase::Running && self.progress.waiting > 0 && visit.may("rollout.pause") {
                (ui::action(&to("do/pause"), "Pause"))
            }
            @if is_steered && phase == Phase::Paused && visit.may("rollout.resume") {
                @if self.awaits_approval() { (ui::main_action(&to("do/approve"), "Approve")) }
                @else { (ui::main_action(&to("do/resume"), "Resume")) }
            }
            @if let Some((link, words)) = self.way_back(visit).await?.filter(|_| may_run) { a.button href=(link) { (words) } }
            @if is_partial && visit.may("rollout.retry") {
                @let rest = if self.progress.failures() == 0 || phase != Phase::Running { "true" } else { "" };
                (ui::action(&link("do/retry", [("it", &jid), ("not_started", rest)]), "Retry"))
            }
            @if !self.is_open() && may_run {
                @if self.is_test() { a.button.primary href=(link("run", [("like", &jid), ("for_real", "true")])) { "Roll this out" } }
                @else { a.button href=(link("run", [("like", &jid)])) { "Run again" } }
            }
        })
    }

    /// A tile for each rule that it has.
    pub fn rules(&self) -> Markup {
        let (options, all, is_whole) = (&self.request.options, &self.progress, self.shown.is_whole);
        let mut tiles = Vec::new();
        let mut tile = |name: &str, figure: String, bar: Markup, under: Markup| {
            tiles.push(html! { div.tile { div.figure { span { (name) } strong.small { (figure) } } (bar) p.about { (under) } } });
        };
        if options.has_canary() && is_whole {
            let canaries = self.of_canaries();
            let figure = format!(
                "{} of {} passed",
                number(canaries.with(Outcome::Succeeded)),
                number(canaries.total())
            );
            let under = if options.canary_pause == Some(true) {
                "Then it waits for approval"
            } else {
                "The rest start if all pass"
            };
            tile("Canaries", figure, super::jobs::bar(&canaries), html! { (under) });
        }
        if let Some(batch) = options.batch {
            let size = batch.of(all.total(), f64::floor) as usize;
            let figure =
                format!("{} at a time", if is_whole { number(size) } else { as_given(batch) });
            let under = html! { (number(all.running)) " running now" @if let Some(wait) = options.batch_wait { "; " (span(wait)) " between" } };
            tile("Batch", figure, ui::bar(&[(Tone::Busy, all.running)], size), under);
        }
        if let Some(command) =
            options.health_check.as_ref().filter(|it| !it.is_empty() && !self.is_given_test())
        {
            let (name, figure) = match options.soak {
                Some(soak) => ("Soak", format!("Healthy for {}", span(soak))),
                None => ("Health check", "Must pass once".into()),
            };
            let bar = ui::bar(
                &[(Tone::Good, all.with(Outcome::Succeeded)), (Tone::Busy, all.running)],
                all.total(),
            );
            tile(name, figure, bar, html! { code { (text::cut(command.clone(), 200)) } });
        }
        if let Some(budget) =
            options.failhard.filter(|it| *it).map(|_| Count::Number(1)).or(options.max_failures)
        {
            let most = budget.of(all.total(), f64::ceil) as usize;
            let figure = format!(
                "{} of {} spent",
                number(all.failures()),
                if is_whole { number(most) } else { as_given(budget) }
            );
            tile(
                "Failure budget",
                figure,
                ui::bar(&[(Tone::Bad, all.failures().min(most))], most),
                html! { "When it is spent, the rest are skipped" },
            );
        }
        let stored = self.request.clone().into_map();
        let others = [
            options
                .window
                .and(stored.str("window"))
                .map(|hours| format!("Starts only {hours}, by each device's clock.")),
            options.per_site.map(|count| format!("At most {} down at each site.", as_given(count))),
            options.queue.map(|time| format!("Waits {} for devices that are away.", span(time))),
            options.auto_revert.map(|time| {
                format!("A device undoes it unless it connects afresh within {}.", span(time))
            }),
        ];
        let others = Vec::from_iter(others.into_iter().flatten()).join(" ");
        html! {
            @if !tiles.is_empty() { section.tiles #rules aria-label="Its rules" { @for tile in tiles { (tile) } } }
            @if !others.is_empty() { p.about #other-rules { (others) } }
        }
    }
}
