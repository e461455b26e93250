//! The `iptables` states, through `iptables` and `ip6tables`.

mod rule;

use pinch_runtime::{Cx, Error, Extra, Report, Result, Step, args, fail, functions, states};
use pinch_system::tool::{self, Tool};
use pinch_system::{check, machine};
use pinch_undo::recording;
use pinch_value::{Map, Value, map};

functions! {
    /// Returns whether a chain has a rule, given as on iptables' command line.
    Volatile "iptables.check" fn check(
        cx, table: String = "filter".into(), chain: String, rule: String, family: String = "ipv4".into(),
    ) -> bool {
        Table::new(cx, &table, &family)?.has(&chain, &pinch_runtime::process::split_words(&rule)?)
    }

    /// Returns a built-in chain's policy.
    Volatile "iptables.get_policy" fn get_policy(
        cx, table: String = "filter".into(), chain: String, family: String = "ipv4".into(),
    ) -> Option<String> {
        Table::new(cx, &table, &family)?.policy(&chain)
    }

    /// Saves the rules for the next boot, and returns the file's name.
    Durable "iptables.save" fn save(cx, filename: Value = Value::Null, family: String = "ipv4".into()) -> String {
        let table = Table::new(cx, "filter", &family)?;
        let file = table.saved_file(&filename);
        table.save(&file, false).map(|_| file)
    }
}

