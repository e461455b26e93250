//! Top files: which SLS files are for which agents, in which environment.

use std::sync::Arc;

use pinch_config::key;
use pinch_pattern::{glob, has_wildcards};
use pinch_roots::sls_names;
use pinch_target::{Known, Target};
use pinch_value::{Map, Sort, Value};

use crate::limits::TOP_FILES;
use crate::render::{Error, Host, Place, Rendered, Template, render_source};

/// The tree that a [`Host`] loads from.
#[derive(Clone, Copy)]
pub struct Tree<'a> {
    pub environments: &'a [String],
    /// The path of every file in an environment. Asked for only to expand a glob.
    pub list: &'a dyn Fn(&str) -> Result<Vec<String>, String>,
}

/// SLS names or globs of them, by environment, in the order they apply.
pub type Matches = Vec<(String, Vec<String>)>;

/// One target of a top file and what it lists.
#[derive(Clone)]
struct Rule {
    saltenv: String,
    target: Value,
    items: Vec<Value>,
    place: Place,
}

/// The rules of all top files, merged.
#[derive(Default)]
pub struct Top {
    rules: Vec<Rule>,
}

/// An SLS name or glob that a top file gives an agent.
pub(crate) struct Listed {
    pub(crate) saltenv: String,
    pub(crate) name: String,
    pub(crate) ignore_missing: bool,
}

impl Tree<'_> {
    /// The names that a glob matches, or the name itself if it is none.
    pub(crate) fn expand(&self, saltenv: &str, pattern: &str) -> Result<Vec<String>, String> {
        if !has_wildcards(pattern) {
            return Ok(vec![pattern.into()]);
        }
        let mut names = sls_names(&(self.list)(saltenv)?);
        names.retain(|name| glob(pattern, name));
        Ok(names)
    }

    /// Every environment: `base` first, or those of `env_order` in that order after the others.
    fn ordered(&self, opts: &Map) -> Vec<String> {
        let order = key::env_order.in_opts(opts).as_list().unwrap_or_default();
        let rank = |name: &String| order.iter().position(|it| it.as_str() == Some(name));
        let mut names = self.environments.to_vec();
        if names.iter().any(|name| name == "__env__") {
            names.retain(|name| name != "__env__" && name != "base");
            names.push("base".into());
        }
        names.order_by_key(|name| (rank(name), name != "base"));
        names
    }
}

pub(crate) fn located(place: &Place, message: &str) -> String {
    Error::new(&place.file, place.line, message).to_string()
}

/// The path and text of the SLS file with a dotted name.
pub(crate) fn load_sls(
    host: &dyn Host,
    saltenv: &str,
    name: &str,
) -> Result<Option<(String, String)>, String> {
    for ending in [".sls", "/init.sls"] {
        let path = name.replace('.', "/") + ending;
        if let Some(source) = host.load(saltenv, &path)? {
            return Ok(Some((path, source)));
        }
    }
    Ok(None)
}

/// The rules of one environment's top file and of the files it includes.
fn read(host: &dyn Host, tree: &Tree<'_>, saltenv: &str, file: &str) -> Result<Vec<Rule>, String> {
    let file = file.strip_prefix("salt://").unwrap_or(file);
    let mut files =
        Vec::from_iter(host.load(saltenv, file)?.map(|source| (file.to_owned(), source)));
    let (mut rules, mut done) = (Vec::new(), 0);
    while let Some((path, source)) = files.get(done) {
        let template = Template { source, path, saltenv, sls: "", context: &Map::new() };
        let rendered = render_source(host, template).map_err(|error| error.to_string())?;
        let place = rendered.places.of(&["include"]);
        for pattern in add_rules(rendered, &mut rules)? {
            for name in tree.expand(saltenv, &pattern.to_string())? {
                let missing =
                    || located(&place, &format!("there is no top file '{name}' to include"));
                let included = load_sls(host, saltenv, &name)?.ok_or_else(missing)?;
                if files.iter().all(|(path, _)| *path != included.0) {
                    files.push(included);
                }
                if files.len() > TOP_FILES {
                    return Err(located(
                        &place,
                        &format!("a top file includes more than {TOP_FILES} files"),
                    ));
                }
            }
        }
        done += 1;
    }
    Ok(rules)
}

