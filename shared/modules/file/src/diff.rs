//! Unified diffs, bounded in time, memory and length.

use std::fmt::Write;
use std::ops::Range;

use crate::limits::{DIFF_BYTES, DIFF_EDITS, DIFF_INPUT_BYTES};

const CONTEXT: usize = 3;

/// What a state reports in place of a diff that it was told not to show.
pub const HIDDEN: &str = "<show_changes=False>";

/// What stands for the diff of a file past [`DIFF_INPUT_BYTES`].
pub const LARGE: &str = "Replace large file";

/// Old lines, and the new ones that take their place.
#[derive(Clone)]
struct Change {
    old: Range<usize>,
    new: Range<usize>,
}

/// The difference between two files, or one line about it if they are large or not text.
pub fn describe(old: &[u8], new: &[u8]) -> String {
    match (is_binary(old), is_binary(new)) {
        (true, true) => "Replace binary file".into(),
        (true, false) => "Replace binary file with text file".into(),
        (false, true) => "Replace text file with binary file".into(),
        _ if old.len().max(new.len()) > DIFF_INPUT_BYTES => LARGE.into(),
        _ => unified(&String::from_utf8_lossy(old), &String::from_utf8_lossy(new)),
    }
}

/// Judged by the start, as `grep` and `git` do.
pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8000)].contains(&0)
}

/// A unified diff without file names; empty if the texts are the same.
pub fn unified(old: &str, new: &str) -> String {
    let old: Vec<&str> = old.split_inclusive('\n').collect();
    let new: Vec<&str> = new.split_inclusive('\n').collect();
    let changes = changes(&old, &new);
    let mut text = String::from(if changes.is_empty() { "" } else { "--- \n+++ \n" });
    for hunk in changes.chunk_by(|one, next| next.old.start - one.old.end <= 2 * CONTEXT) {
        write_hunk(&mut text, hunk, &old, &new);
    }
    if text.len() > DIFF_BYTES {
        text.truncate(text.floor_char_boundary(DIFF_BYTES));
        text.push_str("\n[the rest of this diff is left out]\n");
    }
    text
}

fn write_hunk(text: &mut String, hunk: &[Change], old: &[&str], new: &[&str]) {
    let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { return };
    let (lead, trail) = (first.old.start.min(CONTEXT), (old.len() - last.old.end).min(CONTEXT));
    let span = |first: &Range<usize>, last: &Range<usize>| {
        let start = first.start - lead;
        match last.end + trail - start {
            0 => format!("{start},0"),
            1 => format!("{}", start + 1),
            count => format!("{},{count}", start + 1),
        }
    };
    let _ =
        writeln!(text, "@@ -{} +{} @@", span(&first.old, &last.old), span(&first.new, &last.new));
    let mut write_lines = |sign: char, lines: &[&str]| {
        for line in lines {
            text.push(sign);
            text.push_str(line);
            if !line.ends_with('\n') {
                text.push_str("\n\\ No newline at end of file\n");
            }
        }
    };
    let mut at = first.old.start - lead;
    for change in hunk {
        write_lines(' ', &old[at..change.old.start]);
        write_lines('-', &old[change.old.clone()]);
        write_lines('+', &new[change.new.clone()]);
        at = change.old.end;
    }
    write_lines(' ', &old[at..at + trail]);
}

fn changes(old: &[&str], new: &[&str]) -> Vec<Change> {
    let same = |(a, b): &(&&str, &&str)| a == b;
    let head = old.iter().zip(new).take_while(same).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(same).count();
    let (old, new) = (&old[head..old.len() - tail], &new[head..new.len() - tail]);
    let everything = || vec![Change { old: 0..old.len(), new: 0..new.len() }];
    let shift = |range: Range<usize>| range.start + head..range.end + head;
    let found = shortest_edit(old, new).unwrap_or_else(everything);
    found.into_iter().map(|it| Change { old: shift(it.old), new: shift(it.new) }).collect()
}