states! {
    /// Adds a rule at the end of `chain`, unless it has it. The name is only a label.
    ///
    /// Further arguments are iptables' options without their dashes, and `!` or `not` before a
    /// value negates it. `if`, `of`, `proto`, `connstate` and `target` are Salt's names for `-i`,
    /// `-o`, `-p`, `--state` and `-j`. `rules` is a list of several such sets of arguments. `save`
    /// keeps all rules for the next boot, in the distribution's file or the one that it names.
    "iptables.append" fn append(step, name: String, kwargs: Extra) {
        edit_all(step, Edit::Append, &name, kwargs.0)
    }

    /// As `iptables.append`, at `position`. A negative one counts from the end.
    "iptables.insert" fn insert(step, name: String, kwargs: Extra) {
        edit_all(step, Edit::Insert, &name, kwargs.0)
    }

    /// Removes a rule, given as for `iptables.append`, or with nothing but `position` whichever
    /// rule is there.
    "iptables.delete" fn delete(step, name: String, kwargs: Extra) {
        edit_all(step, Edit::Delete, &name, kwargs.0)
    }

    /// Makes sure that the chain `name` exists.
    "iptables.chain_present" fn chain_present(
        step, name: String, table: String = "filter".into(), family: String = "ipv4".into(),
    ) {
        let table = Table::new(step, &table, &family)?;
        let commands: &[&[&str]] = if table.listing(&name)?.is_some() { &[] } else { &[&["-N", &name]] };
        table.settle(step, &name, &format!("chain {name}"), "created", commands)
    }

    /// Removes the chain `name` with its rules.
    "iptables.chain_absent" fn chain_absent(
        step, name: String, table: String = "filter".into(), family: String = "ipv4".into(),
    ) {
        let table = Table::new(step, &table, &family)?;
        let is_used = |line: &String| line.ends_with(&format!(" -j {name}")) || line.ends_with(&format!(" -g {name}"));
        // Emptied and then not removed, it would let through what it stopped.
        if !step.test && table.listing("")?.unwrap_or_default().iter().any(is_used) {
            fail!("iptables chain {name} cannot be removed while a rule jumps to it");
        }
        if table.policy(&name)?.is_some() {
            fail!("iptables chain {name} is built in, and cannot be removed");
        }
        let commands: &[&[&str]] = if table.listing(&name)?.is_none() { &[] } else { &[&["-F", &name], &["-X", &name]] };
        table.settle(step, &name, &format!("chain {name}"), "removed", commands)
    }

    /// Sets the policy of a built-in chain. The name is only a label.
    #[ignores = "*"]
    "iptables.set_policy" fn set_policy(
        step, name: String, table: String = "filter".into(), family: String = "ipv4".into(),
        chain: String, policy: String, save: Value = Value::Null,
    ) {
        let table = Table::new(step, &table, &family)?;
        let is_set = table.policy(&chain)?.as_deref() == Some(check::word("policy", &policy)?);
        let commands: &[&[&str]] = if is_set { &[] } else { &[&["-P", &chain, &policy]] };
        let report = table.settle(step, &name, &format!("policy of chain {chain}"), &format!("set to {policy}"), commands)?;
        table.keep(step, &save, report)
    }

    /// Empties `chain`, or with none every chain of the table. The name is only a label.
    #[ignores = "*"]
    "iptables.flush" fn flush(
        step, name: String, table: String = "filter".into(), family: String = "ipv4".into(),
        chain: String = String::new(),
    ) {
        let table = Table::new(step, &table, &family)?;
        let command = ["-F", &chain];
        let commands: &[&[&str]] = if table.count(&chain)? == 0 { &[] } else { &[&command[..1 + usize::from(!chain.is_empty())]] };
        table.settle(step, &name, format!("rules {chain}").trim_end(), "flushed", commands)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Edit {
    Append,
    Insert,
    Delete,
}

fn edit_all(step: &Step, how: Edit, name: &str, mut arguments: Map) -> Result<Report> {
    let Some(rules) = arguments.remove("rules") else { return edit(step, how, name, arguments) };
    let (mut all, mut changed) = (Report::unchanged(""), Vec::new());
    for rule in rules.as_list().ok_or_else(|| Error::invalid("'rules' must be a list"))? {
        let mut rule =
            rule.as_map().ok_or_else(|| Error::invalid("each rule must be a mapping"))?.clone();
        let name = rule.remove("name").map_or(name.into(), |it| it.to_string());
        let mut own = arguments.clone();
        own.retain(|key, _| matches!(key.as_str(), Some("table" | "family" | "save")));
        own.extend(rule);
        let report =
            edit(step, how, &name, own).unwrap_or_else(|it| Report::failed(it.into_message()));
        changed.extend((!report.changes.is_empty()).then_some(name));
        all.comment = format!("{}\n{}", all.comment, report.comment).trim_start().into();
        all.result = if report.result == Some(true) { all.result } else { report.result };
        // A later rule may close what this one was to keep open.
        if report.result == Some(false) {
            break;
        }
    }
    all.changes.extend((!changed.is_empty()).then_some(("locale", changed)));
    Ok(all)
}

fn edit(step: &Step, how: Edit, name: &str, mut arguments: Map) -> Result<Report> {
    let [table, family, chain, position] = ["table", "family", "chain", "position"]
        .map(|key| arguments.remove(key).filter(|it| !it.is_null()).map(|it| it.to_string()));
    let table = Table::new(
        step,
        table.as_deref().unwrap_or("filter"),
        family.as_deref().unwrap_or("ipv4"),
    )?;
    let chain = chain.ok_or_else(|| Error::invalid("Chain needs to be specified"))?;
    let save = arguments.remove("save").unwrap_or_default();
    let rule = rule::build(arguments)?;
    let position = match position.map(|it| it.parse::<i64>()) {
        Some(_) if how == Edit::Append => {
            step.warn("iptables.append ignores the argument 'position'".into());
            None
        }
        Some(Ok(from_end @ ..0)) => Some((table.count(&chain)? + from_end + 1).max(1)),
        Some(Ok(position)) => Some(position),
        None if how != Edit::Insert => None,
        _ => return Err(Error::invalid("Position needs to be a number, or use append")),
    };
    let number = position.unwrap_or_default().to_string();
    let by_position = how == Edit::Delete && rule.is_empty() && position.is_some();
    let is_due = match by_position {
        true => position <= Some(table.count(&chain)?),
        false if rule.is_empty() => return Err(Error::invalid("Rule needs to be specified")),
        false => table.has(&chain, &rule)? == (how == Edit::Delete),
    };
    let mut command = vec![["-A", "-I", "-D"][how as usize], &chain];
    command.extend((how == Edit::Insert || by_position).then_some(&*number));
    command.extend(rule.iter().map(String::as_str));
    let what = format!("rule for {name} ({})", command.join(" "));
    let done = if how == Edit::Delete { "deleted" } else { "set" };
    let commands: &[&[&str]] = if is_due { &[&command] } else { &[] };
    table.keep(step, &save, table.settle(step, name, &what, done, commands)?)
}

struct Table<'a> {
    cx: &'a Cx,
    name: &'a str,
    program: &'static str,
}

impl<'a> Table<'a> {
    fn new(cx: &'a Cx, name: &'a str, family: &str) -> Result<Self> {
        let program = match family {
            "ipv4" => "iptables",
            "ipv6" => "ip6tables",
            _ => return Err(Error::invalid("family must be ipv4 or ipv6")),
        };
        Ok(Self { cx, name: check::word("table", name)?, program })
    }

    fn tool(&self, words: &[&str]) -> Tool {
        let mut tool = Tool::new(self.cx, self.program);
        tool.args(&["--wait", "-t", self.name]).args(words);
        tool
    }

    /// What a question printed, unless the answer is no. So it is without the tool, which an
    /// earlier state may bring; a change then fails for want of it.
    fn ask(&self, tool: &Tool) -> Result<Option<String>> {
        if !tool::exists(self.cx, self.program) {
            return Ok(None);
        }
        let said = tool.output()?;
        // A rule that jumps to a missing chain gives 2, as a misspelt option does.
        match said.code {
            0 => Ok(Some(said.stdout)),
            1 | 2 if !said.stderr.contains("unknown option") => Ok(None),
            _ => fail!("{}", said.stderr.trim()),
        }
    }

    fn has(&self, chain: &str, rule: &[String]) -> Result<bool> {
        Ok(self.ask(self.tool(&["-C", check::word("chain", chain)?]).strings(rule))?.is_some())
    }

    /// The lines of `iptables -S`, for one chain if it exists, or with no name for all.
    fn listing(&self, chain: &str) -> Result<Option<Vec<String>>> {
        let mut tool = self.tool(&["-S"]);
        if !chain.is_empty() {
            tool.arg(check::word("chain", chain)?);
        }
        Ok(self.ask(&tool)?.map(|text| machine::lines(&text)))
    }

    fn count(&self, chain: &str) -> Result<i64> {
        Ok(self
            .listing(chain)?
            .iter()
            .flatten()
            .map(|line| i64::from(line.starts_with("-A ")))
            .sum())
    }

    fn policy(&self, chain: &str) -> Result<Option<String>> {
        let start = format!("-P {chain} ");
        Ok(self
            .listing(chain)?
            .iter()
            .flatten()
            .find_map(|line| line.strip_prefix(&start).map(Into::into)))
    }

    /// Runs the commands that are still needed, if any are.
    fn settle(
        &self,
        step: &Step,
        name: &str,
        what: &str,
        done: &str,
        commands: &[&[&str]],
    ) -> Result<Report> {
        let what = format!("{} {what} in table {}", self.program, self.name);
        if commands.is_empty() {
            return Ok(Report::unchanged(format!("{what} already {done}")));
        }
        if step.test {
            return Ok(Report::pending(format!("{what} needs to be {done}"), Map::new()));
        }
        self.log_inverse()?;
        commands.iter().try_for_each(|words| self.tool(words).run().map(drop))?;
        // Salt's key, which scripts may read.
        Ok(Report::changed(format!("{what} {done}"), map! { "locale" => name }))
    }

    /// For a run that may be undone: what replaces the whole table with what it is now.
    fn log_inverse(&self) -> Result<()> {
        let what = format!("{} table {}", self.program, self.name);
        if !recording::wants(&what) {
            return Ok(());
        }
        let rules = format!("*{}\n{}COMMIT\n", self.name, self.tool(&["-S"]).run()?);
        let restore = format!("{}-restore", self.program);
        tool::undo_by(self.cx, &what, &[&restore, "--wait"], Some(rules.as_bytes()))
    }

    fn saved_file(&self, given: &Value) -> String {
        let files = match self.cx.grains().str("os_family") {
            Some("RedHat") => ["/etc/sysconfig/iptables", "/etc/sysconfig/ip6tables"],
            Some("Alpine") => ["/etc/iptables/rules-save", "/etc/iptables/rules6-save"],
            Some("Debian") => ["/etc/iptables/rules.v4", "/etc/iptables/rules.v6"],
            _ => ["/etc/iptables/iptables.rules", "/etc/iptables/ip6tables.rules"],
        };
        given.as_str().unwrap_or(files[usize::from(self.program == "ip6tables")]).into()
    }

    /// Returns whether the file differed. Dates, counters and the lines that match the setting
    /// `iptables.save_filters` are left out.
    fn save(&self, file: &str, dry_run: bool) -> Result<bool> {
        let path = machine::path(self.cx, check::absolute("save", file)?);
        let filters =
            self.cx.call("config.get", args!["iptables.save_filters"]).unwrap_or_default();
        let mut lines =
            machine::lines(&Tool::new(self.cx, &format!("{}-save", self.program)).run()?);
        for filter in filters.as_list().unwrap_or_default() {
            let filter = pinch_pattern::Regex::new(&filter.to_string()).map_err(Error::invalid)?;
            lines.retain(|line| !filter.is_found(line).unwrap_or(false));
        }
        let tidy = |lines: Vec<String>| -> Vec<String> {
            let zeroed = |line: String| match line.rsplit_once(" [") {
                Some((chain, _)) if line.starts_with(':') => format!("{chain} [0:0]"),
                _ => line,
            };
            lines
                .into_iter()
                .filter(|line| !line.is_empty() && !line.starts_with('#'))
                .map(zeroed)
                .collect()
        };
        let lines = tidy(lines);
        let differs = lines != tidy(machine::read_lines(&path)?);
        if differs && !dry_run {
            machine::write_lines(&path, &lines)?;
        }
        Ok(differs)
    }

    /// Adds to a report the saving that a state asks for.
    fn keep(&self, step: &Step, save: &Value, mut report: Report) -> Result<Report> {
        let file = self.saved_file(save);
        if save.truthy() && report.result.is_some() && self.save(&file, step.test)? {
            report.result = report.result.filter(|_| !step.test);
            report.changes.insert("saved", file);
        }
        Ok(report)
    }
}
