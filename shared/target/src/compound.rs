//! Compound targets, such as `G@os:Debian and not ( web* or N@canary )`, and nodegroups.
//!
//! Each label is a nodegroup too: `N@site:lobby`.

use std::iter::Peekable;

use pinch_value::{Map, Value, did_you_mean};

use crate::Node;
use crate::limits::{DEPTH, EXPANDED_BYTES, WORDS};

const OPERATORS: [&str; 5] = ["and", "or", "not", "(", ")"];

type Words = Peekable<std::vec::IntoIter<String>>;
type Parsed = Result<Node, String>;

pub(crate) struct Parser<'a> {
    nodegroups: &'a Map,
    delimiter: &'a str,
    /// The nodegroups being written out, outermost first.
    open_groups: Vec<String>,
    depth: usize,
    words: usize,
    bytes: usize,
}

/// The kind, delimiter and pattern of a word such as `G@os:Debian` or `G|@path|a:b`.
fn split_prefix(word: &str) -> Option<(&'static str, &str, &str)> {
    let (prefix, pattern) = word.split_once('@')?;
    let (letter, delimiter) = prefix.split_at_checked(1)?;
    let kind = match (letter, delimiter.chars().count()) {
        ("G", 0 | 1) => "grain",
        ("P", 0 | 1) => "grain_pcre",
        ("I", 0 | 1) => "pillar",
        ("J", 0 | 1) => "pillar_pcre",
        ("L", 0) => "list",
        ("E", 0) => "pcre",
        ("S", 0) => "ipcidr",
        ("N", 0) => "nodegroup",
        ("R", 0) => "range",
        _ => return None,
    };
    Some((kind, delimiter, pattern))
}

impl<'a> Parser<'a> {
    pub(crate) fn new(nodegroups: &'a Map, delimiter: &'a str) -> Self {
        Self { nodegroups, delimiter, open_groups: Vec::new(), depth: 0, words: 0, bytes: 0 }
    }

    /// A list's items are words as they are, so they may have spaces in them.
    fn words(&mut self, expression: &Value) -> Result<Vec<String>, String> {
        let words: Vec<String> = match expression {
            Value::List(items) => items.iter().take(WORDS + 1).map(Value::to_string).collect(),
            text => text.to_string().split_whitespace().take(WORDS + 1).map(Into::into).collect(),
        };
        self.words += words.len();
        self.bytes += words.iter().map(String::len).sum::<usize>();
        if self.words > WORDS || self.bytes > EXPANDED_BYTES {
            return Err(format!("a target has more than {WORDS} words or {EXPANDED_BYTES} bytes"));
        }
        Ok(words)
    }

    pub(crate) fn compound(&mut self, expression: &Value) -> Parsed {
        self.words(expression).and_then(|words| self.whole(words))
    }

    pub(crate) fn nodegroup(&mut self, name: &str) -> Parsed {
        let Some(definition) = self.nodegroups.get(name) else {
            // Labels have no letter of their own, since an older agent would take that for a glob
            // and quietly match nothing.
            if name.contains(':') {
                return Node::simple("label", name, "");
            }
            let hint = did_you_mean(name, self.nodegroups.keys().filter_map(Value::as_str));
            return Err(format!("there is no nodegroup {name:?}{hint}"));
        };
        if self.open_groups.iter().any(|open| open == name) {
            return Err(format!("nodegroup {name:?} contains itself"));
        }
        let words = self.words(definition)?;
        let is_plain = |word: &String| {
            !OPERATORS.contains(&word.as_str())
                && !word.contains('*')
                && split_prefix(word).is_none()
        };
        if words.iter().all(is_plain) {
            let text = words.join(",");
            let kind = if text.contains(['(', '[', '{', '\\']) { "pcre" } else { "list" };
            return Node::simple(kind, &text, self.delimiter);
        }
        self.open_groups.push(name.into());
        let node = self.whole(words).map_err(|reason| format!("in nodegroup {name:?}: {reason}"));
        self.open_groups.pop();
        node
    }

    fn whole(&mut self, words: Vec<String>) -> Parsed {
        let words = &mut words.into_iter().peekable();
        let node = self.any(words)?;
        match words.next() {
            None => Ok(node),
            extra => Err(unexpected("'and' or 'or'", extra)),
        }
    }

    fn any(&mut self, words: &mut Words) -> Parsed {
        let mut nodes = vec![self.all(words)?];
        while words.next_if_eq("or").is_some() {
            nodes.push(self.all(words)?);
        }
        Ok(if nodes.len() == 1 { nodes.remove(0) } else { Node::Any(nodes) })
    }

    fn all(&mut self, words: &mut Words) -> Parsed {
        let mut nodes = vec![self.operand(words)?];
        // `a not b` is short for `a and not b`.
        while words.next_if_eq("and").is_some() || words.peek().is_some_and(|word| word == "not") {
            nodes.push(self.operand(words)?);
        }
        Ok(if nodes.len() == 1 { nodes.remove(0) } else { Node::All(nodes) })
    }

    fn operand(&mut self, words: &mut Words) -> Parsed {
        if self.depth > DEPTH {
            return Err(format!("a target is nested more than {DEPTH} deep"));
        }
        self.depth += 1;
        let word = words.next();
        let node = match word.as_deref() {
            Some("not") => Node::Not(Box::new(self.operand(words)?)),
            Some("(") => {
                let inner = self.any(words)?;
                words.next_if_eq(")").ok_or_else(|| unexpected("')'", words.next()))?;
                inner
            }
            None | Some("and" | "or" | ")") => return Err(unexpected("a target", word)),
            Some(word) => self.term(word)?,
        };
        self.depth -= 1;
        Ok(node)
    }

    fn term(&mut self, word: &str) -> Parsed {
        match split_prefix(word) {
            Some(("nodegroup", _, name)) => self.nodegroup(name),
            Some((kind, "", pattern)) => Node::simple(kind, pattern, self.delimiter),
            Some((kind, delimiter, pattern)) => Node::simple(kind, pattern, delimiter),
            // No id has one, and as a glob it would quietly match nothing.
            None if word.starts_with('(') || word.ends_with(')') => {
                Err(format!("parentheses need spaces around them, in {word:?}"))
            }
            None => Node::simple("glob", word, self.delimiter),
        }
    }
}

fn unexpected(wanted: &str, found: Option<String>) -> String {
    match found {
        Some(word) => format!("a compound target has {word:?} where {wanted} should be"),
        None => format!("a compound target ends where {wanted} should be"),
    }
}
