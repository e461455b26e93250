//! The `nftables` states, through `nft`.

mod rule;

use pinch_runtime::{Cx, Error, Extra, Report, Result, Step, fail, states};
use pinch_system::tool::{self, Tool};
use pinch_system::{check, machine};
use pinch_undo::recording;
use pinch_value::{Map, Value, map};

use self::rule::Rule;

states! {
    /// Adds a rule at the end of `chain`, unless it has it. The name is only a label.
    ///
    /// A rule is made of `if`, `of`, `connstate`, `icmp-type`, `icmpv6-type`, `pkttype`, `counter`,
    /// `source`, `destination`, `proto`, `dport`, `sport`, `dports`, `sports`, `jump`,
    /// `redirect-to`, `to-ports`, `to-source`, `to-destination` and `reject-with`. `save` keeps the
    /// whole ruleset in /etc/nftables, or in the file that it names.
    "nftables.append" fn append(
        step, name: String, family: String = "ipv4".into(), table: String = "filter".into(),
        chain: String, save: Value = Value::Null, kwargs: Extra,
    ) {
        Place::new(step, &family, &table, &chain)?.edit(&name, "add", None, kwargs.0, &save)
    }

    /// As `nftables.append`, at the start or before the rule whose handle is `position`.
    "nftables.insert" fn insert(
        step, name: String, family: String = "ipv4".into(), table: String = "filter".into(),
        chain: String, position: Option<u32> = None, save: Value = Value::Null, kwargs: Extra,
    ) {
        Place::new(step, &family, &table, &chain)?.edit(&name, "insert", position, kwargs.0, &save)
    }

    /// Removes a rule, given as for `nftables.append` or by its handle as `position`.
    "nftables.delete" fn delete(
        step, name: String, family: String = "ipv4".into(), table: String = "filter".into(),
        chain: String, position: Option<u32> = None, save: Value = Value::Null, kwargs: Extra,
    ) {
        Place::new(step, &family, &table, &chain)?.edit(&name, "delete", position, kwargs.0, &save)
    }

    /// Makes sure that the table `name` exists.
    #[ignores = "*"]
    "nftables.table_present" fn table_present(step, name: String, family: String = "ipv4".into()) {
        let place = Place::new(step, &family, &name, "")?;
        place.settle(&name, place.listing()?.is_none().then(|| format!("add {}", place.name)))
    }

    /// Removes the table `name` with all that is in it.
    #[ignores = "*"]
    "nftables.table_absent" fn table_absent(step, name: String, family: String = "ipv4".into()) {
        let place = Place::new(step, &family, &name, "")?;
        place.settle(&name, place.listing()?.map(|_| format!("delete {}", place.name)))
    }

    /// Makes sure that the chain `name` exists. A base chain has `table_type`, `hook` and `priority`.
    "nftables.chain_present" fn chain_present(
        step, name: String, table: String = "filter".into(), table_type: Option<String> = None,
        hook: Option<String> = None, priority: Option<String> = None, family: String = "ipv4".into(),
    ) {
        let base = match (table_type, hook, priority) {
            (None, None, None) => String::new(),
            (Some(kind), Some(hook), Some(priority)) => {
                word("priority", priority.trim_start_matches('-'))?;
                format!(" {{ type {} hook {} priority {priority}; }}", word("table_type", &kind)?, word("hook", &hook)?)
            }
            _ => return Err(Error::invalid("Table_type, hook, and priority required.")),
        };
        let place = Place::new(step, &family, &table, &name)?;
        place.settle(&name, place.listing()?.is_none().then(|| format!("add {}{base}", place.name)))
    }

    /// Removes the chain `name` with its rules.
    "nftables.chain_absent" fn chain_absent(
        step, name: String, table: String = "filter".into(), family: String = "ipv4".into(),
    ) {
        let place = Place::new(step, &family, &table, &name)?;
        place.settle(&name, place.listing()?.map(|_| format!("flush {0}; delete {0}", place.name)))
    }

    /// Sets the policy of a base chain. The name is only a label.
    #[ignores = "*"]
    "nftables.set_policy" fn set_policy(
        step, name: String, table: String = "filter".into(), family: String = "ipv4".into(),
        chain: String, policy: String, save: bool = false, save_filename: Option<String> = None,
    ) {
        let place = Place::new(step, &family, &table, &chain)?;
        let setting = format!("policy {};", word("policy", &policy)?.to_lowercase());
        let listing = place.listing()?;
        if listing.is_none() && !step.test {
            fail!("nftables {} does not exist", place.name);
        }
        let is_set = listing.is_some_and(|it| it.contains(&setting));
        let report = place.settle(&name, (!is_set).then(|| format!("add {} {{ {setting} }}", place.name)))?;
        place.keep(&save_filename.filter(|_| save).map_or(save.into(), Value::from), report)
    }

    /// Empties `chain`, or with none every chain of the table. The name is only a label.
    #[ignores = "*"]
    "nftables.flush" fn flush(
        step, name: String, family: String = "ipv4".into(), ignore_absence: bool = false,
        table: String = "filter".into(), chain: String = String::new(),
    ) {
        let place = Place::new(step, &family, &table, &chain)?;
        let listing = place.listing()?;
        if listing.is_none() && !ignore_absence && !step.test {
            fail!("nftables {} does not exist", place.name);
        }
        let has_rules = rules(listing.as_deref().unwrap_or_default()).next().is_some();
        place.settle(&name, has_rules.then(|| format!("flush {}", place.name)))
    }
}

