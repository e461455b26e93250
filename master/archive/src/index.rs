//! A tree's index: which listing each environment has, and which commits those came from.

use std::collections::BTreeSet;

use pinch_git::PillarLayout;
use pinch_roots::Digest;
use pinch_value::{Map, Value, json, map};

const FORMAT: &str = "pinch tree 1";

/// The environment that stands in for every one that is not named.
pub(crate) const ANY: &str = "__env__";

/// An environment's listing, or why it could not be listed.
pub(crate) type Part = Result<Digest, String>;

pub(crate) type Parts = Vec<(String, Part)>;

/// What `file_roots` or `pillar_roots` gave.
pub(crate) struct Environments {
    pub listed: Parts,
    /// Those that are not listed, and for which `__env__` has folders of their own.
    pub unlisted: Parts,
}

pub(crate) struct GitRemote {
    pub label: String,
    pub layout: PillarLayout,
    /// The error is why it had nothing to give.
    pub trees: Result<Parts, String>,
}

/// One `git` entry of `ext_pillar`.
pub(crate) struct GitEntry {
    /// How many entries came before it.
    pub place: usize,
    pub remotes: Vec<GitRemote>,
}

pub(crate) struct Index {
    pub files: Environments,
    pub pillar: Environments,
    pub git_pillar: Vec<GitEntry>,
    /// By kind of remote, by remote and by environment.
    pub commits: Map,
}

pub(crate) fn named<'a>(parts: &'a Parts, wanted: &str) -> Option<&'a Part> {
    parts.iter().find(|(name, _)| name == wanted).map(|(_, part)| part)
}

fn write_parts(parts: &Parts) -> Value {
    let write = |part: &Part| match part {
        Ok(listing) => Value::from(listing.to_string()),
        Err(why) => map! { "error" => why }.into(),
    };
    Value::Map(parts.iter().map(|(name, part)| (name, write(part))).collect())
}

fn read_parts(parts: &Value) -> Option<Parts> {
    let read = |(name, part): (&Value, &Value)| match part.get("error") {
        Some(why) => Some((name.to_string(), Err(why.to_string()))),
        None => Some((name.to_string(), Ok(Digest::from_value(part)?))),
    };
    parts.as_map()?.iter().map(read).collect()
}

impl Environments {
    pub fn serving(&self, saltenv: &str) -> Option<&Part> {
        let own = named(&self.listed, saltenv).or_else(|| named(&self.unlisted, saltenv));
        own.or_else(|| named(&self.listed, ANY))
    }

    pub fn all(&self) -> impl Iterator<Item = &(String, Part)> {
        self.listed.iter().chain(&self.unlisted)
    }

    fn write(&self) -> Map {
        map! { "listed" => write_parts(&self.listed), "unlisted" => write_parts(&self.unlisted) }
    }

    fn read(value: &Value) -> Option<Self> {
        let parts = |key| read_parts(value.get(key)?);
        Some(Self { listed: parts("listed")?, unlisted: parts("unlisted")? })
    }
}

impl GitRemote {
    fn write(&self) -> Map {
        let PillarLayout { only, own, is_mounted } = self.layout.clone();
        let trees = self.trees.as_ref().map_or_else(Value::from, write_parts);
        map! { "label" => &self.label, "only" => only, "own" => own, "mounted" => is_mounted, "trees" => trees }
    }

    fn read(value: &Value) -> Option<Self> {
        let text = |key| value.get(key).and_then(Value::as_str).map(String::from);
        let is_mounted = value.get("mounted")?.as_bool()?;
        let trees = match text("trees") {
            Some(why) => Err(why),
            None => Ok(read_parts(value.get("trees")?)?),
        };
        let layout = PillarLayout { only: text("only"), own: text("own"), is_mounted };
        Some(Self { label: text("label")?, layout, trees })
    }
}

impl Index {
    /// Each pillar environment, under the name that an operator is shown.
    pub fn pillar_parts(&self) -> Parts {
        let mut parts: Parts = self.pillar.all().cloned().collect();
        for GitRemote { label, trees, .. } in self.git_pillar.iter().flat_map(|it| &it.remotes) {
            match trees {
                Ok(trees) => parts.extend(
                    trees.iter().map(|(name, part)| (format!("{name} ({label})"), part.clone())),
                ),
                Err(why) => parts.push((label.clone(), Err(why.clone()))),
            }
        }
        parts
    }

    pub fn listings(&self) -> BTreeSet<Digest> {
        let parts = self.files.all().cloned().chain(self.pillar_parts());
        parts.filter_map(|(_, part)| part.ok()).collect()
    }

    pub fn write(&self) -> String {
        let entry = |GitEntry { place, remotes }: &GitEntry| {
            map! { "place" => *place, "remotes" => remotes.iter().map(GitRemote::write).collect::<Value>() }
        };
        let index = map! {
            "format" => FORMAT,
            "files" => self.files.write(),
            "pillar" => self.pillar.write(),
            "git_pillar" => self.git_pillar.iter().map(entry).collect::<Value>(),
            "commits" => self.commits.clone(),
        };
        json::to_string(&index.into(), &json::Style::default())
    }

    /// `None` if it has another format.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let index = json::parse(str::from_utf8(bytes).ok()?).ok()?.into_map()?;
        let entry = |entry: &Value| {
            let remotes = entry.get("remotes")?.as_list()?.iter().map(GitRemote::read);
            let place = entry.get("place")?.as_int()?.try_into().ok()?;
            Some(GitEntry { place, remotes: remotes.collect::<Option<_>>()? })
        };
        index.str("format").filter(|format| *format == FORMAT)?;
        Some(Self {
            files: Environments::read(index.get("files")?)?,
            pillar: Environments::read(index.get("pillar")?)?,
            git_pillar: index
                .get("git_pillar")?
                .as_list()?
                .iter()
                .map(entry)
                .collect::<Option<_>>()?,
            commits: index.get("commits")?.as_map()?.clone(),
        })
    }
}
