//! Functions that edit text files.

use std::path::Path;

use pinch_runtime::{Error, Result, functions};
use pinch_value::Value;

use crate::disk::path::UserPath;
use crate::edit::Suffix;
use crate::edit::block::Block;
use crate::edit::comment::Comment;
use crate::edit::line::{Action, LineEdit, Location};
use crate::edit::pattern::Flags;
use crate::edit::replace::{BufferSize, Replace, search};
use crate::text::TextFile;

functions! {
    /// Replaces what a regular expression matches in a file, as the state `file.replace` does.
    /// Returns the diff, or without `show_changes` whether there was one.
    #[lacks = "preserve_inode=True encoding"]
    Durable "file.replace" fn replace(
        _cx, path: UserPath, pattern: String, repl: String, count: u32 = 0, flags: Flags = Flags(8),
        bufsize: BufferSize = 1.into(), append_if_not_found: bool = false,
        prepend_if_not_found: bool = false, not_found_content: Option<String> = None,
        backup: Suffix = ".bak".into(), dry_run: bool = false, search_only: bool = false,
        show_changes: bool = true, ignore_if_missing: bool = false, backslash_literal: bool = false,
    ) -> Value {
        let BufferSize = bufsize;
        if ignore_if_missing && !path.exists() {
            return Ok(false.into());
        }
        let file = TextFile::existing(&path)?;
        if search_only && (append_if_not_found || prepend_if_not_found) {
            return Err(Error::invalid("search_only cannot append or prepend"));
        }
        if search_only {
            return search(&file, &pattern, flags).map(Value::from);
        }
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
        Ok(shown(edit.apply(&file, &backup.saving(dry_run))?, show_changes))
    }

    /// Inserts, replaces or deletes a line, as the state `file.line` does. Returns the diff, or
    /// False. With `quiet`, a missing file is no error.
    Durable "file.line" fn line(
        _cx, path: UserPath, content: Option<String> = None, r#match: Option<String> = None,
        mode: Option<Action> = None, location: Option<Location> = None,
        before: Option<String> = None, after: Option<String> = None, show_changes: bool = true,
        backup: bool = false, quiet: bool = false, indent: bool = true,
    ) -> Value {
        if quiet && !path.is_file() {
            return Ok(false.into());
        }
        let (action, matching, settles) = (mode, r#match, false);
        let edit = LineEdit { action, content, matching, location, before, after, indent, settles };
        let diff =
            edit.apply(&TextFile::existing(&path)?, &Suffix::timestamp(backup).saving(false))?;
        Ok(diff.map_or(false.into(), |diff| shown(Some(diff), show_changes)))
    }

    /// Sets the lines between two markers, as the state `file.blockreplace` does. Returns the diff,
    /// or without `show_changes` whether there was one.
    Durable "file.blockreplace" fn blockreplace(
        _cx, path: UserPath, marker_start: String = "#-- start managed zone --".into(),
        marker_end: String = "#-- end managed zone --".into(), content: String = String::new(),
        append_if_not_found: bool = false, prepend_if_not_found: bool = false,
        backup: Suffix = ".bak".into(), dry_run: bool = false, show_changes: bool = true,
        append_newline: Option<bool> = Some(false), insert_before_match: Option<String> = None,
        insert_after_match: Option<String> = None,
    ) -> Value {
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
        Ok(shown(edit.apply(&TextFile::existing(&path)?, &backup.saving(dry_run))?, show_changes))
    }

    /// Comments out the lines that start with a match of `regex`. Returns the diff, or False.
    Durable "file.comment" fn comment(
        _cx, path: UserPath, regex: String, char: String = "#".into(),
        backup: Suffix = ".bak".into(),
    ) -> Value {
        toggle(&path, Comment::new(&regex, char)?, true, backup)
    }

    /// Uncomments the lines whose text starts with a match of `regex`. Returns the diff, or False.
    Durable "file.uncomment" fn uncomment(
        _cx, path: UserPath, regex: String, char: String = "#".into(),
        backup: Suffix = ".bak".into(),
    ) -> Value {
        toggle(&path, Comment::new(&regex, char)?, false, backup)
    }

    /// `file.comment`, or with `cmnt=False`, `file.uncomment`.
    Durable "file.comment_line" fn comment_line(
        _cx, path: UserPath, regex: String, char: String = "#".into(), cmnt: bool = true,
        backup: Suffix = ".bak".into(),
    ) -> Value {
        toggle(&path, Comment::new(&regex, char)?, cmnt, backup)
    }
}

fn shown(diff: Option<String>, show_changes: bool) -> Value {
    if show_changes { diff.unwrap_or_default().into() } else { diff.is_some().into() }
}

fn toggle(path: &Path, comment: Comment, out: bool, backup: Suffix) -> Result<Value> {
    let diff = comment.apply(&TextFile::existing(path)?, out, &backup.saving(false))?;
    Ok(diff.map_or(false.into(), Value::from))
}
