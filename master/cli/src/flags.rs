//! The groups of flags that several commands share.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, Args, ValueHint};
use clap_complete::Shell;
use pinch_client::{Master, Result, Stop};
use pinch_config::{Config, Role, parse_duration};
use pinch_output::layout::{Grouped, Table};
use pinch_output::{Destination, Format, Options, Printer, parse_switch};
use pinch_value::{Map, Value, map};

use crate::remote::RemoteFlags;
use crate::watch::View;

#[derive(Args, Clone)]
pub(crate) struct General {
    /// The folder that holds the master file
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    config_dir: Option<PathBuf>,
    /// Print completions for a shell
    #[arg(long, value_name = "SHELL", exclusive = true)]
    completions: Option<Shell>,
    /// Salt's other name for --version
    #[arg(long, hide = true, action = ArgAction::Version)]
    versions_report: Option<bool>,
    #[command(flatten)]
    remote: RemoteFlags,
}

impl General {
    pub(crate) fn connect(&self, log_level: Option<&str>) -> Result<(Config, Master)> {
        pinch_os::logging::start(log_level.unwrap_or("warning")).map_err(Stop::usage)?;
        if let Some(url) = self.remote.url(self.config_dir.is_some())? {
            // A config on this machine says only how to print, so its faults stop nothing.
            let loaded = Config::load(Role::Master, self.config_dir.as_deref());
            let mut config = loaded.unwrap_or_else(|invalid| invalid.rest).config;
            let (master, host) = self.remote.connect(&url)?;
            config.set(pinch_config::key::interface, host);
            return Ok((config, master));
        }
        let loaded =
            Config::load(Role::Master, self.config_dir.as_deref()).map_err(Stop::failed)?;
        // The master has warned of these already.
        loaded.warnings.iter().for_each(|warning| log::info!("{warning}"));
        let master = Master::connect(&loaded.config, crate::exit::notice)?;
        Ok((loaded.config, master))
    }
}

/// The general flags with `-l`, which means something else to `pinch-key`.
#[derive(Args)]
pub(crate) struct Logged {
    /// quiet, error, warning, info or debug
    #[arg(short, long, value_name = "LEVEL")]
    log_level: Option<String>,
    #[command(flatten)]
    pub general: General,
}

impl Logged {
    pub(crate) fn connect(&self) -> Result<(Config, Master)> {
        self.general.connect(self.log_level.as_deref())
    }
}

/// A value of `--out`.
#[derive(Clone, Copy, PartialEq)]
enum Out {
    Each(Format),
    Grouped,
    Table,
    Csv,
}

fn out_parser() -> impl TypedValueParser<Value = Out> {
    let names =
        Format::NAMES.into_iter().chain(["grouped", "table", "csv"]).map(PossibleValue::new);
    PossibleValuesParser::new(names.chain([PossibleValue::new("text").hide(true)])).try_map(
        |name| match &*name {
            "grouped" => Ok(Out::Grouped),
            "table" => Ok(Out::Table),
            "csv" => Ok(Out::Csv),
            _ => name.parse().map(Out::Each),
        },
    )
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct OutputFlags {
    /// How returns are printed
    #[arg(long, alias = "output", value_name = "FORMAT", value_parser = out_parser())]
    out: Option<Out>,
    /// Indent JSON or YAML by N; -1 puts it on one line
    #[arg(long, alias = "output-indent", value_name = "N", allow_negative_numbers = true)]
    out_indent: Option<i64>,
    /// Write returns to FILE
    #[arg(long, alias = "output-file", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub out_file: Option<PathBuf>,
    /// Add to that file instead of replacing it
    #[arg(long, alias = "output-file-append", requires = "out_file")]
    out_file_append: bool,
    /// Never use colour
    #[arg(long, alias = "no-colour", conflicts_with = "force_color")]
    no_color: bool,
    /// Use colour even when not on a terminal
    #[arg(long, alias = "force-colour")]
    force_color: bool,
}

impl OutputFlags {
    /// `adjust` has the last word on the options.
    pub(crate) fn printer(
        &self,
        config: &Config,
        adjust: impl FnOnce(&mut Options) -> Result<(), String>,
    ) -> Result<Printer> {
        let out = Destination::open(self.out_file.as_deref(), self.out_file_append)?;
        let mut options =
            Options::from_config(config.map(), out.is_terminal()).map_err(Stop::failed)?;
        if let Some(Out::Each(format)) = self.out {
            options.format = Some(format);
        }
        options.palette.enabled = self.force_color || options.palette.enabled && !self.no_color;
        if let Some(indent) = self.out_indent {
            options.set_indent(indent).map_err(Stop::usage)?;
        }
        adjust(&mut options).map_err(Stop::usage)?;
        let mut printer = Printer::new(Box::new(out), options);
        match self.out {
            Some(Out::Grouped) => printer.lay_out(Box::new(Grouped::default())),
            Some(Out::Table) => printer.lay_out(Box::new(Table::aligned(Vec::new()))),
            Some(Out::Csv) => printer.lay_out(Box::new(Table::csv())),
            Some(Out::Each(_)) | None => {}
        }
        Ok(printer)
    }

    pub(crate) fn view(&self) -> View {
        View { to_file: self.out_file.is_some(), ..View::default() }
    }
}

/// How the returns of any function or runner are printed.
#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct ReturnFlags {
    #[command(flatten)]
    pub output: OutputFlags,
    /// Print all of a job's returns as one document
    #[arg(short = 's', long = "static")]
    one_document: bool,
    /// full, terse, mixed, changes or filter; add _id to show IDs
    #[arg(long, alias = "state_output", value_name = "MODE")]
    state_output: Option<String>,
    /// False hides steps that changed nothing
    #[arg(long, alias = "state_verbose", value_name = "BOOL", value_parser = parse_switch)]
    state_verbose: Option<bool>,
    /// The same as --state-verbose=False
    #[arg(long, conflicts_with = "state_verbose")]
    output_diff: bool,
}