/// Returns what the file includes.
fn add_rules(
    Rendered { value, places }: Rendered,
    rules: &mut Vec<Rule>,
) -> Result<Vec<Value>, String> {
    let mut includes = Vec::new();
    let refuse = |path: &[&str], wanted, found: &Value| {
        Err(located(
            &places.of(path),
            &format!("a top file needs {wanted} here, not {}", found.kind()),
        ))
    };
    let sections = match value {
        Value::Null => Map::new(),
        Value::Map(sections) => sections,
        other => return refuse(&[], "a mapping of environments", &other),
    };
    for (saltenv, section) in sections {
        let saltenv = saltenv.to_string();
        let targets = match (saltenv.as_str(), section) {
            (_, Value::Null) => continue,
            ("include", Value::List(names)) => {
                includes = names;
                continue;
            }
            ("include", other) => return refuse(&["include"], "a list", &other),
            (_, Value::Map(targets)) => targets,
            (_, other) => return refuse(&[&saltenv], "a mapping of targets", &other),
        };
        for (target, items) in targets {
            let path = [saltenv.as_str(), &target.to_string()];
            let items = match items {
                Value::Null => Vec::new(),
                Value::List(items) => items,
                name @ Value::Str(_) => vec![name],
                other => return refuse(&path, "a list of SLS names", &other),
            };
            rules.push(Rule { place: places.of(&path), saltenv: saltenv.clone(), target, items });
        }
    }
    Ok(includes)
}

/// The top files of a state run: that of `saltenv`, or else all of them merged as configured.
pub fn state_top(
    host: &dyn Host,
    tree: &Tree<'_>,
    file: &str,
    saltenv: Option<&str>,
) -> Result<Top, String> {
    let opts = host.opts();
    let strategy = key::top_file_merging_strategy.in_opts(opts).as_str().unwrap_or("merge");
    let names = match saltenv.or(key::state_top_saltenv.in_opts(opts).as_str()) {
        Some(only) => vec![only.into()],
        None => tree.ordered(opts),
    };
    let mut files = Vec::new();
    for name in &names {
        files.push((name.as_str(), read(host, tree, name, file)?));
    }
    let rules_of =
        |wanted| files.iter().find(|(name, _)| *name == wanted).map_or(&[][..], |it| &it.1);
    let mut rules = Vec::new();
    if strategy == "merge" {
        // The base environment's file may speak for any other, and has the last word.
        rules.extend_from_slice(rules_of("base"));
    }
    for (name, own) in &files {
        let source = match strategy {
            "same" if own.is_empty() => {
                rules_of(key::default_top.in_opts(opts).as_str().unwrap_or("base"))
            }
            "merge" if rules.iter().any(|rule| rule.saltenv == *name) => &[],
            _ => own,
        };
        let applies = |rule: &&Rule| strategy == "merge_all" || rule.saltenv == *name;
        rules.extend(source.iter().filter(applies).cloned());
    }
    rules.retain(|rule| saltenv.is_none_or(|only| rule.saltenv == only));
    Ok(Top::of(rules, strategy == "merge_all"))
}

/// The top files of the pillar: that of `pillarenv`, or else all of them.
pub(crate) fn pillar_top(
    host: &dyn Host,
    tree: &Tree<'_>,
    pillarenv: Option<&str>,
) -> Result<Top, String> {
    let opts = host.opts();
    let mut rules = Vec::new();
    for name in pillarenv.map_or_else(|| tree.ordered(opts), |only| vec![only.into()]) {
        rules.append(&mut read(
            host,
            tree,
            &name,
            key::state_top.in_opts(opts).as_str().unwrap_or("top.sls"),
        )?);
    }
    rules.retain(|rule| pillarenv.is_none_or(|only| rule.saltenv == only));
    let mut top = Top::of(rules, false);
    let order = |rule: &Rule| option(&rule.items, "order")?.to_string().parse::<i64>().ok();
    top.rules.order_by_key(|rule| order(rule).unwrap_or(0));
    Ok(top)
}

