//! `file.tidied`.

use std::fs::Metadata;
use std::path::Path;

use pinch_os::file_time;
use pinch_runtime::{Error, OneOrMany, Report, Result, fail, states};
use pinch_value::{Value, map};

use super::foreseen;
use crate::disk::path::{UserPath, follow};
use crate::disk::tree;
use crate::edit::pattern::{Flags, Pattern};
use crate::limits::LISTED_PATHS;

const DAY_SECONDS: i64 = 86_400;

states! {
    /// Removes the files beneath a folder that are at least `age` days old or `size` large, and
    /// whose names start with a match for one of the regular expressions in `matches` and none in
    /// `exclude`. With `rmdirs`, such folders go too, with all that they hold.
    ///
    /// `time_comparison` is atime, mtime or ctime. `age_size_logical_operator: AND` asks for both
    /// age and size, and `age_size_only` for the one that it names.
    #[lacks = "followlinks"]
    #[ignores = "*"]
    "file.tidied" fn tidied(
        step, name: UserPath, age: u32 = 0, matches: OneOrMany<String> = OneOrMany::default(),
        rmdirs: bool = false, size: String = "0".into(),
        exclude: OneOrMany<String> = OneOrMany::default(), full_path_match: bool = false,
        time_comparison: String = "atime".into(), age_size_logical_operator: String = "OR".into(),
        age_size_only: Option<String> = None, rmlinks: bool = true,
    ) {
        let (name, shown) = (name.absolute()?, name.display());
        if !name.is_dir() && foreseen::may_differ(step, name) {
            return Ok(foreseen::waiting(name));
        } else if !name.is_dir() {
            fail!("{shown} does not exist or is not a directory.");
        }
        tree::refuse_root(name)?;
        follow(name)?;
        let size = pinch_config::parse_size(&size).map_err(Error::invalid)?;
        let only = age_size_only.map(|it| choice("age_size_only", &it, &["age", "size"]));
        let only = only.transpose()?;
        let operator = choice("age_size_logical_operator", &age_size_logical_operator, &["or", "and"])?;
        let rule = Rule {
            days: Some(age).filter(|age| *age > 0 && only != Some("size")),
            bytes: Some(size).filter(|size| *size > 0 && only != Some("age")),
            needs_both: operator == "and",
            time: choice("time_comparison", &time_comparison, &["atime", "mtime", "ctime"])?,
            now: pinch_os::clock::now().as_second(),
        };
        let (matches, exclude) = (patterns(&matches.0)?, patterns(&exclude.0)?);
        let (mut count, mut listed) = (0_u64, Vec::new());
        tree::walk(name, &mut |path: &Path, metadata: &Metadata, _| {
            let text = if full_path_match { Some(path.as_os_str()) } else { path.file_name() };
            let text = text.unwrap_or_default().to_string_lossy();
            let goes = (rmdirs || !metadata.is_dir())
                && (rmlinks || !metadata.is_symlink())
                && rule.is_met_by(metadata)
                && (matches.is_empty() || any_starts(&matches, &text)?)
                && !any_starts(&exclude, &text)?;
            if goes {
                if !step.test {
                    tree::remove(path)?;
                }
                count += 1;
                listed.extend((listed.len() < LISTED_PATHS).then(|| Value::from(path)));
            }
            Ok(!goes)
        })?;
        let changes = map! { "removed" => listed };
        Ok(match (count, step.test) {
            (0, _) => Report::unchanged(format!("Nothing to remove from directory {shown}")),
            (_, true) => Report::pending(format!("{shown} is set for tidy"), changes),
            _ => Report::changed(format!("Removed {count} files or directories from {shown}"), changes),
        })
    }
}

/// How old or large an entry must be. A bound that was not given has no say.
struct Rule {
    days: Option<u32>,
    bytes: Option<u64>,
    needs_both: bool,
    time: &'static str,
    now: i64,
}

impl Rule {
    fn is_met_by(&self, metadata: &Metadata) -> bool {
        let then = match self.time {
            "mtime" => file_time::modified(metadata).tv_sec,
            "ctime" => file_time::changed(metadata).tv_sec,
            _ => file_time::accessed(metadata).tv_sec,
        };
        let old = self.days.map(|days| self.now.saturating_sub(then) / DAY_SECONDS >= days.into());
        let large = self.bytes.map(|bytes| !metadata.is_dir() && metadata.len() >= bytes);
        match (old, large) {
            (Some(old), Some(large)) if self.needs_both => old && large,
            (Some(old), Some(large)) => old || large,
            _ => old.or(large).unwrap_or(true),
        }
    }
}

fn choice(argument: &str, given: &str, known: &[&'static str]) -> Result<&'static str> {
    known.iter().copied().find(|it| it.eq_ignore_ascii_case(given)).ok_or_else(|| {
        Error::invalid(format!("{argument} must be one of {}, not '{given}'", known.join(", ")))
    })
}

fn patterns(texts: &[String]) -> Result<Vec<Pattern>> {
    texts.iter().map(|text| Pattern::new(text, Flags(0))).collect()
}

fn any_starts(patterns: &[Pattern], text: &str) -> Result<bool> {
    patterns.iter().try_fold(false, |found, pattern| Ok(found || pattern.starts(text)?))
}