impl ReturnFlags {
    pub(crate) fn printer(&self, config: &Config, call: &Call) -> Result<Printer> {
        self.output.printer(config, |options| {
            options.one_document = self.one_document;
            let states = &mut options.states;
            states.verbose = self.state_verbose.unwrap_or(states.verbose) && !self.output_diff;
            states.set_filter(&call.named, "terse", "exclude");
            self.state_output.as_ref().map_or(Ok(()), |name| states.set_detail(name))
        })
    }
}

#[derive(Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Targets (a glob on ids unless one of these is given)")]
struct TargetKind {
    /// A list of ids: web1,web2
    #[arg(short = 'L', long)]
    list: bool,
    /// A regular expression on ids
    #[arg(short = 'E', long)]
    pcre: bool,
    /// A glob on a grain: os:Debian
    #[arg(short = 'G', long)]
    grain: bool,
    /// A regular expression on a grain
    #[arg(short = 'P', long)]
    grain_pcre: bool,
    /// A glob on a pillar key
    #[arg(short = 'I', long)]
    pillar: bool,
    /// A regular expression on a pillar key
    #[arg(short = 'J', long)]
    pillar_pcre: bool,
    /// An address or a subnet: 10.0.0.0/8
    #[arg(short = 'S', long)]
    ipcidr: bool,
    /// A group from the master's nodegroups
    #[arg(short = 'N', long)]
    nodegroup: bool,
    /// A glob on a label that the master has set: site:lobby
    #[arg(long)]
    label: bool,
}

#[derive(Args)]
pub(crate) struct TargetFlags {
    #[command(flatten)]
    kind: TargetKind,
    /// What separates a grain or pillar key from its value
    #[arg(long, value_name = "TEXT")]
    delimiter: Option<String>,
    /// Only N of the matching agents, picked at random, online ones first
    #[arg(long, value_name = "N")]
    subset: Option<NonZeroU32>,
}

