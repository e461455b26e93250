//! The `hosts` functions and `host` states. Lines that are not touched stay as they are.

use std::net::IpAddr;
use std::path::PathBuf;

use pinch_runtime::{Cx, Error, OneOrMany, Report, Result, Step, functions, states};
use pinch_value::{Map, Value, map};

use crate::{check, machine};

functions! {
    /// Returns each address in the hosts file, with its names.
    Volatile "hosts.list_hosts" fn list_hosts(cx) -> Map {
        let mut names = Map::new();
        for entry in Hosts::read(cx)?.entries() {
            for name in entry.names {
                machine::append(&mut names, &entry.address, name.into());
            }
        }
        Ok(names
            .into_iter()
            .map(|(address, names)| (address, map! { "aliases" => names }))
            .collect())
    }

    /// Returns the first address of a name, or "".
    Volatile "hosts.get_ip" fn get_ip(cx, host: String) -> String {
        Ok(Hosts::read(cx)?.addresses_of(&host).into_iter().next().unwrap_or_default())
    }

    /// Returns the names of an address.
    Volatile "hosts.get_alias" fn get_alias(cx, ip: String) -> Vec<String> {
        Ok(Hosts::read(cx)?.names_of(&ip))
    }

    /// Returns whether an address has a name.
    Volatile "hosts.has_pair" fn has_pair(cx, ip: String, alias: String) -> bool {
        Ok(Hosts::read(cx)?.names_of(&ip).contains(&alias))
    }

    /// Gives an address one more name.
    Durable "hosts.add_host" fn add_host(cx, ip: String, alias: String) -> bool {
        edit(cx, &|hosts| hosts.add(&ip, &alias))
    }

    /// Takes a name from an address.
    Durable "hosts.rm_host" fn rm_host(cx, ip: String, alias: String) -> bool {
        edit(cx, &|hosts| Ok(hosts.remove(&ip, &alias)))
    }

    /// Sets all the names of an address, with spaces between; none removes it.
    #[lacks = "comment"]
    Durable "hosts.set_host" fn set_host(cx, ip: String, alias: String) -> bool {
        edit(cx, &|hosts| hosts.set(&ip, machine::words(&alias)).map(|()| true))
    }
}

