//! Cuts a template into text and the tokens of its tags, and applies whitespace control.

use super::{Options, literal};
use crate::error::{Result, refuse};
use crate::object::Object;

#[derive(Clone)]
pub enum Token<'a> {
    Text(String),
    OpenPrint,
    OpenTag,
    /// The end of either.
    Close,
    Word(&'a str),
    Symbol(&'static str),
    Literal(Object),
    End,
}

/// The longer come first.
const SYMBOLS: &[&str] = &[
    "**", "//", "==", "!=", "<=", ">=", "+", "-", "*", "/", "%", "~", "<", ">", "=", ".", ":", "|",
    ",", "(", ")", "[", "]", "{", "}",
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Tag,
    Print,
    Comment,
}

struct Lexer<'a> {
    source: &'a str,
    options: &'a Options,
    at: usize,
    line: usize,
    tokens: Vec<(Token<'a>, usize)>,
}

/// Each token with its line. The last is always [`Token::End`].
pub fn tokens<'a>(
    source: &'a str,
    path: &str,
    first_line: usize,
    options: &'a Options,
) -> Result<Vec<(Token<'a>, usize)>> {
    let source = match source.strip_suffix('\n') {
        Some(trimmed) if !options.keep_trailing_newline => trimmed,
        _ => source,
    };
    let mut lexer = Lexer { source, options, at: 0, line: first_line, tokens: Vec::new() };
    lexer.run().map_err(|fault| fault.at(path, lexer.line))?;
    Ok(lexer.tokens)
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn skip(&mut self, bytes: usize) {
        self.line += self.rest().bytes().take(bytes).filter(|&byte| byte == b'\n').count();
        self.at += bytes;
    }

    fn skip_space(&mut self) {
        self.skip(self.rest().len() - self.rest().trim_start().len());
    }

    fn push(&mut self, token: Token<'a>, bytes: usize) {
        self.tokens.push((token, self.line));
        self.skip(bytes);
    }

    fn delimiters(&self, kind: Kind) -> &'a [String; 2] {
        match kind {
            Kind::Tag => &self.options.block,
            Kind::Print => &self.options.variable,
            Kind::Comment => &self.options.comment,
        }
    }

    fn run(&mut self) -> Result<()> {
        while let Some((offset, kind)) = self.next_opener() {
            self.text_and_opener(offset, kind);
            match kind {
                Kind::Comment => self.comment()?,
                Kind::Tag if self.bare_tag(self.rest(), "raw") => self.raw()?,
                Kind::Tag | Kind::Print => self.code(kind)?,
            }
        }
        self.text(self.rest(), self.rest().len());
        self.push(Token::End, 0);
        Ok(())
    }

    fn next_opener(&self) -> Option<(usize, Kind)> {
        let openers = [Kind::Tag, Kind::Print, Kind::Comment]
            .map(|kind| (self.delimiters(kind)[0].as_bytes(), kind));
        let rest = self.rest().as_bytes();
        (0..rest.len()).find_map(|offset| {
            let opens =
                |opener: &[u8]| opener[0] == rest[offset] && rest[offset..].starts_with(opener);
            let found = openers.iter().filter(|(opener, _)| opens(opener));
            found.max_by_key(|(opener, _)| opener.len()).map(|(_, kind)| (offset, *kind))
        })
    }

    fn text(&mut self, kept: &str, bytes: usize) {
        if kept.is_empty() {
            return self.skip(bytes);
        }
        let newline = self.options.newline.as_str();
        let text = if newline == "\n" { kept.to_owned() } else { kept.replace('\n', newline) };
        self.push(Token::Text(text), bytes);
    }

    /// Takes the text up to the opener at `offset`, and the opener with its `-` or `+`.
    fn text_and_opener(&mut self, offset: usize, kind: Kind) {
        let opener = self.delimiters(kind)[0].len();
        let mut text = &self.rest()[..offset];
        let sign = self.rest()[offset + opener..].chars().next().filter(|c| matches!(c, '-' | '+'));
        if sign == Some('-') {
            text = text.trim_end();
        } else if sign.is_none() && kind != Kind::Print && self.options.lstrip_blocks {
            let kept = text.trim_end_matches(|c: char| c.is_whitespace() && c != '\n');
            let before = &self.source[..self.at + kept.len()];
            if before.is_empty() || before.ends_with('\n') {
                text = kept;
            }
        }
        self.text(text, offset);
        self.skip(opener + usize::from(sign.is_some()));
    }

    /// Takes the closer, with what it trims, if one is next.
    fn closer(&mut self, kind: Kind) -> bool {
        let closer = self.delimiters(kind)[1].as_str();
        let signed = |sign| self.rest().strip_prefix(sign).is_some_and(|it| it.starts_with(closer));
        if signed('-') {
            self.skip(1 + closer.len());
            self.skip_space();
        } else if kind != Kind::Print && signed('+') {
            self.skip(1 + closer.len());
        } else if self.rest().starts_with(closer) {
            self.skip(closer.len());
            let trim = kind != Kind::Print && self.options.trim_blocks;
            self.skip(usize::from(trim && self.rest().starts_with('\n')));
        } else {
            return false;
        }
        true
    }

    fn comment(&mut self) -> Result<()> {
        let closer = &self.options.comment[1];
        let Some(end) = self.rest().find(closer.as_str()) else {
            refuse!("a comment is never closed with {closer}");
        };
        self.skip(end - usize::from(self.rest()[..end].ends_with(['-', '+'])));
        self.closer(Kind::Comment);
        Ok(())
    }

    /// Whether `inside`, which follows an opener, is `word` and the end of the tag.
    fn bare_tag(&self, inside: &str, word: &str) -> bool {
        inside.trim_start().strip_prefix(word).is_some_and(|after| {
            after.trim_start().trim_start_matches(['-', '+']).starts_with(&self.options.block[1])
        })
    }

    fn skip_word(&mut self, word: &str) {
        self.skip_space();
        self.skip(word.len());
        self.skip_space();
    }

    fn raw(&mut self) -> Result<()> {
        let [opener, closer] = &self.options.block;
        self.skip_word("raw");
        // `trim_blocks` leaves the newline after this one tag.
        if self.rest().starts_with(closer.as_str()) {
            self.skip(closer.len());
        } else {
            self.closer(Kind::Tag);
        }
        let rest = self.rest();
        let end = rest.match_indices(opener.as_str()).find(|(offset, _)| {
            let inside = &rest[offset + opener.len()..];
            self.bare_tag(inside.strip_prefix(['-', '+']).unwrap_or(inside), "endraw")
        });
        let Some((offset, _)) = end else { refuse!("'raw' is never closed with 'endraw'") };
        self.text_and_opener(offset, Kind::Tag);
        self.skip_word("endraw");
        self.closer(Kind::Tag);
        Ok(())
    }

    fn code(&mut self, kind: Kind) -> Result<()> {
        let opened_at = self.line;
        self.push(if kind == Kind::Tag { Token::OpenTag } else { Token::OpenPrint }, 0);
        // Inside brackets `}}` is two brackets.
        let mut brackets = 0_usize;
        loop {
            self.skip_space();
            let line = self.line;
            if brackets == 0 && self.closer(kind) {
                self.tokens.push((Token::Close, line));
                return Ok(());
            }
            if self.rest().is_empty() {
                self.line = opened_at;
                let [opener, closer] = self.delimiters(kind);
                match brackets {
                    0 => refuse!("{opener} is never closed with {closer}"),
                    _ => refuse!("a bracket after {opener} is never closed"),
                }
            }
            let (token, bytes) = self.token()?;
            match token {
                Token::Symbol("(" | "[" | "{") => brackets += 1,
                Token::Symbol(symbol @ (")" | "]" | "}")) if brackets == 0 => {
                    refuse!("unexpected '{symbol}'")
                }
                Token::Symbol(")" | "]" | "}") => brackets -= 1,
                _ => {}
            }
            self.push(token, bytes);
        }
    }

    fn token(&self) -> Result<(Token<'a>, usize)> {
        let rest = self.rest();
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        let (literal, bytes) = match rest.chars().next().unwrap_or_default() {
            '\'' | '"' => literal::string(rest)?,
            '0'..='9' => literal::number(rest, self.source[..self.at].ends_with('.'))?,
            first if in_word(first) => {
                let length = rest.find(|c| !in_word(c)).unwrap_or(rest.len());
                return Ok((Token::Word(&rest[..length]), length));
            }
            first => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
                Some(symbol) => return Ok((Token::Symbol(symbol), symbol.len())),
                None => refuse!("unexpected character {first:?}"),
            },
        };
        Ok((Token::Literal(literal), bytes))
    }
}
