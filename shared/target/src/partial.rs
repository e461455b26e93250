//! Deciding a target from part of what is known of an agent, so that the rest need not be fetched.

use pinch_value::Map;

use crate::{Known, Node, Target};

/// What is known so far.
#[derive(Clone, Copy, Default)]
pub struct Partial<'a> {
    pub id: Option<&'a str>,
    pub grains: Option<&'a Map>,
    pub labels: Option<&'a Map>,
    pub pillar: Option<&'a Map>,
}

impl Target {
    /// `None` if it depends on what is not known.
    pub fn decide(&self, known: &Partial<'_>) -> Result<Option<bool>, String> {
        self.0.decide(known)
    }

    /// The grains that can decide a match, in order. `None` if any can.
    pub fn grain_names(&self) -> Option<Vec<String>> {
        self.names(&|node| match node {
            Node::Grain(test) => test.first_key(),
            Node::Network(network) => Some(network.grain()),
            _ => None,
        })
    }

    /// The same for the outermost keys of the pillar.
    pub fn pillar_names(&self) -> Option<Vec<String>> {
        self.names(&|node| if let Node::Pillar(test) = node { test.first_key() } else { None })
    }

    fn names(&self, name_of: &dyn Fn(&Node) -> Option<&str>) -> Option<Vec<String>> {
        let names = std::cell::RefCell::new(std::collections::BTreeSet::new());
        let is_any = self.0.has(&|node| {
            names.borrow_mut().extend(name_of(node).map(str::to_owned));
            name_of(node) == Some("*")
        });
        (!is_any).then(|| names.into_inner().into_iter().collect())
    }
}

impl Node {
    fn decide(&self, known: &Partial<'_>) -> Result<Option<bool>, String> {
        let (nodes, decisive) = match self {
            Self::Not(node) => return Ok(node.decide(known)?.map(|matches| !matches)),
            Self::All(nodes) => (nodes, false),
            Self::Any(nodes) => (nodes, true),
            Self::Label(name, pattern) => {
                return Ok(known.labels.map(|labels| crate::has_label(labels, name, pattern)));
            }
            leaf => {
                static NONE: std::sync::LazyLock<Map> = std::sync::LazyLock::new(Map::new);
                let blank = Known { id: "", grains: &NONE, pillar: &NONE };
                let subject = match leaf {
                    Self::Pillar(_) => known.pillar.map(|pillar| Known { pillar, ..blank }),
                    Self::Grain(_) | Self::Network(_) => {
                        known.grains.map(|grains| Known { grains, ..blank })
                    }
                    _ => known.id.map(|id| Known { id, ..blank }),
                };
                return subject.map(|subject| leaf.matches(&subject)).transpose();
            }
        };
        let mut verdict = Some(!decisive);
        for node in nodes {
            match node.decide(known)? {
                Some(found) if found == decisive => return Ok(Some(decisive)),
                Some(_) => {}
                None => verdict = None,
            }
        }
        Ok(verdict)
    }
}
