//! All of apt's source files, edited in memory. Text that is not touched stays as it is.

use std::fs;
use std::path::Path;

use pinch_files::text::encode;
use pinch_runtime::{Cx, Doing, Result, fail};

use super::entry::Entry;
use crate::source::Scratch;
use crate::tool::Tool;
use crate::{machine, stanza};

const MAIN_FILE: &str = "/etc/apt/sources.list";
const FOLDER: &str = "/etc/apt/sources.list.d";

/// A line or a paragraph, and the entry in it.
#[derive(Clone, PartialEq)]
struct Block {
    text: String,
    entry: Option<Entry>,
}

struct SourceFile {
    name: String,
    blocks: Vec<Block>,
    as_read: Vec<Block>,
}

fn is_deb822(file: &str) -> bool {
    file.ends_with(".sources")
}

fn block(file: &str, entry: Entry) -> Block {
    let text = if is_deb822(file) { entry.to_paragraph() } else { entry.to_line() };
    Block { text, entry: Some(entry) }
}

impl SourceFile {
    fn read(cx: &Cx, name: String) -> Result<Self> {
        let text = machine::read(&machine::path(cx, &name))?;
        let ended = |text: &str| machine::join_lines(&machine::lines(text));
        let blocks: Vec<_> = match is_deb822(&name) {
            true => stanza::paragraphs(&text)
                .map(|it| Block { text: ended(it), entry: Entry::from_paragraph(it) })
                .collect(),
            false => text
                .lines()
                .map(|it| Block { text: format!("{it}\n"), entry: Entry::from_line(it) })
                .collect(),
        };
        Ok(Self { name, as_read: blocks.clone(), blocks })
    }

    fn is_changed(&self) -> bool {
        self.blocks != self.as_read
    }

    fn text(&self) -> String {
        let texts: Vec<_> = self.blocks.iter().map(|it| it.text.as_str()).collect();
        texts.join(if is_deb822(&self.name) { "\n" } else { "" })
    }

    /// Puts what `edit` gives in the place of each entry for which it gives anything.
    fn rewrite(&mut self, edit: &mut dyn FnMut(&Entry) -> Option<Vec<Entry>>) {
        for old in std::mem::take(&mut self.blocks) {
            match old.entry.as_ref().and_then(&mut *edit) {
                Some(entries) => {
                    self.blocks.extend(entries.into_iter().map(|it| block(&self.name, it)))
                }
                None => self.blocks.push(old),
            }
        }
    }
}

/// Where and how an entry is kept.
#[derive(Default)]
pub struct Placement {
    /// Without one it stays where it is, and keeps the options that it is not given.
    pub file: Option<String>,
    /// Nothing else stays in that file.
    pub clean_file: bool,
    /// Entries for the same suite become one, with all of their components.
    pub consolidate: bool,
}

pub struct Sources(Vec<SourceFile>);