/// The value of an item such as `- match: grain`.
fn option<'a>(items: &'a [Value], name: &str) -> Option<&'a Value> {
    items.iter().rev().find_map(|item| item.get(name))
}

impl Top {
    /// A target that comes again keeps its place. Its list is `joined` to the first, or replaces it.
    fn of(all: Vec<Rule>, joined: bool) -> Self {
        let (mut rules, mut places) = (Vec::<Rule>::new(), Map::new());
        for mut rule in all {
            let slot = places.slot(vec![Value::from(&rule.saltenv), rule.target.clone()]);
            match slot.as_int().map(|at| &mut rules[at as usize]) {
                Some(first) if joined => first.items.append(&mut rule.items),
                Some(first) => *first = rule,
                None => {
                    *slot = rules.len().into();
                    rules.push(rule);
                }
            }
        }
        Self { rules }
    }

    /// What the agent with this id, and the host's grains and pillar, is given.
    pub fn matches(&self, host: &dyn Host, id: &str) -> Result<Matches, String> {
        let mut matches = Matches::new();
        for Listed { saltenv, name, .. } in self.listed(host, id)? {
            match matches.iter_mut().find(|(known, _)| *known == saltenv) {
                Some((_, names)) => names.push(name),
                None => matches.push((saltenv, vec![name])),
            }
        }
        Ok(matches)
    }

    /// Each name once, where it is first listed.
    pub(crate) fn listed(&self, host: &dyn Host, id: &str) -> Result<Vec<Listed>, String> {
        let (mut listed, mut seen) = (Vec::new(), Map::new());
        for Rule { saltenv, target, items, place } in &self.rules {
            let selection = Selection { host, id, saltenv };
            selection
                .select(target, items, &mut listed)
                .map_err(|reason| located(place, &reason))?;
        }
        listed.retain(|it| seen.insert(vec![&it.saltenv, &it.name], ()).is_none());
        Ok(listed)
    }
}

struct Selection<'a> {
    host: &'a dyn Host,
    id: &'a str,
    saltenv: &'a str,
}

impl Selection<'_> {
    fn is_for_agent(&self, target: &Value, items: &[Value]) -> Result<bool, String> {
        let kind = option(items, "match").map_or("compound".into(), Value::to_string);
        let (none, nodegroups) = (Map::new(), key::nodegroups.in_opts(self.host.opts()));
        let target = Target::parse(target, &kind, nodegroups.as_map().unwrap_or(&none), ":")?;
        let reads_pillar = target.needs_pillar() || target.needs_labels();
        let pillar = if reads_pillar { self.host.pillar()? } else { Arc::default() };
        target.matches(&Known { id: self.id, grains: &self.host.grains(), pillar: &pillar })
    }

    fn select(
        &self,
        target: &Value,
        items: &[Value],
        listed: &mut Vec<Listed>,
    ) -> Result<(), String> {
        if !self.is_for_agent(target, items)? {
            return Ok(());
        }
        let ignore_missing = option(items, "ignore_missing").is_some_and(Value::truthy);
        let entry = |saltenv: String, name: &Value| match name {
            Value::Str(_) | Value::Int(_) => {
                Ok(Listed { saltenv, name: name.to_string(), ignore_missing })
            }
            _ => Err(format!("an SLS name cannot be {}", name.kind())),
        };
        for item in items.iter().filter(|item| !item.is_null()) {
            let Value::Map(options) = item else {
                listed.push(entry(self.saltenv.into(), item)?);
                continue;
            };
            for (key, value) in options {
                match (key.as_str(), value) {
                    (Some("match" | "order" | "ignore_missing"), _) => {}
                    (Some("subfilter"), Value::Map(targets)) => {
                        for (target, items) in targets {
                            let items = items.as_list().unwrap_or(std::slice::from_ref(items));
                            self.select(target, items, listed)?;
                        }
                    }
                    // `- dev: tools` takes a file from another environment.
                    _ => listed.push(entry(key.to_string(), value)?),
                }
            }
        }
        Ok(())
    }
}
