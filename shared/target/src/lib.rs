//! Target expressions: which agents a job, a top file or a mine lookup is for.

mod compound;
mod data;
pub mod limits;
mod network;
mod partial;
mod subnet;

use std::collections::BTreeSet;

use pinch_pattern::{Regex, glob, has_wildcards};
use pinch_value::{Map, Value, did_you_mean};

use compound::Parser;
use data::DataTest;
use network::Network;
pub use partial::Partial;
pub use subnet::{PRIVATE_NETWORKS, Subnet, is_in_networks};

/// Every kind of target, as `tgt_type` and a top file's `match` name them.
pub const KINDS: [&str; 11] = [
    "glob",
    "list",
    "pcre",
    "grain",
    "grain_pcre",
    "pillar",
    "pillar_pcre",
    "ipcidr",
    "compound",
    "nodegroup",
    "label",
];

/// The key of the pillar under which the master gives a device its labels.
pub const LABELS_KEY: &str = "_labels";

/// An agent to be tested. Its grains and pillar are asked for only where the target needs them.
pub trait Subject {
    fn id(&self) -> &str;
    fn grains(&self) -> &Map;
    fn pillar(&self) -> &Map;
}

/// A subject whose data is at hand.
#[derive(Clone, Copy)]
pub struct Known<'a> {
    pub id: &'a str,
    pub grains: &'a Map,
    pub pillar: &'a Map,
}

impl Subject for Known<'_> {
    fn id(&self) -> &str {
        self.id
    }

    fn grains(&self) -> &Map {
        self.grains
    }

    fn pillar(&self) -> &Map {
        self.pillar
    }
}

#[derive(Clone, Debug)]
pub struct Target(Node);

#[derive(Clone, Debug)]
enum Node {
    Ids(BTreeSet<String>),
    Glob(String),
    Regex(Regex),
    Grain(DataTest),
    Pillar(DataTest),
    /// A label's name, and a glob in lower case for its value.
    Label(String, String),
    Network(Network),
    Not(Box<Node>),
    All(Vec<Node>),
    Any(Vec<Node>),
}

impl Target {
    /// `delimiter` parts the keys of a grain or pillar; empty, it is a colon.
    pub fn parse(
        expression: &Value,
        kind: &str,
        nodegroups: &Map,
        delimiter: &str,
    ) -> Result<Self, String> {
        let delimiter = if delimiter.is_empty() { ":" } else { delimiter };
        let mut parser = Parser::new(nodegroups, delimiter);
        match (kind, expression) {
            (_, Value::Null | Value::Map(_)) => {
                Err(format!("a target cannot be {}", expression.kind()))
            }
            ("compound", _) => parser.compound(expression),
            ("list", Value::List(ids)) => Ok(Node::ids(&mut ids.iter().map(Value::to_string))),
            ("nodegroup", Value::List(names)) => {
                let groups = names.iter().map(|name| parser.nodegroup(&name.to_string()));
                groups.collect::<Result<_, _>>().map(Node::Any)
            }
            (_, Value::List(_)) => Err(format!("a {kind} target is one string, not a list")),
            ("nodegroup", _) => parser.nodegroup(&expression.to_string()),
            _ => Node::simple(kind, &expression.to_string(), delimiter),
        }
        .map(Self)
    }

    /// Fails only if a regular expression passes its limit.
    pub fn matches(&self, subject: &dyn Subject) -> Result<bool, String> {
        self.0.matches(subject)
    }

    pub fn needs_grains(&self) -> bool {
        self.0.has(&|node| matches!(node, Node::Grain(_) | Node::Network(_)))
    }

    /// Whether the grain of this name can decide a match.
    pub fn reads_grain(&self, name: &str) -> bool {
        self.0.has(&|node| match node {
            Node::Grain(test) => test.begins_at(name),
            Node::Network(network) => network.grain() == name,
            _ => false,
        })
    }

    pub fn needs_pillar(&self) -> bool {
        self.0.has(&|node| matches!(node, Node::Pillar(_)))
    }

    pub fn needs_labels(&self) -> bool {
        self.0.has(&|node| matches!(node, Node::Label(..)))
    }

    /// The ids, in order, of a target that does nothing but name them.
    pub fn exact_ids(&self) -> Option<Vec<&str>> {
        let Node::Ids(ids) = &self.0 else { return None };
        Some(ids.iter().map(String::as_str).collect())
    }
}

fn has_label(labels: &Map, name: &str, pattern: &str) -> bool {
    labels.get(name).is_some_and(|value| glob(pattern, &value.to_string().to_lowercase()))
}

impl Node {
    fn ids(ids: &mut dyn Iterator<Item = String>) -> Self {
        let mut set = BTreeSet::new();
        set.extend(ids.filter(|id| !id.is_empty()));
        Self::Ids(set)
    }

    fn simple(kind: &str, text: &str, delimiter: &str) -> Result<Self, String> {
        let data = || DataTest::new(text, delimiter, kind.ends_with("_pcre"));
        Ok(match kind {
            "glob" if has_wildcards(text) => Self::Glob(text.into()),
            "glob" => Self::ids(&mut [text.into()].into_iter()),
            "list" => Self::ids(&mut text.split(',').map(|id| id.trim().into())),
            "pcre" => Self::Regex(Regex::new(text)?),
            "grain" | "grain_pcre" => Self::Grain(data()?),
            "pillar" | "pillar_pcre" => Self::Pillar(data()?),
            "label" => match text.split_once(':') {
                Some((name, value)) => Self::Label(name.into(), value.to_lowercase()),
                None => return Err(format!("the label {text:?} needs a value, as in site:lobby")),
            },
            "ipcidr" => Self::Network(Network::parse(text)?),
            _ => {
                return Err(format!(
                    "unknown kind of target {kind:?}{}",
                    did_you_mean(kind, KINDS)
                ));
            }
        })
    }

    fn matches(&self, subject: &dyn Subject) -> Result<bool, String> {
        let any_is = |nodes: &[Self], wanted: bool| {
            let mut results = nodes.iter().map(|node| node.matches(subject));
            results.find(|result| *result != Ok(!wanted)).transpose().map(|it| it.is_some())
        };
        Ok(match self {
            Self::Ids(ids) => ids.contains(subject.id()),
            Self::Glob(pattern) => glob(pattern, subject.id()),
            Self::Regex(regex) => regex.match_start(subject.id())?.is_some(),
            Self::Grain(test) => test.holds(subject.grains())?,
            Self::Pillar(test) => test.holds(subject.pillar())?,
            Self::Label(name, pattern) => {
                (subject.pillar().get(LABELS_KEY).and_then(Value::as_map))
                    .is_some_and(|labels| has_label(labels, name, pattern))
            }
            Self::Network(network) => network.has_address_in(subject.grains()),
            Self::Not(node) => !node.matches(subject)?,
            Self::All(nodes) => !any_is(nodes, false)?,
            Self::Any(nodes) => any_is(nodes, true)?,
        })
    }

    fn has(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        match self {
            Self::Not(node) => node.has(test),
            Self::All(nodes) | Self::Any(nodes) => nodes.iter().any(|node| node.has(test)),
            leaf => test(leaf),
        }
    }
}