impl Sources {
    pub fn read(cx: &Cx, also: Option<&String>) -> Result<Self> {
        let mut names = machine::names_in(&machine::path(cx, FOLDER));
        names.retain(|name| name.ends_with(".list") || is_deb822(name));
        let mut names: Vec<_> = names.iter().map(|name| format!("{FOLDER}/{name}")).collect();
        names.push(MAIN_FILE.into());
        names.extend(also.cloned());
        machine::sorted(names)
            .into_iter()
            .map(|name| SourceFile::read(cx, name))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Each single entry with its file, the enabled ones first.
    pub fn singles(&self) -> Vec<(&str, Entry)> {
        let mut singles = Vec::new();
        for enabled in [true, false] {
            for file in &self.0 {
                let entries =
                    file.blocks.iter().flat_map(|it| &it.entry).filter(|it| it.enabled == enabled);
                singles.extend(entries.flat_map(Entry::singles).map(|it| (file.name.as_str(), it)));
            }
        }
        singles
    }

    /// The entry that is taken to be `wanted`, in `file` if that has one.
    pub fn find(&self, wanted: &Entry, file: Option<&str>) -> Option<(&str, Entry)> {
        let mut found = self.singles();
        found.retain(|(_, entry)| entry.overlaps(wanted));
        let best = found.iter().position(|(name, _)| Some(*name) == file).unwrap_or(0);
        found.into_iter().nth(best)
    }

    /// Returns the entry as it now is, with its file.
    pub fn put(&mut self, mut wanted: Entry, place: &Placement) -> (String, Entry) {
        let found = self.find(&wanted, place.file.as_deref());
        let target = place
            .file
            .clone()
            .unwrap_or_else(|| found.as_ref().map_or(MAIN_FILE, |it| it.0).into());
        if let Some((_, old)) = found.filter(|_| place.file.is_none()) {
            let given = std::mem::replace(&mut wanted.options, old.options);
            wanted.options.extend(given);
        }
        for (_, other) in self.singles().iter().filter(|_| place.consolidate) {
            let is_same_suite = other.enabled && other.covers(&wanted);
            for component in other.components.iter().filter(|_| is_same_suite) {
                if !wanted.components.contains(component) {
                    wanted.components.push(component.clone());
                }
            }
        }
        for file in &mut self.0 {
            match file.name == target {
                true if place.clean_file => file.blocks = vec![block(&target, wanted.clone())],
                true => put_in(file, &wanted),
                // apt refuses a source that is listed twice with different options.
                false => file.rewrite(&mut |entry| {
                    let rival =
                        entry.enabled && entry.options.get("arch") == wanted.options.get("arch");
                    (rival && entry.overlaps(&wanted)).then(|| subtract(entry, &wanted))
                }),
            }
        }
        (target, wanted)
    }

    pub fn remove(&mut self, unwanted: &Entry) {
        for file in &mut self.0 {
            file.rewrite(&mut |entry| entry.overlaps(unwanted).then(|| subtract(entry, unwanted)));
        }
    }

    pub fn is_changed(&self) -> bool {
        self.0.iter().any(SourceFile::is_changed)
    }

    /// Whether another entry for the same suite has other options, which apt may refuse.
    pub fn has_rival(&self, entry: &Entry) -> bool {
        let is_rival = |other: &Entry| {
            let kin = Entry {
                axes: [other.axes[0].clone(), entry.axes[1].clone(), entry.axes[2].clone()],
                ..Entry::default()
            };
            other.enabled && other.covers(&kin) && other.options != entry.options
        };
        self.singles().iter().any(|(_, other)| is_rival(other))
    }

    /// Has apt read a copy of the files as they would be. One entry that it refuses stops it from
    /// reading any other.
    pub fn prove(&self, cx: &Cx) -> Result<()> {
        let copy = Scratch::new()?;
        let root = copy.path().display().to_string();
        fs::create_dir_all(format!("{root}{FOLDER}")).doing("create", &root)?;
        for file in self.0.iter().filter(|it| {
            it.name == MAIN_FILE || Path::new(&it.name).parent() == Some(Path::new(FOLDER))
        }) {
            fs::write(format!("{root}{}", file.name), encode(&file.text()))
                .doing("copy", &file.name)?;
        }
        let mut apt = Tool::new(cx, "apt-get");
        apt.arg(&format!("-oDir::Etc::SourceList={root}{MAIN_FILE}"));
        apt.arg(&format!("-oDir::Etc::SourceParts={root}{FOLDER}"));
        let said = apt.args(&["indextargets", "--no-release-info"]).output()?;
        if said.code != 0 {
            let complaint = super::shown(&said.stderr.trim().replace(&root, ""));
            fail!(
                "apt could not read its sources with this entry, so nothing was written: {complaint}"
            );
        }
        Ok(())
    }

    /// Puts the files back as they were before they were saved.
    pub fn restore(mut self, cx: &Cx) -> Result<()> {
        self.0.iter_mut().for_each(|file| std::mem::swap(&mut file.blocks, &mut file.as_read));
        self.save(cx)
    }

    /// Writes the files that changed, and removes one that has become empty.
    pub fn save(&self, cx: &Cx) -> Result<()> {
        for file in self.0.iter().filter(|file| file.is_changed()) {
            let (text, path) = (file.text(), machine::path(cx, &file.name));
            match text.trim().is_empty() && file.name != MAIN_FILE {
                true => pinch_os::changes::remove_file(&path).doing("remove", &file.name)?,
                false => machine::write(&path, &text)?,
            }
        }
        Ok(())
    }
}

/// Leaves `wanted` in a file once, where it or its like was.
fn put_in(file: &mut SourceFile, wanted: &Entry) {
    let is_it = |entry: &Entry| {
        entry.overlaps(wanted)
            && entry.agrees_with(wanted)
            && (wanted.comment.is_empty() || wanted.comment == entry.comment)
    };
    let mut placed = file.blocks.iter().flat_map(|it| &it.entry).any(is_it);
    file.rewrite(&mut |entry| {
        if !entry.overlaps(wanted) || is_it(entry) {
            return None;
        }
        if placed {
            let rival = entry.enabled && entry.options.get("arch") == wanted.options.get("arch");
            return rival.then(|| subtract(entry, wanted));
        }
        placed = true;
        Some([entry.without(wanted), vec![wanted.clone()]].concat())
    });
    if !placed {
        file.blocks.push(block(&file.name, wanted.clone()));
    }
}

/// What is left of an entry without a single one; components that it does not name stay.
fn subtract(entry: &Entry, one: &Entry) -> Vec<Entry> {
    let mut rest = Entry { axes: one.axes.clone(), ..entry.clone() };
    rest.components.retain(|it| !one.components.is_empty() && !one.components.contains(it));
    let mut left = entry.without(one);
    left.extend((!rest.components.is_empty()).then_some(rest));
    left
}
