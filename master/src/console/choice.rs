//! The devices that a link or a form means: a target, and filters on what it matches.
//!
//! The list of devices, its CSV, the Run page and every action read the same fields, so a figure
//! leads to its devices, and those to an action on them.

use std::rc::Rc;

use maud::{Markup, Render, html};
use pinch_client::request::Target;
use pinch_http::{Problem, Result};
use pinch_pattern::{escape, has_wildcards};
use pinch_proto::{AgentId, Outcome};

use super::answers::Answers;
use super::command::{Command, quoted, word_for};
use super::fields::Fields;
use super::pages::job::find;
use super::{Visit, text, ui};
use crate::operations::views::{Device, ListDevices};
use crate::store::State;

/// Each kind of target with its name and its flag. With none, the text decides.
pub(super) const KINDS: [(&str, &str, &str); 12] = [
    ("", "Any kind", ""),
    ("glob", "Id (glob)", ""),
    ("list", "List of ids", "-L"),
    ("label", "Label", "--label"),
    ("grain", "Grain", "-G"),
    ("pillar", "Pillar", "-I"),
    ("nodegroup", "Node group", "-N"),
    ("ipcidr", "Subnet", "-S"),
    ("pcre", "Id (regex)", "-E"),
    ("grain_pcre", "Grain (regex)", "-P"),
    ("pillar_pcre", "Pillar (regex)", "-J"),
    ("compound", "Compound", "-C"),
];

/// `q` is a search, in which a plain word matches any id that has it. `tgt` is exact.
const TARGET: [&str; 3] = ["q", "tgt", "tgt_type"];
pub(super) const FILTERS: [&str; 13] = [
    "state",
    "online",
    "held",
    "capped",
    "on_release",
    "version",
    "unseen_for",
    "detail",
    "hour",
    "left",
    "job",
    "outcome",
    "answer",
];

/// What stands for no release, and for no version, in links and on pages. Neither can be a name.
pub(super) const LIVE_TREE: &str = "(live tree)";
pub(super) const UNKNOWN: &str = "(unknown)";

/// In a job's `outcome`: any with which it was started.
pub(super) const REACHED: &str = "reached";

/// Ids that a command spells out.
const SPELT_IDS: usize = 12;

pub(super) struct Choice(pub Fields);

pub(super) fn release_of(device: &Device) -> &str {
    device.release.as_deref().unwrap_or(LIVE_TREE)
}

pub(super) fn version_of(device: &Device) -> &str {
    if device.version.is_empty() { UNKNOWN } else { &device.version }
}

pub(super) fn kinds(chosen: &str) -> Markup {
    ui::select("tgt_type", "Read as", chosen, &KINDS.map(|(kind, name, _)| (kind, name)))
}

fn guess(text: &str) -> &'static str {
    let is_compound = |word: &str| {
        ["and", "or", "not"].contains(&word)
            || matches!(word.trim_start_matches('(').as_bytes(), [b'A'..=b'Z', b'@', ..])
    };
    match () {
        () if text.split_whitespace().any(is_compound) => "compound",
        () if text.contains(',') => "list",
        () => "glob",
    }
}

impl Choice {
    pub fn of(fields: &Fields) -> Self {
        Self(fields.only(&[&TARGET[..], &FILTERS].concat()))
    }

    /// One device, whatever its id looks like.
    pub fn device(id: &str) -> Fields {
        Fields::of([("tgt", id), ("tgt_type", if guess(id) == "glob" { "" } else { "glob" })])
    }

    pub fn target(&self) -> Option<Target> {
        let (search, kind) = (self.0.text("q").trim(), self.0.given("tgt_type"));
        let text =
            Some(self.0.given("tgt").map_or(search, str::trim)).filter(|it| !it.is_empty())?;
        Some(match kind.unwrap_or(guess(text)) {
            "glob" if kind.is_none() && !self.0.has("tgt") && !has_wildcards(text) => {
                Target::new(format!("*{text}*"), "glob")
            }
            kind => Target::new(text, kind),
        })
    }

