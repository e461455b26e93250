//! From a template's text to its tree.

mod expression;
mod lexer;
mod literal;
mod options;
mod parser;
mod statement;
pub mod tree;

use std::sync::Arc;

pub use options::Options;

use crate::error::Result;

/// Parses `source`, whose newlines are all `\n` and whose first line is line `first_line` of `path`.
pub fn parse(source: &str, path: &str, first_line: usize, options: &Options) -> Result<tree::File> {
    let tokens = lexer::tokens(source, path, first_line, options)?;
    let mut parser = parser::Parser::new(tokens);
    match parser.file() {
        Ok(body) => Ok(tree::File { path: Arc::from(path), body, blocks: parser.blocks }),
        Err(fault) => Err(fault.at(path, parser.line())),
    }
}
