//! All that the config says about access, read and checked.

use std::rc::Rc;
use std::time::Duration;

use pinch_config::{Config, key};
use pinch_pattern::{Regex, glob};
use pinch_value::{Map, Value, did_you_mean};

use super::grant::{Grant, Reader, items, regex, starts};
use super::passwords::PasswordFile;
use super::{ADMINISTRATOR, API_TOKEN, Administrators, LOCAL, PEER};

const BACKENDS: [&str; 5] = ["file", "sharedsecret", "pam", "oidc", API_TOKEN];

pub struct Rules {
    config: Config,
    entries: Vec<Entry>,
    pub(super) passwords: Option<PasswordFile>,
    barred_users: Vec<Expression>,
    barred_functions: Vec<Expression>,
    /// Lines for the log.
    pub warnings: Vec<String>,
}

/// The grants under one name in the config.
pub(super) struct Entry {
    backend: &'static str,
    whom: Whom,
    pub grants: Vec<Rc<Grant>>,
    /// As written, for a login's `perms`.
    pub listed: Value,
}

enum Whom {
    Name(String),
    Group(String),
    /// Names that have no entry of their own.
    Others,
    Names(Expression),
    /// Ids, matched from their start.
    Ids(Regex),
}

/// A glob, or a regular expression for a whole text.
struct Expression(String, Option<Regex>);

impl Expression {
    fn new(text: &Value) -> Self {
        Self(text.to_string(), Regex::new(&text.to_string()).ok())
    }

    /// `undecided` is the answer where the search passes its limit.
    fn matches(&self, text: &str, undecided: bool) -> bool {
        let whole = |regex: &Regex| regex.fullmatch(text).map_or(undecided, |it| it.is_some());
        glob(&self.0, text) || self.1.as_ref().is_some_and(whole)
    }
}

impl Rules {
    /// The error starts with the key that is at fault.
    pub fn read(config: &Config) -> Result<Self, String> {
        let mut rules = Self {
            config: config.clone(),
            entries: Vec::new(),
            passwords: None,
            barred_users: Vec::new(),
            barred_functions: Vec::new(),
            warnings: Vec::new(),
        };
        for (backend, block) in config.external_auth() {
            let place = format!("external_auth: {backend}");
            rules
                .read_backend(&backend.to_string(), block)
                .map_err(|it| format!("{place}: {it}"))?;
        }
        let all = Administrators::grants();
        rules.add(ADMINISTRATOR, Whom::Others, ADMINISTRATOR.into(), &all, Reader::grants);
        for (name, list) in config.publisher_acl() {
            let group = name.to_string().strip_suffix('%').map(|it| Whom::Group(it.into()));
            let whom = group.unwrap_or_else(|| Whom::Names(Expression::new(name)));
            rules.add(LOCAL, whom, format!("publisher_acl: {name}"), list, Reader::grants);
        }
        for (key, entries) in [("peer", config.peer()), ("peer_run", config.peer_run())] {
            for (ids, list) in entries {
                let place = format!("{key}: {ids}");
                match regex(&ids.to_string()).map(Whom::Ids) {
                    Err(why) => rules.warnings.push(format!("{key}: {why}; it allows nothing")),
                    Ok(whom) if key == "peer" => rules.add(PEER, whom, place, list, Reader::grants),
                    Ok(whom) => {
                        rules.add(PEER, whom, place, list, |it, list| it.on_master("runner", list))
                    }
                }
            }
        }
        for (kind, list) in config.publisher_acl_blacklist() {
            let barred = match kind.as_str() {
                Some("users") => &mut rules.barred_users,
                Some("modules") => &mut rules.barred_functions,
                _ => {
                    return Err(format!(
                        "publisher_acl_blacklist: it has `users` and `modules`, not `{kind}`"
                    ));
                }
            };
            if let Some(wrong) = items(list).iter().find(|it| it.as_str().is_none()) {
                return Err(format!("publisher_acl_blacklist: {} is not a pattern", wrong.repr()));
            }
            barred.extend(items(list).iter().map(Expression::new));
        }
        Ok(rules)
    }