/// Myers's algorithm. `rounds[edits][removed]` is how far into `old` a path gets with that many
/// edits, of which `removed` are removals and the rest additions.
fn shortest_edit(old: &[&str], new: &[&str]) -> Option<Vec<Change>> {
    let mut rounds: Vec<Vec<usize>> = Vec::new();
    for edits in 0..=DIFF_EDITS {
        let mut round = Vec::with_capacity(edits + 1);
        for removed in 0..=edits {
            let mut x = match rounds.last() {
                None => 0,
                Some(last) if ends_in_addition(last, removed) => last[removed],
                Some(last) => last[removed - 1] + 1,
            };
            let mut y = x + edits - 2 * removed;
            while x < old.len() && y < new.len() && old[x] == new[y] {
                (x, y) = (x + 1, y + 1);
            }
            if x == old.len() && y == new.len() {
                return Some(retrace(&rounds, removed));
            }
            round.push(x);
        }
        rounds.push(round);
    }
    None
}

fn ends_in_addition(last_round: &[usize], removed: usize) -> bool {
    removed == 0 || (removed < last_round.len() && last_round[removed - 1] < last_round[removed])
}

fn retrace(rounds: &[Vec<usize>], mut removed: usize) -> Vec<Change> {
    let mut changes: Vec<Change> = Vec::new();
    for (edits, round) in rounds.iter().enumerate().rev() {
        let removal = usize::from(!ends_in_addition(round, removed));
        removed -= removal;
        let x = round[removed];
        let y = x + edits - 2 * removed;
        let edit = Change { old: x..x + removal, new: y..y + 1 - removal };
        match changes.last_mut() {
            Some(next) if next.old.start == edit.old.end => {
                (next.old.start, next.new.start) = (x, y);
            }
            _ => changes.push(edit),
        }
    }
    changes.reverse();
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(lines: impl Iterator<Item = usize>) -> String {
        lines.map(|number| format!("{number}\n")).collect()
    }

    #[test]
    fn hunks_are_laid_out_as_diff_does() {
        let old = numbered(1..13);
        let new = old.replace("\n2\n", "\ntwo\n").replace("12\n", "12");
        let wanted = "--- \n+++ \n@@ -1,5 +1,5 @@\n 1\n-2\n+two\n 3\n 4\n 5\n@@ -9,4 +9,4 @@\n \
                      9\n 10\n 11\n-12\n+12\n\\ No newline at end of file\n";
        assert_eq!(unified(&old, &new), wanted);
        assert_eq!(unified("", "a\n"), "--- \n+++ \n@@ -0,0 +1 @@\n+a\n");
        assert_eq!(unified(&old, &old), "");
    }

    #[test]
    fn changes_turn_the_old_lines_into_the_new() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let mut lines = || -> Vec<&str> {
                (0..random.usize(..14)).map(|_| ["a", "b", "c"][random.usize(..3)]).collect()
            };
            let (old, new) = (lines(), lines());
            let mut patched = old.clone();
            for change in changes(&old, &new).into_iter().rev() {
                patched.splice(change.old, new[change.new].iter().copied());
            }
            assert_eq!(patched, new, "from {old:?}");
        }
    }

    #[test]
    fn too_many_edits_become_one_replacement() {
        let count = |removed: usize| {
            let old = numbered(0..2 * removed);
            let new = numbered((0..2 * removed).step_by(2));
            changes(&old.lines().collect::<Vec<_>>(), &new.lines().collect::<Vec<_>>()).len()
        };
        assert_eq!(count(DIFF_EDITS), DIFF_EDITS);
        assert_eq!(count(DIFF_EDITS + 1), 1);
    }

    #[test]
    fn long_diffs_are_cut_and_large_files_only_named() {
        let text = describe(b"", "é".repeat(DIFF_INPUT_BYTES / 2).as_bytes());
        assert!(text.len() < DIFF_BYTES + 64 && text.ends_with("left out]\n"));
        assert_eq!(describe(b"", &vec![b'x'; DIFF_INPUT_BYTES + 1]), "Replace large file");
        assert_eq!(describe(b"\0", b"x"), "Replace binary file with text file");
    }
}
