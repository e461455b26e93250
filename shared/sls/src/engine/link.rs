//! Resolves the requisites of chunks to other chunks.

use pinch_value::{Sort, Value};

use crate::compile::{Chunk, Faults, Index, Kind, Target};
use crate::limits::LINKS;

/// One requisite of a chunk on one other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Link {
    pub kind: Kind,
    target: u32,
}

impl Link {
    pub fn new(kind: Kind, target: usize) -> Self {
        Self { kind, target: target as u32 }
    }

    pub fn target(self) -> usize {
        self.target as usize
    }
}

/// By chunk.
pub(super) struct Links {
    /// Sorted by kind.
    pub requisites: Vec<Vec<Link>>,
    /// The listeners and what they listen to, under the chunk that declares it.
    pub listening: Vec<Vec<(usize, usize)>>,
}

struct Linker<'a> {
    index: Index<'a>,
    count: usize,
    faults: &'a mut Faults,
}

pub(super) fn resolve(chunks: &[Chunk], files: &[String], faults: &mut Faults) -> Links {
    let empty = vec![Vec::new(); chunks.len()];
    let mut links = Links { requisites: empty, listening: vec![Vec::new(); chunks.len()] };
    let mut declared = chunks
        .iter()
        .enumerate()
        .flat_map(|(at, chunk)| {
            chunk.low.keys().filter_map(Value::as_str).map(move |key| (at, key))
        })
        .filter_map(|(at, key)| match key {
            "listen_in" => Some((at, key, Kind::Listen)),
            _ => Some((at, key, Kind::named(key)?)),
        })
        .peekable();
    if declared.peek().is_none() {
        return links;
    }
    let mut linker = Linker { index: index(chunks, files), count: 0, faults };
    for (at, argument, kind) in declared {
        for target in linker.targets(&chunks[at], at, argument) {
            match (kind, argument) {
                (_, "listen") => links.listening[at].push((at, target)),
                (Kind::Listen, _) => links.listening[at].push((target, at)),
                _ => links.requisites[at].push(Link::new(kind, target)),
            }
            if kind == Kind::Prereq {
                links.requisites[target].push(Link::new(Kind::Prerequired, at));
            }
        }
    }
    for requisites in &mut links.requisites {
        requisites.order();
        requisites.dedup();
    }
    links
}

fn index<'a>(chunks: &'a [Chunk], files: &'a [String]) -> Index<'a> {
    let mut index = Index::default();
    for chunk in chunks {
        // To require an SLS is also to require what it brought in.
        let includers = chunk.items("__sls_included_from__").iter().filter_map(Value::as_str);
        let mut names = [&*chunk.id, &*chunk.name].into_iter();
        index.add(&chunk.module, &mut names, &mut includers.chain(chunk.sls()));
    }
    files.iter().for_each(|sls| index.add_file(sls));
    index
}

impl<'a> Linker<'a> {
    fn targets(&mut self, chunk: &'a Chunk, at: usize, argument: &str) -> Vec<usize> {
        let mut all = Vec::new();
        for item in chunk.items(argument) {
            if self.count > LINKS || self.faults.is_full() {
                break;
            }
            match self.find(item, at, argument) {
                Ok(found) => all.extend(found),
                // Each of `names` has the same requisites, and so the same faults.
                Err(_) if chunk.position > 1 && !self.faults.is_empty() => {}
                Err(problem) => {
                    let place = chunk.place_of_item(Some(argument), Some(item));
                    self.faults.at(&place, format_args!("state {:?} {problem}", chunk.id));
                }
            }
        }
        all
    }

    fn find(&mut self, item: &'a Value, at: usize, argument: &str) -> Result<Vec<usize>, String> {
        let parsed = Target::parse(item).map_err(|why| format!("has a bad {argument}: {why}"))?;
        let Some(target) = parsed else { return Ok(Vec::new()) };
        let Some(mut found) = self.index.find(target) else {
            if argument == "listen" && target.key.is_none() {
                // Salt lets this one form pass, so working trees have it.
                return Ok(Vec::new());
            }
            let hint = self.index.hint(target);
            return Err(format!("has {argument} {target}, which does not exist{hint}"));
        };
        if target.is_glob() {
            found.retain(|&other| other != at);
        }
        self.count += found.len();
        if self.count > LINKS {
            return Err(format!("brings the requisites to more than {LINKS}"));
        }
        Ok(found)
    }
}
