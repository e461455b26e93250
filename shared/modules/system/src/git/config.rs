//! The states for git's options.

use pinch_runtime::{OneOrMany, Report, Result, Step, fail, states};
use pinch_value::{Map, Value, map};

use super::repository::{Access, Repository};
use crate::machine;
use crate::tool::Tool;

states! {
    /// Sets a git option in `repo`, or with `global` for a user. `multivar` is a list of values.
    #[lacks = "output_encoding"]
    #[ignores = "password"]
    "git.config_set" fn config_set(
        step, name: String, value: Value = Value::Null,
        multivar: OneOrMany<String> = OneOrMany::default(), repo: Option<String> = None,
        user: Option<String> = None, global: bool = false,
    ) {
        let wanted = match (value, multivar.0.is_empty()) {
            (Value::Null, false) => multivar.0,
            (Value::Bool(flag), true) => vec![flag.to_string()],
            (value, true) if !value.is_null() => vec![value.to_string()],
            _ => fail!("Only one of 'value' and 'multivar' is permitted, and one is needed"),
        };
        let options = Options::new(step, repo.as_deref(), user.as_deref(), global)?;
        let listing = options.listing(options.git("--get-all", &name))?;
        let old: Vec<_> = listing.split_terminator('\0').collect();
        if old == wanted {
            return Ok(Report::unchanged(format!("'{name}' is already set")));
        }
        let old = Some(old).filter(|it| !it.is_empty());
        let change = map! { "old" => old, "new" => wanted.clone() };
        if step.test {
            return Ok(Report::pending(format!("'{name}' would be set"), change));
        }
        for (at, value) in wanted.iter().enumerate() {
            options.git(if at == 0 { "--replace-all" } else { "--add" }, &name).arg(value).run()?;
        }
        Ok(Report::changed(format!("'{name}' was set"), map! { name => change }))
    }

    /// Removes the git options whose whole names match the regular expression `name`; with
    /// `value_regex`, only their values that match it. More than one value needs `all`.
    #[lacks = "output_encoding"]
    #[ignores = "password"]
    "git.config_unset" fn config_unset(
        step, name: String, value_regex: Option<String> = None, repo: Option<String> = None,
        user: Option<String> = None, global: bool = false, all: bool = false,
    ) {
        let options = Options::new(step, repo.as_deref(), user.as_deref(), global)?;
        let whole = format!("^{}$", name.trim_start_matches('^').trim_end_matches('$'));
        let found = options.find(&whole, value_regex.as_deref())?;
        if found.is_empty() {
            return Ok(Report::unchanged("No matching keys are set"));
        }
        if !all && found.values().filter_map(Value::as_list).any(|values| values.len() > 1) {
            fail!("Multiple values are matched; set 'all: True' to unset them all");
        }
        if step.test {
            return Ok(Report::pending(format!("{} key(s) would be unset", found.len()), found));
        }
        for key in found.keys() {
            options.git("--unset-all", &key.to_string()).strings(value_regex.as_slice()).run()?;
        }
        Ok(Report::changed(format!("{} key(s) had value(s) unset", found.len()), found))
    }
}

/// The options of one repository, or of one user.
struct Options<'a> {
    repository: Repository<'a>,
    global: bool,
    test: bool,
}

impl<'a> Options<'a> {
    fn new(
        step: &Step<'a>,
        repo: Option<&'a str>,
        user: Option<&'a str>,
        global: bool,
    ) -> Result<Self> {
        if repo.is_none() && !global {
            fail!("give 'repo', or 'global: True'");
        }
        let repository = Repository::new(step.cx, repo.unwrap_or("/"), user, Access::default())?;
        Ok(Self { repository, global, test: step.test })
    }

    fn git(&self, action: &str, name: &str) -> Tool {
        let scope = if self.global { "--global" } else { "--local" };
        self.repository.git(&["config", scope, "--null", action, "--", name])
    }

    fn listing(&self, tool: Tool) -> Result<String> {
        match tool.output() {
            // The user, or git itself, may be yet to come.
            Err(_) if self.test => Ok(String::new()),
            other => Ok(other?.stdout),
        }
    }

    /// The values of each option that matches.
    fn find(&self, names: &str, values: Option<&str>) -> Result<Map> {
        let mut tool = self.git("--get-regexp", names);
        tool.args(values.as_slice());
        let listing = self.listing(tool)?;
        let mut found = Map::new();
        for entry in listing.split_terminator('\0') {
            let (name, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            machine::append(&mut found, name, value.into());
        }
        Ok(found)
    }
}
