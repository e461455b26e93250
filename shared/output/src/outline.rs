//! What a state run comes to, read from its tokens without holding them.

use std::collections::BTreeMap;
use std::io;
use std::mem::swap;

use pinch_value::{Sink, Token};

use crate::limits::{OUTLINED_FILES, OUTLINED_TEXT_BYTES};

/// The counts of a state run. Any other return has no steps.
#[derive(Debug, Default)]
pub struct Outline {
    pub steps: u32,
    /// Steps that changed something or, in a test run, would.
    pub changed: u32,
    /// Steps with no result, which only a test run has.
    pub pending: u32,
    pub failed: u32,
    /// By the name of the SLS file. Steps that are from none go by the empty name.
    pub files: BTreeMap<String, Findings>,
    /// The start of what is said in the place of steps, such as why the run did not compile.
    pub message: String,
    /// How many containers are open, and whether the outermost two are maps that await a key.
    depth: usize,
    is_map: [bool; 2],
    awaits_key: [bool; 2],
    text: Vec<u8>,
    field: Vec<u8>,
    step: Step,
}

/// The first step of a file that failed, with its comment, and the first that changed or would.
#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    pub failed: Option<String>,
    pub changed: Option<String>,
}

#[derive(Debug, Default)]
struct Step {
    key: Vec<u8>,
    sls: Vec<u8>,
    comment: Vec<u8>,
    result: Option<Option<bool>>,
    has_changes: bool,
}

impl Outline {
    /// A scalar has ended at the present depth, or a container that began there. This runs for every
    /// field of every step in the fleet, so it trades buffers and makes none.
    fn item(&mut self, token: Token<'_>) {
        match self.depth.checked_sub(1).filter(|level| self.is_map[*level]) {
            None if self.depth < 2 => self.say(),
            None => {}
            Some(level) => {
                let is_key = self.awaits_key[level];
                self.awaits_key[level] = !is_key;
                let Self { text, field, step, .. } = self;
                match (level, is_key, &field[..]) {
                    (0, true, _) => step.begin(text),
                    (0, false, _) if step.key == b"name" => self.say(),
                    (0, false, _) => self.end_step(),
                    (_, true, _) => swap(field, text),
                    (_, _, b"__sls__") => swap(&mut step.sls, text),
                    (_, _, b"comment") => swap(&mut step.comment, text),
                    (_, _, b"result") => {
                        let result = (token != Token::Null).then_some(token != Token::Bool(false));
                        step.result = Some(result);
                    }
                    _ => {}
                }
            }
        }
        self.text.clear();
    }

    fn say(&mut self) {
        if !self.text.is_empty() && self.message.len() < OUTLINED_TEXT_BYTES {
            self.message += if self.message.is_empty() { "" } else { " " };
            self.message += &String::from_utf8_lossy(&self.text);
        }
    }

    fn end_step(&mut self) {
        let Step { key, sls, comment, result, has_changes } = &self.step;
        let [key, sls] = [key, sls].map(|bytes| String::from_utf8_lossy(bytes));
        let (Some(id), Some(result)) = (key.split("_|-").nth(1), *result) else { return };
        let changes = *has_changes || result.is_none();
        self.steps += 1;
        self.changed += u32::from(changes);
        self.pending += u32::from(result.is_none());
        self.failed += u32::from(result == Some(false));
        let has_room = self.files.len() < OUTLINED_FILES;
        let findings = match self.files.get_mut(&*sls) {
            Some(findings) => findings,
            None => {
                self.files.entry(if has_room { sls.into() } else { String::new() }).or_default()
            }
        };
        if result == Some(false) {
            let why = || format!("{id}: {}", String::from_utf8_lossy(comment));
            findings.failed.get_or_insert_with(why);
        } else if changes {
            findings.changed.get_or_insert_with(|| id.into());
        }
    }
}

impl Step {
    fn begin(&mut self, key: &mut Vec<u8>) {
        swap(&mut self.key, key);
        self.sls.clear();
        self.comment.clear();
        (self.result, self.has_changes) = (None, false);
    }
}

impl Sink for Outline {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        let is_in_step = self.depth > 2 && self.is_map == [true; 2];
        self.step.has_changes |= is_in_step && self.field == b"changes" && token != Token::End;
        if let (Token::Piece(bytes) | Token::Text(bytes), ..=2) = (token, self.depth) {
            let room = OUTLINED_TEXT_BYTES - self.text.len();
            self.text.extend_from_slice(&bytes[..bytes.len().min(room)]);
        }
        match token {
            Token::Piece(_) => return Ok(()),
            Token::List | Token::Map => {
                if let Some(is_map) = self.is_map.get_mut(self.depth) {
                    (*is_map, self.awaits_key[self.depth]) = (token == Token::Map, true);
                }
                self.depth += 1;
                return Ok(());
            }
            Token::End => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        if self.depth <= 2 {
            self.item(token);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::limits::PIECE_BYTES;
    use pinch_value::{Map, Value, map};

    use super::*;

    fn outline(value: impl Into<Value>) -> Outline {
        let mut outline = Outline::default();
        value.into().emit(&mut outline).unwrap();
        outline
    }

    #[test]
    fn the_counts_are_those_of_the_steps_whatever_else_they_hold() {
        let mut random = fastrand::Rng::with_seed(1);
        let decoy = || map! { "result" => false, "changes" => map! { "a" => vec![1] } };
        for _ in 0..200 {
            let (mut run, mut wanted) = (Map::new(), (0, 0, 0));
            for number in 0..random.u8(..6) {
                let result = [Some(true), Some(false), None][random.usize(..3)];
                let changes = if random.bool() { decoy() } else { Map::new() };
                wanted.0 += u32::from(!changes.is_empty() || result.is_none());
                wanted.1 += u32::from(result.is_none());
                wanted.2 += u32::from(result == Some(false));
                let mut fields: Vec<(&str, Value)> = vec![
                    ("result", result.into()),
                    ("changes", changes.into()),
                    ("other", decoy().into()),
                    ("name", "changes".into()),
                    ("comment", "é".repeat(random.usize(..2) * PIECE_BYTES).into()),
                ];
                random.shuffle(&mut fields);
                run.insert(format!("a_|-{number}_|-c_|-d"), Map::from_iter(fields));
            }
            let (steps, got) = (run.len() as u32, outline(run));
            assert_eq!((got.steps, (got.changed, got.pending, got.failed)), (steps, wanted));
        }
    }

    #[test]
    fn other_returns_have_no_steps_and_keep_what_they_say() {
        assert_eq!(outline(vec!["No such", "file"]).message, "No such file");
        assert_eq!(outline("refused").message, "refused");
        assert_eq!(outline(map! { "disk" => map! { "result" => false } }).steps, 0);
        assert_eq!(outline(vec![map! { "a_|-b_|-c_|-d" => 1, "result" => 1 }]).steps, 0);
    }
}