impl TargetFlags {
    /// `compound` is apart because `-C` means something else to `pinch-cp`.
    pub(crate) fn request(&self, target: &str, compound: bool) -> Map {
        let kinds = [
            (compound, "compound"),
            (self.kind.list, "list"),
            (self.kind.pcre, "pcre"),
            (self.kind.grain, "grain"),
            (self.kind.grain_pcre, "grain_pcre"),
            (self.kind.pillar, "pillar"),
            (self.kind.pillar_pcre, "pillar_pcre"),
            (self.kind.ipcidr, "ipcidr"),
            (self.kind.nodegroup, "nodegroup"),
            (self.kind.label, "label"),
        ];
        let kind = kinds.into_iter().find(|(given, _)| *given).map_or("glob", |(_, kind)| kind);
        given(map! {
            "tgt" => target,
            "tgt_type" => kind,
            "delimiter" => self.delimiter.as_ref(),
            "subset" => self.subset.map(NonZeroU32::get),
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Rollouts")]
pub(crate) struct RolloutFlags {
    /// Run on at most N targets, or N%, at a time
    #[arg(short, long, alias = "batch-size", value_name = "N", value_parser = share)]
    batch: Option<Value>,
    /// Wait this long before a freed place in the batch is used again, and after the canaries
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    batch_wait: Option<Duration>,
    /// Run on N targets, or N%, first, and go on only if all of them succeed
    #[arg(long, value_name = "N", value_parser = share)]
    canary: Option<Value>,
    /// Take the canaries from this compound target: all that it matches, or --canary of them
    #[arg(long, value_name = "TARGET")]
    canary_target: Option<String>,
    /// Pause after the canaries, until `pinch-run rollout.resume`
    #[arg(long)]
    canary_pause: bool,
    /// Let at most N devices, or N%, of one site be down at a time
    #[arg(long, value_name = "N", value_parser = share)]
    per_site: Option<Value>,
    /// The label that says which site a device is at [default: site]
    #[arg(long, value_name = "NAME")]
    site_label: Option<String>,
    /// Start on a device only in this span of its own day, such as 02:00-05:00
    #[arg(long, value_name = "FROM-TO")]
    window: Option<String>,
    /// Start no more targets once N, or N%, have failed
    #[arg(long, value_name = "N", value_parser = share)]
    max_failures: Option<Value>,
    /// Start no more targets once one has failed
    #[arg(long, conflicts_with = "max_failures")]
    failhard: bool,
    /// A shell command that must succeed on each target after the job
    #[arg(long, value_name = "COMMAND")]
    health_check: Option<String>,
    /// Try the health check again until it passes, for this long
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    health_timeout: Option<Duration>,
    /// Require the health check to keep passing for this long
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    soak: Option<Duration>,
    /// Undo a state run on each device where it fails, or that cannot connect afresh within TIME
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    auto_revert: Option<Duration>,
}

impl RolloutFlags {
    pub(crate) fn request(&self) -> Map {
        given(map! {
            "batch" => self.batch.clone(),
            "batch_wait" => seconds(self.batch_wait),
            "canary" => self.canary.clone(),
            "canary_target" => self.canary_target.as_ref(),
            "canary_pause" => self.canary_pause.then_some(true),
            "per_site" => self.per_site.clone(),
            "site_label" => self.site_label.as_ref(),
            "window" => self.window.as_ref(),
            "max_failures" => self.max_failures.clone(),
            "failhard" => self.failhard.then_some(true),
            "health_check" => self.health_check.as_ref(),
            "health_timeout" => seconds(self.health_timeout),
            "soak" => seconds(self.soak),
            "auto_revert" => seconds(self.auto_revert),
        })
    }
}

/// A count of targets, or a percentage of them.
fn share(text: &str) -> Result<Value, String> {
    let percent = text.strip_suffix('%').or_else(|| text.strip_prefix('%'));
    let share = match percent {
        Some(number) => (number.parse::<f64>().ok())
            .filter(|number| *number > 0.0 && *number <= 100.0)
            .map(|number| format!("{number}%").into()),
        None => text.parse::<NonZeroU32>().ok().map(|count| count.get().into()),
    };
    share.ok_or_else(|| "it must be a count from 1 or a percentage, such as 5 or 10%".into())
}

pub(crate) fn seconds(time: Option<Duration>) -> Option<f64> {
    time.as_ref().map(Duration::as_secs_f64)
}

/// Leaves out what was not given, so that the master's defaults hold.
pub(crate) fn given(mut request: Map) -> Map {
    request.retain(|_, value| !value.is_null());
    request
}

/// Runners whose positional arguments are all taken as text, by how their names begin, and the
/// named arguments that are.
const TEXT_RUNNERS: [&str; 3] = ["fleet.", "label.", "release."];
const TEXT_ARGUMENTS: &str = "tgt id after version release reason label name old new comment";

/// The other runners that take an id, a target or a name, each with its place among the positional
/// arguments, and what such an argument may be called. Users' own runners are typed as in Salt.
const ID_RUNNERS: &[(&str, usize)] = &[
    ("audit.", 3),
    ("auth.", 0),
    ("budget.", 0),
    ("cache.", 0),
    ("cluster.", 0),
    ("console.", 0),
    ("jobs.last_run", 1),
    ("jobs.list_jobs", 1),
    ("key.", 0),
    ("manage.down", 0),
    ("manage.status", 0),
    ("manage.up", 0),
    ("mine.get", 0),
    ("own_token.", 0),
    ("pillar.show_pillar", 0),
    ("salt.execute", 0),
    ("shell.", 0),
    ("state.orchestrate_single", 1),
    ("token.create", 2),
    ("token.delete", 0),
];
const ID_ARGUMENTS: &str = "tgt id id_ ids match minion target search_target name user";

/// A function or a runner, with its arguments.
pub(crate) struct Call {
    pub function: String,
    pub positional: Vec<Value>,
    pub named: Map,
}

impl Call {
    /// Types each word as Salt does.
    pub(crate) fn typed(function: &str, words: &[String]) -> Self {
        let (positional, named) = pinch_yaml::parse_args(words);
        Self { function: function.into(), positional, named }
    }

    /// As [`typed`](Self::typed), but ids, targets, labels and names stay as they are written, since
    /// 007 is not 7 and 1.10 is not 1.1.
    pub(crate) fn of_runner(runner: &str, words: &[String]) -> Self {
        let mut call = Self::typed(runner, words);
        let is_all_text = TEXT_RUNNERS.iter().any(|start| runner.starts_with(start));
        let (places, names) = match ID_RUNNERS.iter().find(|it| runner.starts_with(it.0)) {
            Some(&(_, place)) => (place..place + 1, ID_ARGUMENTS),
            None if is_all_text => (0..words.len(), TEXT_ARGUMENTS),
            None => return call,
        };
        let keep = |value: &mut Value, word: &str| match value {
            Value::Str(_) | Value::List(_) | Value::Map(_) => {}
            // It leaves an optional argument out.
            Value::Null if !is_all_text => {}
            _ => *value = word.into(),
        };
        let unnamed = words.iter().filter(|word| pinch_yaml::split_keyword(word).is_none());
        for (place, (value, word)) in call.positional.iter_mut().zip(unnamed).enumerate() {
            if places.contains(&place) {
                keep(value, word);
            }
        }
        for (key, word) in words.iter().filter_map(|word| pinch_yaml::split_keyword(word)) {
            if runner == "label.set" || names.split(' ').any(|name| name == key) {
                keep(call.named.slot(key), word);
            }
        }
        call
    }

    pub(crate) fn new(function: &str, positional: Vec<Value>) -> Self {
        Self { function: function.into(), positional, named: Map::new() }
    }

    pub(crate) fn request(mut self) -> Map {
        if !self.named.is_empty() {
            self.named.insert("__kwarg__", true);
            self.positional.push(self.named.into());
        }
        given(map! { "fun" => self.function, "arg" => self.positional, "user" => user() })
    }
}

/// Who is asking, as Salt's job cache spells it.
pub(crate) fn user() -> Option<String> {
    let through_sudo = std::env::var("SUDO_USER").ok().map(|name| format!("sudo_{name}"));
    through_sudo.or_else(|| Some(pinch_os::accounts::current_user().ok()??.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_runner_gets_its_ids_and_targets_as_written() {
        let page = include_str!("../../../docs/runners.md").split("## Stages").next().unwrap();
        let signatures = page.lines().filter_map(|line| line.strip_prefix("- `")?.split_once('('));
        let mut checked = 0;
        for (runner, rest) in signatures.filter(|(runner, _)| !runner.starts_with("reactor.")) {
            let params = rest.split(")`").next().unwrap().split(", ");
            for (place, param) in params.enumerate() {
                let name = param.trim_start_matches('*').split('=').next().unwrap();
                if !"tgt id id_ ids match minion target search_target"
                    .split(' ')
                    .any(|it| it == name)
                {
                    continue;
                }
                let mut words = vec!["007".to_owned(); place + 1];
                words.push(format!("{name}=1.10"));
                let call = Call::of_runner(runner, &words);
                assert_eq!(call.positional[place].as_str(), Some("007"), "{runner}");
                assert!(param.starts_with('*') || call.named.str(name) == Some("1.10"), "{runner}");
                checked += 1;
            }
        }
        assert!(checked > 30, "{checked}");
        let typed = |runner, word: &str| Call::of_runner(runner, &[word.into()]).positional;
        assert_eq!(typed("site.own", "3"), [Value::Int(3)]);
        assert_eq!(typed("shell.list", "None"), [Value::Null]);
    }

    #[test]
    fn a_share_is_a_count_or_a_percentage_above_zero() {
        assert_eq!(share("3"), Ok(3.into()));
        assert_eq!(share("12.5%"), Ok("12.5%".into()));
        assert_eq!(share("%10"), Ok("10%".into()));
        for bad in ["", "0", "-1", "0%", "101%", "nan%", "1.5", "%"] {
            assert!(share(bad).is_err(), "{bad}");
        }
    }
}
