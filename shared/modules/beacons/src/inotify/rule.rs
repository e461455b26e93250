//! One entry of `files`: a path, and which changes under it count.

use std::path::{Path, PathBuf};

use pinch_pattern::Regex;
use pinch_runtime::{Error, Result};
use pinch_value::{Value, did_you_mean};
use rustix::fs::inotify::{ReadFlags, WatchFlags};

use crate::settings::{self, Settings};

/// The names in `mask`. An event's `change` is the same in capitals, after `IN_`.
const CHANGES: [(&str, ReadFlags); 14] = [
    ("access", ReadFlags::ACCESS),
    ("attrib", ReadFlags::ATTRIB),
    ("close_nowrite", ReadFlags::CLOSE_NOWRITE),
    ("close_write", ReadFlags::CLOSE_WRITE),
    ("create", ReadFlags::CREATE),
    ("delete", ReadFlags::DELETE),
    ("delete_self", ReadFlags::DELETE_SELF),
    ("modify", ReadFlags::MODIFY),
    ("move_self", ReadFlags::MOVE_SELF),
    ("moved_from", ReadFlags::MOVED_FROM),
    ("moved_to", ReadFlags::MOVED_TO),
    ("open", ReadFlags::OPEN),
    ("unmount", ReadFlags::UNMOUNT),
    ("ignored", ReadFlags::IGNORED),
];

/// The names in `mask` that are no change, but say how to watch.
const OPTIONS: [(&str, WatchFlags); 2] =
    [("excl_unlink", WatchFlags::EXCL_UNLINK), ("onlydir", WatchFlags::ONLYDIR)];

const USUAL_MASK: u32 = ReadFlags::CREATE.union(ReadFlags::DELETE).union(ReadFlags::MODIFY).bits();

enum Exclude {
    Prefix(String),
    Glob(String),
    Regex(Regex),
}

pub(super) struct Rule {
    pub(super) path: PathBuf,
    mask: u32,
    pub(super) recurse: bool,
    pub(super) auto_add: bool,
    excludes: Vec<Exclude>,
}

impl Rule {
    pub(super) fn new(path: &str, settings: &mut Settings) -> Result<Self> {
        if !path.starts_with('/') {
            return Err(Error::invalid("must be an absolute path"));
        }
        let excludes = |value: &Value| settings::items(value).iter().map(exclude).collect();
        Ok(Self {
            path: Path::new(path).components().collect(),
            mask: settings.take("mask", mask)?.unwrap_or(USUAL_MASK),
            recurse: settings.flag("recurse", false)?,
            auto_add: settings.flag("auto_add", false)?,
            excludes: settings.take("exclude", excludes)?.unwrap_or_default(),
        })
    }

    /// What the user asked for, and what it takes to keep the watches on the right paths.
    pub(super) fn watch_flags(&self) -> WatchFlags {
        let mut flags = WatchFlags::from_bits_retain(self.mask) | WatchFlags::MOVE_SELF;
        if self.recurse || self.auto_add {
            flags |= WatchFlags::CREATE | WatchFlags::MOVE;
        }
        // Two paths may lead to one file, and then share a watch.
        flags | WatchFlags::MASK_ADD
    }

    /// The name of a change, if it is to be reported. As in Salt, the end of a watch always is:
    /// that is all that shows of a file being replaced.
    pub(super) fn change(&self, flags: ReadFlags) -> Option<String> {
        let wanted =
            ReadFlags::from_bits_retain(self.mask) | ReadFlags::IGNORED | ReadFlags::UNMOUNT;
        let (name, _) = CHANGES.iter().find(|(_, flag)| (flags & wanted).contains(*flag))?;
        let folder = if flags.contains(ReadFlags::ISDIR) { "|IN_ISDIR" } else { "" };
        Some(format!("IN_{}{folder}", name.to_ascii_uppercase()))
    }

    pub(super) fn excludes(&self, path: &Path) -> bool {
        let path = path.to_string_lossy();
        self.excludes.iter().any(|exclude| match exclude {
            Exclude::Prefix(prefix) => path.starts_with(prefix),
            Exclude::Glob(glob) => pinch_pattern::glob(glob, &path),
            Exclude::Regex(regex) => regex.is_found(&*path).unwrap_or(false),
        })
    }
}

fn mask(value: &Value) -> Result<u32> {
    let changes = CHANGES.iter().map(|(name, flag)| (*name, flag.bits()));
    let known = changes.chain(OPTIONS.iter().map(|(name, flag)| (*name, flag.bits())));
    settings::items(value).iter().try_fold(0, |mask, item| {
        let name = settings::text(item)?;
        let Some((_, bits)) = known.clone().find(|(known, _)| *known == name) else {
            let near = did_you_mean(&name, known.clone().map(|(name, _)| name));
            return Err(Error::invalid(format_args!("{name:?} is not a known change{near}")));
        };
        Ok(mask | bits)
    })
}

/// `/a/prefix`, `/a/*.glob`, or `{pattern: {regex: true}}`.
fn exclude(value: &Value) -> Result<Exclude> {
    let (text, is_regex) = match value {
        Value::Map(map) if map.len() == 1 => {
            let read = |text: &str, settings: &mut Settings| {
                Ok((text.into(), settings.flag("regex", false)?))
            };
            settings::each(value, read)?.pop().unwrap_or_default()
        }
        _ => (settings::text(value)?, false),
    };
    Ok(if is_regex {
        Exclude::Regex(Regex::new(&text).map_err(Error::invalid)?)
    } else if text.contains('*') {
        Exclude::Glob(text)
    } else {
        Exclude::Prefix(text)
    })
}