    /// What else a plain search may have meant: each in words, with its target and its kind.
    pub fn other_readings(&self) -> Vec<(&'static str, String, &'static str)> {
        let text = self.0.text("q").trim();
        let is_plain = guess(text) == "glob" && !has_wildcards(text);
        if text.is_empty() || !is_plain || self.0.has("tgt") || self.0.has("tgt_type") {
            return Vec::new();
        }
        let mut readings = vec![("In any case", format!("(?i).*{}", escape(text)), "pcre")];
        if text.contains(char::is_whitespace) {
            readings.push(("As a list", Vec::from_iter(text.split_whitespace()).join(","), "list"));
        }
        if text.contains(':') {
            readings.push(("As a label", text.into(), "label"));
            readings.push(("As a grain", text.into(), "grain"));
        }
        readings
    }

    pub fn filters(&self) -> Fields {
        self.0.only(&FILTERS)
    }

    pub fn is_filtered(&self) -> bool {
        self.filters().iter().next().is_some()
    }

    /// The same devices for a form, which takes no search.
    pub fn exact(&self) -> Fields {
        let Target { expression, kind, .. } = self.target().unwrap_or(Target::new("*", "glob"));
        let text = expression.to_string();
        self.filters()
            .and("tgt", &text)
            .and("tgt_type", if kind == guess(&text) { "" } else { &kind })
    }

