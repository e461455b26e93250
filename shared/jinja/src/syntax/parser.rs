//! The cursor over the tokens that the tag and expression grammars share.

use std::rc::Rc;

use super::lexer::Token;
use super::tree::{Block, Implicit, Name};
use crate::error::{Fault, Result, fault, refuse};
use crate::limits::SYNTAX_DEPTH;

pub struct Parser<'a> {
    tokens: Vec<(Token<'a>, usize)>,
    at: usize,
    depth: usize,
    /// Links of the chains that are being parsed.
    pub links: usize,
    pub blocks: Vec<Rc<Block>>,
    /// What the macro that is being parsed has named so far.
    pub implicit: Implicit,
    pub in_loop: bool,
}

impl<'a> Parser<'a> {
    pub fn new(tokens: Vec<(Token<'a>, usize)>) -> Self {
        let (blocks, implicit) = (Vec::new(), Implicit::default());
        Self { tokens, at: 0, depth: 0, links: 0, blocks, implicit, in_loop: false }
    }

    pub fn ahead(&self, count: usize) -> &Token<'a> {
        self.tokens.get(self.at + count).map_or(&Token::End, |(token, _)| token)
    }

    pub fn line(&self) -> usize {
        self.tokens.get(self.at).or(self.tokens.last()).map_or(1, |(_, line)| *line)
    }

    /// Takes the next token.
    pub fn advance(&mut self) -> Token<'a> {
        self.at += 1;
        let slot = self.tokens.get_mut(self.at - 1);
        slot.map_or(Token::End, |(token, _)| std::mem::replace(token, Token::End))
    }

    /// The spelling of the word or symbol `count` tokens ahead, else nothing.
    pub fn spelling(&self, count: usize) -> &'a str {
        match self.ahead(count) {
            Token::Word(text) => text,
            Token::Symbol(text) => text,
            _ => "",
        }
    }

    pub fn sees(&self, spelling: &str) -> bool {
        self.spelling(0) == spelling
    }

    pub fn eat(&mut self, spelling: &str) -> bool {
        let found = self.sees(spelling);
        self.at += usize::from(found);
        found
    }

    pub fn eat_pair(&mut self, first: &str, second: &str) -> bool {
        self.spelling(1) == second && self.eat(first) && self.eat(second)
    }

    pub fn expect(&mut self, spelling: &str) -> Result<()> {
        if self.eat(spelling) { Ok(()) } else { Err(self.unexpected(&format!("'{spelling}'"))) }
    }

    pub fn at_close(&self) -> bool {
        matches!(self.ahead(0), Token::Close)
    }

    pub fn close(&mut self) -> Result<()> {
        if !self.at_close() {
            return Err(self.unexpected("the end of the tag"));
        }
        self.at += 1;
        Ok(())
    }

    pub fn name(&mut self) -> Result<Name> {
        let Token::Word(word) = *self.ahead(0) else { return Err(self.unexpected("a name")) };
        self.at += 1;
        Ok(word.into())
    }

    pub fn unexpected(&self, wanted: &str) -> Fault {
        match self.ahead(0) {
            Token::Word(_) | Token::Symbol(_) => {
                fault!("expected {wanted}, not '{}'", self.spelling(0))
            }
            Token::Literal(value) => fault!("expected {wanted}, not {}", value.kind()),
            _ => fault!("expected {wanted} before the end of the tag"),
        }
    }

    /// Goes one level in. An error ends the parse, so only success needs [`Self::leave`].
    pub fn enter(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > SYNTAX_DEPTH {
            refuse!("tags or brackets are nested more than {SYNTAX_DEPTH} deep");
        }
        Ok(())
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }

    /// Parses items with commas between them, and perhaps after, up to and with `closer`.
    pub fn list(
        &mut self,
        closer: &str,
        item: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        while !self.eat(closer) {
            item(self)?;
            if !self.eat(",") && !self.sees(closer) {
                return Err(self.unexpected(&format!("',' or '{closer}'")));
            }
        }
        Ok(())
    }
}
