//! Prints state runs a step at a time, holding one step at most.

use std::io::{self, Write};

use pinch_value::{Grammar, Map, Token, Value, map};

use super::step::{Key, MARGIN, Step};
use super::summary::Tally;
use super::{print_heading, print_run};
use crate::limits::COLLECTED_BYTES;
use crate::nested::Nested;
use crate::tape::Tape;
use crate::{Color, Options, Render, harmless};

/// Reads a map from ids to runs, each a map from keys to steps.
pub(crate) struct Steps {
    options: Options,
    in_document: bool,
    /// The id whose run is next or open.
    id: Option<Value>,
    /// Set while a run is open.
    tally: Option<Tally>,
    /// The key whose step is next.
    key: Option<Value>,
    item: Option<Item>,
}

/// An id, a key, a step, or a return that is no run.
#[derive(Default)]
struct Item {
    grammar: Grammar,
    tape: Tape,
    /// Once it is too large to hold, it is printed as a tree.
    tree: Option<(Nested, Outline)>,
}

impl Steps {
    pub(crate) fn new(options: &Options) -> Self {
        let options = options.clone();
        Self { options, in_document: false, id: None, tally: None, key: None, item: None }
    }

    fn name(&self) -> String {
        harmless(&self.id.as_ref().map(Value::to_string).unwrap_or_default())
    }

    /// Takes a token that opens or closes the document or a run. False for any other.
    fn structure(&mut self, out: &mut dyn Write, token: Token<'_>) -> io::Result<bool> {
        match token {
            Token::Map if !self.in_document => self.in_document = true,
            Token::Map if self.id.is_some() && self.tally.is_none() => {
                // How the run will end is not known yet.
                print_heading(out, &self.options, Color::Cyan, &self.name())?;
                self.tally = Some(Tally::default());
            }
            Token::End => {
                if let Some(tally) = self.tally.take() {
                    tally.print(out, &self.options, &self.name())?;
                }
                self.id = None;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Heads an item that is too large to hold, and gives the tree that prints it.
    fn overflow(&self, out: &mut dyn Write) -> io::Result<Nested> {
        let palette = self.options.palette;
        let margin = match (&self.key, &self.tally) {
            (Some(key), _) => {
                match Key::new(key) {
                    Some(key) => key.print(out, &self.options, Color::Cyan)?,
                    None => writeln!(out, "    {}:", harmless(&key.to_string()))?,
                }
                MARGIN.len()
            }
            (None, None) if self.id.is_some() => {
                print_heading(out, &self.options, Color::Cyan, &self.name())?;
                4
            }
            (None, _) => 0,
        };
        Ok(Nested::new(palette, false, margin))
    }

    /// Places a complete item. If it has been printed as a tree, `value` is only its outline.
    fn place(&mut self, out: &mut dyn Write, value: Value, printed: bool) -> io::Result<()> {
        let options = &self.options;
        match (&mut self.tally, self.key.take()) {
            (Some(_), None) => self.key = Some(value),
            (Some(tally), Some(key)) => match Step::new(&key, &value) {
                Some(step) => {
                    tally.count(&step);
                    if !printed {
                        step.print(out, options)?;
                    }
                }
                None if printed => {}
                None => Nested::new(options.palette, false, 4)
                    .print(out, map! { key => value }.into())?,
            },
            (None, _) => match self.id.take() {
                None if self.in_document => self.id = Some(value),
                _ if printed => {}
                None => Nested::new(options.palette, false, 0).print(out, value)?,
                Some(id) => print_run(out, options, &id, &value, false)?,
            },
        }
        Ok(())
    }
}

impl Render for Steps {
    fn token(&mut self, out: &mut dyn Write, token: Token<'_>) -> io::Result<()> {
        if self.item.is_none() && self.structure(out, token)? {
            return Ok(());
        }
        let mut item = self.item.take().unwrap_or_default();
        item.grammar.accept(&token)?;
        item.tape.push(token);
        if item.tree.is_none() && item.tape.size() > COLLECTED_BYTES {
            item.tree = Some((self.overflow(out)?, Outline::default()));
        }
        if let Some((tree, outline)) = &mut item.tree {
            std::mem::take(&mut item.tape).play(&mut |token| {
                outline.note(token);
                tree.token(out, token)
            })?;
        }
        if !item.grammar.is_complete() {
            self.item = Some(item);
            return Ok(());
        }
        match item.tree {
            Some((_, outline)) => self.place(out, outline.fields.into(), true),
            None => self.place(out, item.tape.into_value()?, false),
        }
    }
}

/// Picks what the summary needs out of a step that passes by.
#[derive(Default)]
struct Outline {
    depth: usize,
    /// Keys and values that have ended at the step's top level.
    items: u64,
    field: Option<&'static str>,
    fields: Map,
}

impl Outline {
    fn note(&mut self, token: Token<'_>) {
        if self.depth == 2 && token != Token::End && self.field == Some("changes") {
            self.fields.insert("changes", true);
        }
        match token {
            Token::List | Token::Map => return self.depth += 1,
            Token::Piece(_) => return,
            Token::End => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        if self.depth != 1 {
            return;
        }
        self.items += 1;
        let value = match token {
            _ if self.items % 2 == 1 => {
                let wanted = ["result", "duration", "changes"];
                self.field = wanted.into_iter().find(|it| token == Token::Text(it.as_bytes()));
                return;
            }
            Token::Null => Value::Null,
            Token::Bool(flag) => flag.into(),
            Token::Float(number) => number.into(),
            _ => return,
        };
        if let Some(field) = self.field {
            self.fields.insert(field, value);
        }
    }
}