    /// Each filter in words, with the fields that make it.
    pub fn in_words(&self) -> Vec<(String, &'static [&'static str])> {
        let (fields, is_on) = (&self.0, |name| self.0.text(name) == "true");
        let say = |names: &'static [&'static str]| {
            let value = fields.given(names[0])?;
            let words = match names[0] {
                "state" => text::sentence(value),
                "online" => if is_on("online") { "Online" } else { "Offline" }.into(),
                "held" => if is_on("held") { "On hold" } else { "Not on hold" }.into(),
                "capped" => {
                    if is_on("capped") { "At its data cap" } else { "Not at a data cap" }.into()
                }
                "on_release" => format!("Release {value}"),
                "version" => format!("Agent {value}"),
                "unseen_for" => format!("Away for {value}"),
                "detail" => text::cut(value.into(), 60),
                "hour" => {
                    let hour = fields.parsed::<i64>("hour")?.checked_mul(3600)?;
                    let left = text::sentence(fields.given("left").unwrap_or("ran"));
                    format!("{left} in the hour from {}", text::utc(hour, "%b %-d, %H:00 UTC"))
                }
                _ if fields.has("answer") => format!("Gave one answer in job {value}"),
                _ => format!(
                    "{} in job {value}",
                    text::sentence(fields.given("outcome").unwrap_or("all"))
                ),
            };
            Some((words, names))
        };
        const ALL: [&[&str]; 10] = [
            &["state"],
            &["online"],
            &["held"],
            &["capped"],
            &["on_release"],
            &["version"],
            &["unseen_for"],
            &["detail"],
            &["hour", "left"],
            &["job", "outcome", "answer"],
        ];
        ALL.into_iter().filter_map(say).collect()
    }

    /// In the order of their ids.
    pub async fn devices(&self, visit: &Visit<'_>) -> Result<Vec<Device>> {
        let mut devices = visit.execute(ListDevices(self.target())).await?;
        // A filter that cannot be read must match nothing rather than all, since actions follow it.
        let mut keep = |name, passes: &dyn Fn(&Device, &str) -> bool| {
            self.0
                .given(name)
                .into_iter()
                .for_each(|wanted| devices.retain(|it| passes(it, wanted)));
        };
        keep("state", &|it, wanted| it.condition.name() == wanted);
        keep("online", &|it, wanted| wanted.parse() == Ok(it.is_online));
        keep("held", &|it, wanted| wanted.parse() == Ok(it.hold.is_some()));
        keep("capped", &|it, wanted| wanted.parse() == Ok(it.is_capped));
        keep("on_release", &|it, wanted| release_of(it) == wanted);
        keep("version", &|it, wanted| version_of(it) == wanted);
        keep("detail", &|it, wanted| it.detail.as_deref() == Some(wanted));
        let away = pinch_config::parse_duration(self.0.text("unseen_for")).ok();
        let since = away.map(|away| visit.now().saturating_sub_unsigned(away.as_secs()));
        keep("unseen_for", &|it, _| !it.is_online && since.is_some() && it.last_seen <= since);
        let (hour, left) = (self.0.parsed("hour"), self.0.given("left"));
        keep("hour", &|it, _| {
            let found = hour.and_then(|hour| it.condition_in(hour));
            found.is_some_and(|found| left.is_none_or(|left| left == found.name()))
        });
        for (name, needed) in [("left", "hour"), ("outcome", "job"), ("answer", "job")] {
            keep(name, &|_, _| self.0.has(needed));
        }
        if let Some(jid) = self.0.given("job") {
            let ids = self.in_job(visit, jid).await?;
            devices.retain(|device| ids.binary_search(&device.id).is_ok());
        }
        Ok(devices)
    }

    async fn in_job(&self, visit: &Visit<'_>, jid: &str) -> Result<Vec<AgentId>> {
        let job = Rc::new(find(visit, jid).await?);
        let mut places: Vec<_> = (0..job.targets().len()).collect();
        if let Some(key) = self.0.given("answer") {
            let answers = Answers::of(visit, &job).await;
            let groups = answers.groups();
            if job.job.finished.is_some() && groups.unread(&job).next().is_some() {
                return Err(Problem::unavailable(
                    "the job's answers are still being read; wait a moment",
                ));
            }
            let group = groups.by_key.iter().find(|(its, _)| its.to_string().starts_with(key));
            places =
                group.iter().flat_map(|(_, group)| &group.members).map(|it| *it as usize).collect();
            places.sort_unstable();
        }
        let passes = |state: State| match self.0.given("outcome") {
            Some(REACHED) => was_started(state),
            wanted => wanted.is_none_or(|wanted| wanted == ui::state_name(state)),
        };
        let targets = places.into_iter().map(|place| &job.targets()[place]);
        Ok(targets
            .filter(|target| passes(target.state))
            .map(|target| target.agent.clone())
            .collect())
    }

    /// The `fleet.status` that lists the same devices, if there is one.
    pub fn status_command(&self) -> Option<Command> {
        let mut command = Command::runner("fleet.status");
        if let Some(Target { expression, kind, .. }) = self.target() {
            command = command.value(expression);
            command = if kind == "glob" { command } else { command.named("tgt_type", kind) };
        }
        self.filters().iter().try_fold(command, |command, (name, value)| match (name, value) {
            (_, LIVE_TREE | UNKNOWN) => None,
            ("online" | "held" | "capped", _) => {
                Some(command.named(name, value.parse::<bool>().ok()?))
            }
            ("on_release", _) => Some(command.named("release", value)),
            ("state" | "version" | "unseen_for", _) => Some(command.named(name, value)),
            _ => None,
        })
    }

    /// For an action.
    pub async fn resolve(&self, visit: &Visit<'_>) -> Result<Chosen> {
        let target =
            self.target().ok_or(Problem::bad_request("give a target, such as * for all"))?;
        // Someone with grants on devices only has no `fleet.status`, and can still run a job.
        let (ids, offline) = if self.is_filtered() || visit.may("fleet.status") {
            let devices = self.devices(visit).await?;
            let offline = devices.iter().filter(|device| !device.is_online).count();
            (devices.into_iter().map(|device| device.id).collect(), offline)
        } else {
            (visit.execute(target.clone()).await?, 0)
        };
        let link = self.0.link("devices");
        // A target that also matches devices out of sight would be refused whole.
        let is_one_id = matches!(&ids[..], [id] if target.expression.as_str() == Some(id.as_str()));
        if is_one_id || !(self.is_filtered() || visit.principal.is_limited()) {
            return Ok(Chosen { target, ids, offline, listing: None, link });
        }
        let listing = (ids.len() > SPELT_IDS).then(|| match self.status_command() {
            Some(status) => format!(
                "\"$({} | jq -r 'keys|join(\",\")')\"",
                status.flag("--out=json", None).line()
            ),
            None => "\"$IDS\"".into(),
        });
        Ok(Chosen {
            target: Target::list(ids.iter().map(AgentId::as_str)),
            ids,
            offline,
            listing,
            link,
        })
    }
}