states! {
    /// Gives a name one or more addresses. With `clean`, it loses any other.
    "host.present" fn present(
        step, name: String, ip: OneOrMany<String>, comment: String = String::new(),
        clean: bool = false,
    ) {
        let mut hosts = Hosts::read(step)?;
        let (mut lines, mut changes) = (Vec::new(), Map::new());
        let mut note = |key: &str, done: &str, address: &str, value: &str| {
            lines.push(match step.test {
                true => format!("Host {name} ({address}) would be {}", done.to_lowercase()),
                false => format!("{done} host {name} ({address})"),
            });
            if !changes.contains(key) {
                changes.insert(key, Map::new());
            }
            if let Value::Map(map) = changes.slot(key) {
                map.insert(address, vec![value]);
            }
        };
        for address in &ip.0 {
            if hosts.add(address, &name)? {
                note("added", "Added", address, &name);
            }
            if !comment.trim().is_empty()
                && hosts.comment(address, check::line("comment", comment.trim())?)
            {
                note("comment_added", "Commented", address, &comment);
            }
        }
        for address in hosts.addresses_of(&name).iter().filter(|it| clean && !ip.0.contains(it)) {
            hosts.remove(address, &name);
            note("removed", "Removed", address, &name);
        }
        if changes.is_empty() {
            lines = ip.0.iter().map(|it| format!("Host {name} ({it}) already present")).collect();
        }
        hosts.finish(step, lines.join("\n"), changes)
    }

    /// Takes a name from one or more addresses.
    "host.absent" fn absent(step, name: String, ip: OneOrMany<String>) {
        let mut hosts = Hosts::read(step)?;
        let (mut lines, mut changes) = (Vec::new(), Map::new());
        for address in &ip.0 {
            let removed = hosts.remove(address, &name);
            changes.extend(removed.then_some(("host", &name)));
            lines.push(match (removed, step.test) {
                (false, _) => format!("Host {name} ({address}) already absent"),
                (true, true) => format!("Host {name} ({address}) needs to be removed"),
                (true, false) => format!("Removed host {name} ({address})"),
            });
        }
        hosts.finish(step, lines.join("\n"), changes)
    }

    /// Makes `hostnames` the only names of the address `name`.
    "host.only" fn only(step, name: String, hostnames: OneOrMany<String>) {
        let mut hosts = Hosts::read(step)?;
        let names = machine::words(&hostnames.0.join(" "));
        let (old, new) = (hosts.names_of(&name).join(" "), names.join(" "));
        if old == new {
            return Ok(Report::unchanged(format!(r#"IP address {name} already set to "{new}""#)));
        }
        hosts.set(&name, names)?;
        let verb = if step.test { "Would change" } else { "successfully changed" };
        let comment = format!(r#"{verb} {name} from "{old}" to "{new}""#);
        hosts.finish(step, comment, map! { name => crate::pkg::change(&old, &new) })
    }
}

#[derive(Clone, Default, PartialEq)]
struct Entry {
    address: String,
    names: Vec<String>,
    comment: String,
}

impl Entry {
    fn parse(line: &str) -> Option<Self> {
        let (fields, comment) = line.split_once('#').unwrap_or((line, ""));
        let (address, names) = fields.trim().split_once(char::is_whitespace)?;
        Some(Self {
            address: address.into(),
            names: machine::words(names),
            comment: comment.trim().into(),
        })
    }

    /// An address with no names has no line.
    fn line(&self) -> Option<String> {
        let mark = if self.comment.is_empty() { "" } else { "\t\t# " };
        let line = format!("{}\t\t{}{mark}{}", self.address, self.names.join(" "), self.comment);
        (!self.names.is_empty()).then_some(line)
    }
}

struct Hosts {
    path: PathBuf,
    lines: Vec<String>,
}

impl Hosts {
    fn read(cx: &Cx) -> Result<Self> {
        let configured = Some(cx.config().hosts_file()).filter(|it| !it.is_empty());
        let path = machine::path(cx, configured.unwrap_or("/etc/hosts"));
        Ok(Self { lines: machine::read_lines(&path)?, path })
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        self.lines.iter().filter_map(|line| Entry::parse(line))
    }

    fn names_of(&self, address: &str) -> Vec<String> {
        self.entries().filter(|it| it.address == address).flat_map(|it| it.names).collect()
    }

    fn addresses_of(&self, name: &str) -> Vec<String> {
        self.entries()
            .filter(|it| it.names.iter().any(|it| it == name))
            .map(|it| it.address)
            .collect()
    }

    /// Edits each entry of an address, telling `edit` which is the first. Returns whether any
    /// changed.
    fn update(&mut self, address: &str, edit: &dyn Fn(&mut Entry, bool)) -> bool {
        let (mut first, mut changed) = (true, false);
        for line in std::mem::take(&mut self.lines) {
            let Some(old) = Entry::parse(&line).filter(|it| it.address == address) else {
                self.lines.push(line);
                continue;
            };
            let mut new = old.clone();
            edit(&mut new, std::mem::take(&mut first));
            changed |= new != old;
            self.lines.extend(if new == old { Some(line) } else { new.line() });
        }
        changed
    }

    /// Adds a line for an address that has none.
    fn start(&mut self, address: &str, names: &[String]) -> Result<bool> {
        let without_zone =
            check::word_without("address", address, "#")?.split('%').next().unwrap_or(address);
        if without_zone.parse::<IpAddr>().is_err() {
            return Err(Error::invalid(format!(
                "Invalid IP Address for {} ({address})",
                names.join(" ")
            )));
        }
        names.iter().try_for_each(|name| check::word_without("host name", name, "#").map(drop))?;
        let is_new = self.names_of(address).is_empty();
        let entry = Entry { address: address.into(), names: names.into(), ..Entry::default() };
        self.lines.extend(entry.line().filter(|_| is_new));
        Ok(is_new)
    }

    fn add(&mut self, address: &str, name: &str) -> Result<bool> {
        if self.names_of(address).iter().any(|it| it == name) {
            return Ok(false);
        }
        let add = |entry: &mut Entry, first: bool| entry.names.extend(first.then(|| name.into()));
        Ok(self.start(address, &[name.into()])? || self.update(address, &add))
    }

    fn set(&mut self, address: &str, names: Vec<String>) -> Result<()> {
        self.start(address, &names)?;
        self.update(address, &|entry, first| {
            entry.names = if first { names.clone() } else { Vec::new() }
        });
        Ok(())
    }

    fn remove(&mut self, address: &str, name: &str) -> bool {
        self.update(address, &|entry, _| entry.names.retain(|it| it != name))
    }

    fn comment(&mut self, address: &str, comment: &str) -> bool {
        self.update(address, &|entry, first| {
            if first {
                entry.comment = comment.into();
            }
        })
    }

    fn finish(&self, step: &Step, comment: String, changes: Map) -> Result<Report> {
        if !changes.is_empty() && !step.test {
            machine::write_lines(&self.path, &self.lines)?;
        }
        Ok(Report::new((changes.is_empty() || !step.test).then_some(true), comment, changes))
    }
}

fn edit(cx: &Cx, edit: &dyn Fn(&mut Hosts) -> Result<bool>) -> Result<bool> {
    let mut hosts = Hosts::read(cx)?;
    if edit(&mut hosts)? {
        machine::write_lines(&hosts.path, &hosts.lines)?;
    }
    Ok(true)
}
