//! States that edit part of a text file.

use std::path::Path;

use pinch_runtime::{Error, Report, Step, fail, states};
use pinch_value::{Map, Value, map};

use super::add::Sources;
use super::foreseen::{self, needing};
use super::install::{Content, Install, Target};
use super::managed::Utf8;
use super::{accumulated, source};
use crate::disk::path::UserPath;
use crate::disk::perms::{Account, Mode, Perms};
use crate::edit::Suffix;
use crate::edit::block::Block;
use crate::edit::comment::Comment;
use crate::edit::keyvalue::KeyValues;
use crate::edit::line::{Action, LineEdit, Location};
use crate::edit::pattern::Flags;
use crate::edit::replace::{BufferSize, Replace};
use crate::limits::KEY_LINES;
use crate::text::{Save, TextFile};

const UNCHANGED: &str = "No changes needed to be made";

states! {
    /// Replaces what a regular expression matches in a file, up to `count` times if that is not 0.
    ///
    /// `flags` is a list of names from Python's `re`, or their sum; the default is MULTILINE. If
    /// nothing matches, `repl` or `not_found_content` can be appended or prepended. The old file is
    /// kept under its name plus `backup`. As in Salt, `bufsize` never changes the result.
    #[refuses = source::unsupported]
    "file.replace" fn replace(
        step, name: UserPath, pattern: String, repl: String, count: u32 = 0,
        flags: Flags = Flags(8), bufsize: BufferSize = 1.into(),
        append_if_not_found: bool = false, prepend_if_not_found: bool = false,
        not_found_content: Option<String> = None, backup: Suffix = ".bak".into(),
        show_changes: bool = true, ignore_if_missing: bool = false, backslash_literal: bool = false,
        encoding: Option<Utf8> = None,
    ) {
        let (BufferSize, None | Some(Utf8)) = (bufsize, encoding);
        let name = name.absolute()?;
        let edit = Replace {
            pattern,
            flags,
            repl,
            count,
            backslash_literal,
            append_if_not_found,
            prepend_if_not_found,
            not_found_content,
        };
        let how = backup.saving(step.test);
        needing(step, name, &|| match ignore_if_missing && !name.exists() {
            true => Ok(Report::unchanged(UNCHANGED)),
            false => Ok(report(step, edit.apply(&TextFile::existing(name)?, &how)?, show_changes)),
        })
    }

    /// Makes sure of one line. `match`, `before` and `after` are regular expressions or plain text.
    ///
    /// `mode: ensure` and `insert` put `content` before or after the one line that matches, and
    /// `insert` also at a `location`, start or end; given both, `ensure` sets the line between
    /// them. `delete` and `replace` act on the lines that match `match`, or else `content`; if the
    /// content matches too, only the first is replaced.
    "file.line" fn line(
        step, name: UserPath, content: Option<String> = None, r#match: Option<String> = None,
        mode: Option<Action> = None, location: Option<Location> = None,
        before: Option<String> = None, after: Option<String> = None, show_changes: bool = true,
        backup: bool = false, quiet: bool = false, indent: bool = true, create: bool = false,
        user: Option<Account> = None, group: Option<Account> = None, file_mode: Option<Mode> = None,
    ) {
        let target = Target::new(name.absolute()?, true)?;
        let perms = Perms::new(user, group, step.test)?.with_mode(file_mode);
        let install = Install { perms, ..Install::default() };
        let (action, matching, settles) = (mode, r#match, true);
        let edit = LineEdit { action, content, matching, location, before, after, indent, settles };
        let is_new = !target.exists() && create && !foreseen::may_differ(step, &name);
        if is_new {
            // An edit that cannot be made leaves no empty file behind.
            edit.apply(&TextFile::open(&name)?, &Save::unless(true))?;
            if step.test {
                return install.run(step, &target, &Content::Any);
            }
        }
        needing(step, &name, &|| {
            if !target.exists() && !is_new {
                return if quiet { Ok(Report::unchanged(UNCHANGED)) } else { Err(missing(&name)) };
            }
            let prepared = install.run(step, &target, &Content::Any)?;
            let how = Suffix::timestamp(backup).saving(step.test);
            Ok(match edit.apply(&TextFile::existing(&name)?, &how)? {
                None if !prepared.changes.is_empty() => prepared,
                diff => report(step, diff, show_changes),
            })
        })
    }

    /// Makes sure of the lines between two markers: `content`, then the text of the file's
    /// accumulators and of any sources. A file without the markers gets them at its end, at its
    /// start, or beside the first line that matches, if one of those arguments is given.
    #[refuses = source::unsupported]
    "file.blockreplace" fn blockreplace(
        step, name: UserPath, marker_start: String = "#-- start managed zone --".into(),
        marker_end: String = "#-- end managed zone --".into(), source: Option<String> = None,
        source_hash: Option<String> = None, template: Option<String> = Some("jinja".into()),
        sources: Vec<String> = Vec::new(), source_hashes: Vec<String> = Vec::new(),
        defaults: Map = Map::new(), context: Map = Map::new(), content: String = String::new(),
        append_if_not_found: bool = false, prepend_if_not_found: bool = false,
        backup: Suffix = ".bak".into(), show_changes: bool = true,
        append_newline: Option<bool> = None, insert_before_match: Option<String> = None,
        insert_after_match: Option<String> = None,
    ) {
        let name = name.absolute()?;
        let mut content = content;
        for text in accumulated::for_block(step, name) {
            content.extend([if content.is_empty() { "" } else { "\n" }, &text]);
        }
        let sources =
            Sources { source, source_hash, sources, source_hashes, template, defaults, context };
        content.extend(sources.texts(step, name)?);
        let edit = Block {
            marker_start,
            marker_end,
            content,
            append_newline,
            append_if_not_found,
            prepend_if_not_found,
            insert_before_match,
            insert_after_match,
        };
        let how = backup.saving(step.test);
        needing(step, name, &|| {
            Ok(report(step, edit.apply(&TextFile::existing(name)?, &how)?, show_changes))
        })
    }

    /// Makes sure that keys have values, given as `key` and `value` or in `key_values`.
    ///
    /// The first `count` lines of a key are set and any others removed; -1 sets them all. A line
    /// that starts with characters from `uncomment` is uncommented if it is needed. `prune` removes
    /// every line that does not start with one of the keys. Blanks around the separator are kept.
    #[ignores = "search_only"]
    "file.keyvalue" fn keyvalue(
        step, name: UserPath, key: Option<String> = None, value: Value = Value::Null,
        key_values: Map = Map::new(), separator: String = "=".into(),
        append_if_not_found: bool = false, prepend_if_not_found: bool = false,
        show_changes: bool = true, ignore_if_missing: bool = false, count: i64 = 1,
        uncomment: Option<String> = None, key_ignore_case: bool = false,
        value_ignore_case: bool = false, create_if_missing: bool = false, prune: bool = false,
    ) {
        let pairs: Vec<_> = match key.filter(|_| !value.is_null()) {
            Some(key) if key_values.is_empty() => vec![(key, value.to_string())],
            None if !key_values.is_empty() => {
                key_values.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
            }
            _ => return Err(Error::invalid("give either key and value, or key_values")),
        };
        if let Some((key, _)) =
            pairs.iter().find(|(key, value)| [key, value.trim_end()].iter().any(|it| it.contains(['\n', '\r'])))
        {
            return Err(Error::invalid(format!("{key:?} and its value are not one line")));
        }
        if count > KEY_LINES {
            return Err(Error::invalid(format!("count cannot be more than {KEY_LINES}")));
        }
        let exists = name.exists();
        let edit = KeyValues {
            pairs,
            separator,
            uncomment,
            key_ignore_case,
            value_ignore_case,
            prepend_if_not_found,
            prune,
            count: count.try_into().ok(),
            append_if_not_found: append_if_not_found || !exists,
        };
        let mut report = needing(step, &name, &|| {
            let file = match (exists, create_if_missing, ignore_if_missing) {
                (false, true, _) => TextFile::open(&name)?,
                (false, false, true) => return Ok(Report::unchanged(UNCHANGED)),
                _ => TextFile::existing(&name)?,
            };
            Ok(report(step, edit.apply(&file, &Save::unless(step.test))?, true))
        })?;
        if !exists && create_if_missing {
            foreseen::note(step, &name);
        }
        if !show_changes {
            report.changes = Map::new();
        }
        Ok(report)
    }

    /// Makes sure that the lines that start with a match of `regex` are commented out with `char`.
    /// Fails if there is no such line, commented or not, unless `ignore_missing` is set.
    "file.comment" fn comment(
        step, name: UserPath, regex: String, char: String = "#".into(),
        backup: Suffix = ".bak".into(), ignore_missing: bool = false,
    ) {
        let (name, comment) = (name.absolute()?, Comment::new(&regex, char)?);
        let how = backup.saving(step.test);
        needing(step, name, &|| {
            let file = TextFile::existing(name)?;
            match comment.apply(&file, true, &how)? {
                Some(diff) => Ok(toggled(step, name, "Commented", diff)),
                None if file.any_line(&mut |line| comment.is_commented(line.trim_start()))? => {
                    Ok(Report::unchanged("Pattern already commented"))
                }
                None if ignore_missing => {
                    Ok(Report::unchanged("Pattern not found, which is ignored"))
                }
                None => fail!("{regex}: Pattern not found"),
            }
        })
    }

    /// Makes sure that the lines that start with a match of `regex` are not commented out with
    /// `char`. Fails if there is no such line, commented or not.
    "file.uncomment" fn uncomment(
        step, name: UserPath, regex: String, char: String = "#".into(),
        backup: Suffix = ".bak".into(),
    ) {
        let (name, comment) = (name.absolute()?, Comment::new(&regex, char)?);
        let how = backup.saving(step.test);
        let is_active = |line: &str| Ok(comment.is_active(line)? || comment.is_active(line.trim_start())?);
        needing(step, name, &|| {
            let file = TextFile::existing(name)?;
            match comment.apply(&file, false, &how)? {
                Some(diff) => Ok(toggled(step, name, "Uncommented", diff)),
                None if file.any_line(&mut |line| is_active(line))? => {
                    Ok(Report::unchanged("Pattern already uncommented"))
                }
                None => fail!("{regex}: Pattern not found"),
            }
        })
    }
}

fn missing(name: &Path) -> Error {
    Error::failed(format!("File not found: {}", name.display()))
}

fn report(step: &Step<'_>, diff: Option<String>, show_changes: bool) -> Report {
    let Some(diff) = diff else { return Report::unchanged(UNCHANGED) };
    let changes = map! { "diff" => if show_changes { Value::from(diff) } else { true.into() } };
    match step.test {
        true => Report::pending("Changes would be made", changes),
        false => Report::changed("Changes were made", changes),
    }
}

fn toggled(step: &Step<'_>, name: &Path, verb: &str, diff: String) -> Report {
    match step.test {
        true => Report::pending(
            format!("File {} is set to be updated", name.display()),
            map! { name => "updated" },
        ),
        false => Report::changed(format!("{verb} lines successfully"), map! { "diff" => diff }),
    }
}