pub(super) fn was_started(state: State) -> bool {
    match state {
        State::Ended(outcome) => outcome == Outcome::Succeeded || outcome.is_failure(),
        state => matches!(state, State::Sent(_)),
    }
}

pub(super) struct Chosen {
    pub target: Target,
    pub ids: Vec<AgentId>,
    offline: usize,
    /// How a shell would come by a list that is too long to spell out.
    listing: Option<String>,
    link: String,
}

impl Chosen {
    fn text(&self) -> String {
        match self.target.expression.as_list() {
            Some(_) => Vec::from_iter(self.ids.iter().map(AgentId::as_str)).join(","),
            None => self.target.expression.to_string(),
        }
    }

    /// The start of a job's command.
    pub fn job_command(&self) -> Command {
        let command =
            Command::new("pinch").raw(self.listing.clone().unwrap_or_else(|| quoted(&self.text())));
        let flag =
            KINDS.iter().find(|(kind, _, flag)| *kind == self.target.kind && !flag.is_empty());
        flag.into_iter().fold(command, |command, (_, _, flag)| command.kind(flag))
    }

    /// The target as a runner's argument, for a shell.
    pub fn runner_word(&self) -> String {
        self.listing.clone().unwrap_or_else(|| quoted(&word_for(&self.text().into())))
    }
}

impl Render for Chosen {
    fn render(&self) -> Markup {
        const NAMED: usize = 5;
        html! {
            p.matches {
                @if self.ids.is_empty() {
                    strong { "No device matches." } " Check the target, or how it is read."
                } @else {
                    a href=(self.link) { strong { (text::devices(self.ids.len())) } }
                    @if self.offline > 0 { " (" (text::number(self.offline)) " offline)" }
                    ": "
                    @for (at, id) in self.ids.iter().take(NAMED).enumerate() {
                        @if at > 0 { ", " } bdi { (id.as_str()) }
                    }
                    @if self.ids.len() > NAMED { " and " (text::number(self.ids.len() - NAMED)) " more" }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_is_wide_and_a_target_is_exact() {
        for (query, text, kind) in [
            ("q=kiosk", "*kiosk*", "glob"),
            ("q=kiosk-*", "kiosk-*", "glob"),
            ("q=kiosk&tgt_type=glob", "kiosk", "glob"),
            ("tgt=kiosk", "kiosk", "glob"),
            ("q=a,b", "a,b", "list"),
            ("q=G@os:Debian", "G@os:Debian", "compound"),
            ("q=not+kiosk-1", "not kiosk-1", "compound"),
            ("q=pi@home", "*pi@home*", "glob"),
            ("q=site:dock&tgt_type=label", "site:dock", "label"),
        ] {
            let choice = Choice::of(&Fields::parse(query));
            assert_eq!(choice.target(), Some(Target::new(text, kind)), "{query}");
            assert_eq!(Choice(choice.exact()).target(), choice.target(), "{query}");
        }
        assert_eq!(Choice(Choice::device("a or b")).target(), Some(Target::new("a or b", "glob")));
    }
}