fn word<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    check::word_without(what, text, ";#{}\"\\")
}

/// Each rule of a listing, with its handle.
fn rules(listing: &str) -> impl Iterator<Item = (&str, &str)> {
    listing
        .lines()
        .filter_map(|line| line.rsplit_once(" # handle "))
        .filter(|it| !it.0.ends_with('{'))
}

fn nft(cx: &Cx, options: &[&str], script: &str) -> Tool {
    let mut tool = Tool::new(cx, "nft");
    tool.args(options).args(&["--", script]);
    tool
}

/// A table or a chain.
struct Place<'a> {
    step: &'a Step<'a>,
    /// As nft's commands name it: `chain ip filter input`.
    name: String,
    /// The table that it is or is in: `table ip filter`.
    table: String,
}

impl<'a> Place<'a> {
    fn new(step: &'a Step<'a>, family: &str, table: &str, chain: &str) -> Result<Self> {
        let family = match family {
            "ipv4" | "ip4" => "ip",
            "ipv6" => "ip6",
            "ip" | "ip6" | "inet" | "arp" | "bridge" | "netdev" => family,
            _ => return Err(Error::invalid(format!("nftables has no family {family:?}"))),
        };
        let table = word("table", table)?;
        let name = match chain {
            "" => format!("table {family} {table}"),
            _ => format!("chain {family} {table} {}", word("chain", chain)?),
        };
        Ok(Self { step, name, table: format!("table {family} {table}") })
    }

    /// Nothing if it does not exist, or if nft has yet to be installed.
    fn listing(&self) -> Result<Option<String>> {
        if !tool::exists(self.step, "nft") {
            return Ok(None);
        }
        let said = nft(self.step, &["--handle", "--stateless"], &format!("list {}", self.name))
            .output()?;
        match said.code {
            0 => Ok(Some(said.stdout)),
            _ if said.stderr.contains("No such file or directory") => Ok(None),
            _ => fail!("{}", said.stderr.trim()),
        }
    }

    /// For a run that may be undone: the script that replaces the whole table with what it is now.
    fn log_inverse(&self) -> Result<()> {
        let (table, what) = (&self.table, format!("nftables {}", self.table));
        if !recording::wants(&what) {
            return Ok(());
        }
        let whole = Self { step: self.step, name: table.clone(), table: String::new() };
        // Adding it first makes it no error if it is not there. The handles are comments.
        let script =
            format!("add {table}\ndelete {table}\n{}", whole.listing()?.unwrap_or_default());
        tool::undo_by(self.step, &what, &["nft", "-f", "-"], Some(script.as_bytes()))
    }

    /// Runs the script that is still needed, if one is. nft applies all of it or nothing.
    fn settle(&self, label: &str, script: Option<String>) -> Result<Report> {
        let Some(script) = script else {
            return Ok(Report::unchanged(format!("nftables {} is as {label} wants it", self.name)));
        };
        if self.step.test {
            return Ok(Report::pending(format!("nftables needs to {script}"), Map::new()));
        }
        self.log_inverse()?;
        nft(self.step, &[], &script).run()?;
        // Salt's key, which scripts may read.
        Ok(Report::changed(format!("nft {script}"), map! { "locale" => label }))
    }

    fn edit(
        &self,
        label: &str,
        verb: &str,
        position: Option<u32>,
        mut arguments: Map,
        save: &Value,
    ) -> Result<Report> {
        let rule = Rule::build(&mut arguments)?;
        let (listing, handle) =
            (self.listing()?.unwrap_or_default(), position.map(|it| it.to_string()));
        if rule.text.is_empty() && (verb != "delete" || handle.is_none()) {
            return Err(Error::invalid("Rule needs to be specified"));
        }
        let is_it = |(text, own): &(&str, &str)| {
            if rule.text.is_empty() { handle.as_deref() == Some(own) } else { rule.is(text) }
        };
        let start = format!("{verb} rule{}", self.name.trim_start_matches("chain"));
        let found: Vec<_> =
            rules(&listing).filter(is_it).map(|it| format!("{start} handle {}", it.1)).collect();
        let script = match (verb, found.is_empty()) {
            ("delete", false) => Some(found.join("; ")),
            ("delete", true) | (_, false) => None,
            _ => {
                let position = handle.map(|it| format!(" position {it}")).unwrap_or_default();
                Some(format!("{start}{position} {} {}", rule.text, rule.mark()))
            }
        };
        let mut report = self.keep(save, self.settle(label, script)?)?;
        for key in arguments.keys() {
            report.warn(format!("nftables ignores the argument '{key}'"));
        }
        Ok(report)
    }

    /// Adds to a report the saving that a state asks for.
    fn keep(&self, save: &Value, mut report: Report) -> Result<Report> {
        if !save.truthy() || report.result.is_none() {
            return Ok(report);
        }
        let mut file = machine::path(
            self.step,
            check::absolute("save", save.as_str().unwrap_or("/etc/nftables"))?,
        );
        if file.is_dir() {
            file.push("salt-all-in-one.nft");
        }
        // Without the flush, each loading of the file would add every rule again.
        let text = format!(
            "#! nft -f\nflush ruleset\n{}",
            nft(self.step, &["--stateless"], "list ruleset").run()?
        );
        if machine::read(&file)? != text {
            if self.step.test {
                report.result = None;
            } else {
                machine::write(&file, &text)?;
            }
            report.changes.insert("saved", file.as_path());
        }
        Ok(report)
    }
}