    fn read_backend(&mut self, name: &str, block: &Value) -> Result<(), String> {
        let Some(backend) = BACKENDS.into_iter().find(|known| *known == name) else {
            let hint = did_you_mean(name, BACKENDS);
            self.warnings.push(format!(
                "external_auth: nobody can log in by {name}, which pinch lacks{hint}"
            ));
            return Ok(());
        };
        let none = Map::new();
        let block = block.as_map().or(block.is_null().then_some(&none));
        let block = block.ok_or("it must be a mapping of names to their grants")?;
        match backend {
            "file" => self.passwords = Some(PasswordFile::new(block, &self.config.conf_dir())?),
            "sharedsecret" if self.config.sharedsecret().is_empty() => {
                return Err("it needs the key `sharedsecret`".into());
            }
            _ => {}
        }
        for (name, list) in block {
            let whom = match name.to_string() {
                option if option.starts_with('^') => continue,
                all if all == "*" => Whom::Others,
                name => name
                    .strip_suffix('%')
                    .map_or(Whom::Name(name.clone()), |it| Whom::Group(it.into())),
            };
            let place = format!("external_auth: {backend}: {name}");
            if matches!(&whom, Whom::Name(name) if name.contains('*')) {
                self.warnings.push(format!("{place}: a name is not a pattern; use a group"));
            }
            self.add(backend, whom, place, list, Reader::grants);
        }
        Ok(())
    }

    fn add<'a>(
        &'a mut self,
        backend: &'static str,
        whom: Whom,
        place: String,
        list: &Value,
        read: fn(&mut Reader<'a>, &Value) -> Vec<Rc<Grant>>,
    ) {
        let (nodegroups, warnings) = (self.config.nodegroups(), &mut self.warnings);
        let grants = read(&mut Reader { nodegroups, place, warnings }, list);
        self.entries.push(Entry { backend, whom, grants, listed: list.clone() });
    }

    pub(super) fn config(&self) -> &Config {
        &self.config
    }

    /// Whether its logins count. API tokens do without a block, though they then allow nothing.
    pub(super) fn has_backend(&self, backend: &str) -> bool {
        [API_TOKEN, ADMINISTRATOR].contains(&backend)
            || (BACKENDS.contains(&backend) && self.config.external_auth().contains(backend))
    }

    pub fn has_local_users(&self) -> bool {
        !self.config.publisher_acl().is_empty()
    }

    pub(super) fn entries_of(&self, backend: &str, name: &str, groups: &[String]) -> Vec<&Entry> {
        let entries = self.entries.iter().filter(|entry| entry.backend == backend);
        let is_named = |entry: &Entry| matches!(&entry.whom, Whom::Name(it) if it == name);
        let has_own = entries.clone().any(is_named) && !self.config.permissive_acl();
        let serves = |entry: &&Entry| match &entry.whom {
            Whom::Name(it) => it == name,
            Whom::Group(group) => groups.contains(group),
            Whom::Others => !has_own,
            Whom::Names(names) => names.matches(name, false),
            Whom::Ids(ids) => starts(ids, name),
        };
        entries.filter(serves).collect()
    }

    pub fn bars_user(&self, name: &str) -> bool {
        self.barred_users.iter().any(|it| it.matches(name, true))
    }

    pub fn bars_functions(&self) -> bool {
        !self.barred_functions.is_empty()
    }

    pub fn bars_function(&self, name: &str) -> bool {
        self.barred_functions.iter().any(|it| it.matches(name, true))
    }

    /// How long a login lasts that has `asked` for a time of its own.
    pub(super) fn session_life(
        &self,
        backend: &str,
        name: &str,
        asked: Option<Duration>,
    ) -> Duration {
        let may_choose = match self.config.get(key::token_expire_user_override) {
            Value::Map(by_backend) => by_backend
                .get(backend)
                .is_some_and(|names| items(names).iter().any(|it| it.to_string() == name)),
            other => other.as_bool() == Some(true),
        };
        asked.filter(|_| may_choose).unwrap_or(self.config.token_expire())
    }
}
