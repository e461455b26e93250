//! The grammar of tags: Jinja's, its `do` and loop-control extensions, and Salt's own.

use std::mem;
use std::rc::Rc;

use pinch_value::did_you_mean;

use super::lexer::Token;
use super::parser::Parser;
use super::tree::{
    Applied, Binding, Block, Body, Expression, For, Form, Macro, Name, Statement, Tag, Target,
};
use crate::error::{Fault, Result, refuse};
use crate::object::Object;

type Rule = fn(&mut Parser<'_>) -> Result<Tag>;

/// Each rule starts after the tag's name and stops before the last `%}` that belongs to it.
const TAGS: &[(&str, Rule)] = &[
    ("set", |parser| parser.set()),
    ("if", |parser| parser.conditional()),
    ("for", |parser| parser.repetition()),
    ("do", |parser| Ok(Tag::Do(parser.tuple()?))),
    ("print", |parser| Ok(Tag::Print(parser.expression()?))),
    ("break", |parser| parser.loop_control(Tag::Break)),
    ("continue", |parser| parser.loop_control(Tag::Continue)),
    ("from", |parser| parser.import_names()),
    ("import", |parser| parser.import(None)),
    ("import_yaml", |parser| parser.import(Some("load_yaml"))),
    ("import_json", |parser| parser.import(Some("load_json"))),
    ("import_text", |parser| parser.import(Some("load_text"))),
    ("load_yaml", |parser| parser.load("load_yaml")),
    ("load_json", |parser| parser.load("load_json")),
    ("load_text", |parser| parser.load("load_text")),
    ("include", |parser| parser.include()),
    ("extends", |parser| Ok(Tag::Extends(parser.expression()?))),
    ("block", |parser| parser.block()),
    ("macro", |parser| parser.definition()),
    ("call", |parser| parser.call()),
    ("filter", |parser| parser.filtered()),
    ("with", |parser| parser.with()),
    ("profile", |parser| parser.profile()),
    ("autoescape", |parser| parser.autoescape()),
];

fn bare(filter: &str) -> Applied {
    Applied { name: filter.into(), arguments: Vec::new() }
}

impl Parser<'_> {
    pub fn file(&mut self) -> Result<Body> {
        self.statements(&[])
    }

    /// Statements up to the end of the file, or up to the name of a tag in `ends`.
    fn statements(&mut self, ends: &[&str]) -> Result<Body> {
        let mut body = Vec::new();
        loop {
            let line = self.line();
            let kind = match self.advance() {
                Token::Text(text) => {
                    body.push(Statement { line, kind: Tag::Text(text) });
                    continue;
                }
                Token::OpenPrint => Tag::Print(self.tuple()?),
                Token::OpenTag if ends.contains(&self.spelling(0)) && !self.at_close() => break,
                Token::OpenTag => self.tag(ends).map_err(|fault| self.unclosed(fault, line))?,
                _ => break,
            };
            self.close()?;
            body.push(Statement { line, kind });
        }
        Ok(body)
    }

    /// A tag that runs into the end of the file is blamed where it opened.
    fn unclosed(&self, fault: Fault, line: usize) -> Fault {
        if matches!(self.ahead(0), Token::End) { fault.on_line(line) } else { fault }
    }

    fn tag(&mut self, ends: &[&str]) -> Result<Tag> {
        let name = self.name()?;
        if let Some((_, rule)) = TAGS.iter().find(|(known, _)| **known == *name) {
            return rule(self);
        }
        let known = TAGS.iter().map(|(known, _)| *known).chain(ends.iter().copied());
        match ends.last() {
            Some(end) if name.starts_with("end") => refuse!("expected '{end}', not '{name}'"),
            None if name.starts_with("end") || matches!(&*name, "else" | "elif") => {
                refuse!("'{name}' has no tag to belong to")
            }
            _ => refuse!("unknown tag '{name}'{}", did_you_mean(&name, known)),
        }
    }

    /// Closes the opening tag and parses up to the name of one of `ends`, the last of which closes.
    fn section(&mut self, ends: &[&str]) -> Result<Body> {
        self.eat(":");
        self.close()?;
        self.enter()?;
        let body = self.statements(ends)?;
        self.leave();
        if matches!(self.ahead(0), Token::End) {
            refuse!("this tag is never closed with '{}'", ends.last().unwrap_or(&""));
        }
        Ok(body)
    }

    fn body(&mut self, end: &str) -> Result<Body> {
        let body = self.section(&[end])?;
        self.advance();
        Ok(body)
    }

    /// The `else` section if there is one, and the closing tag's name.
    fn otherwise(&mut self, end: &str) -> Result<Body> {
        if self.eat("else") { self.body(end) } else { self.expect(end).map(|()| Vec::new()) }
    }

    fn conditional(&mut self) -> Result<Tag> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.eat("elif") {
            branches.push((self.tuple()?, self.section(&["elif", "else", "endif"])?));
        }
        Ok(Tag::If { branches, otherwise: self.otherwise("endif")? })
    }

    fn repetition(&mut self) -> Result<Tag> {
        let target = self.targets()?;
        self.expect("in")?;
        let items = self.tuple_without_choice()?;
        let condition = if self.eat("if") { Some(self.expression()?) } else { None };
        let recursive = self.eat("recursive");
        let outer = mem::replace(&mut self.in_loop, true);
        let body = self.section(&["else", "endfor"])?;
        self.in_loop = outer;
        let otherwise = self.otherwise("endfor")?;
        Ok(Tag::For(Rc::new(For { target, items, condition, recursive, body, otherwise })))
    }

    fn loop_control(&self, tag: Tag) -> Result<Tag> {
        if !self.in_loop {
            refuse!("'break' and 'continue' belong inside a 'for'");
        }
        Ok(tag)
    }

    fn targets(&mut self) -> Result<Target> {
        let first = self.target()?;
        if !self.sees(",") {
            return Ok(first);
        }
        let mut targets = vec![first];
        while self.eat(",") && !matches!(self.spelling(0), "in" | "=" | ")") {
            targets.push(self.target()?);
        }
        Ok(Target::Unpack(targets))
    }

    fn target(&mut self) -> Result<Target> {
        if self.eat("(") {
            self.enter()?;
            let inner = self.targets()?;
            self.leave();
            return self.expect(")").map(|()| inner);
        }
        let name = self.name()?;
        Ok(if self.eat(".") { Target::Attribute(name, self.name()?) } else { Target::Name(name) })
    }

    fn filters(&mut self, mut filters: Vec<Applied>) -> Result<Vec<Applied>> {
        while self.eat("|") {
            filters.push(self.filter()?);
        }
        Ok(filters)
    }

    fn set(&mut self) -> Result<Tag> {
        let target = self.targets()?;
        if self.eat("=") {
            return Ok(Tag::Set(target, self.tuple()?));
        }
        Ok(Tag::Capture { target, filters: self.filters(Vec::new())?, body: self.body("endset")? })
    }

    fn load(&mut self, filter: &str) -> Result<Tag> {
        self.expect("as")?;
        let target = self.targets()?;
        Ok(Tag::Capture { target, filters: vec![bare(filter)], body: self.body("endload")? })
    }

    fn filtered(&mut self) -> Result<Tag> {
        let first = self.filter()?;
        Ok(Tag::Filter { filters: self.filters(vec![first])?, body: self.body("endfilter")? })
    }

    fn with(&mut self) -> Result<Tag> {
        let mut bindings = Vec::new();
        while !self.at_close() {
            if !bindings.is_empty() {
                self.expect(",")?;
            }
            let target = self.targets()?;
            self.expect("=")?;
            bindings.push((target, self.expression()?));
        }
        Ok(Tag::With { bindings, body: self.body("endwith")? })
    }

    fn profile(&mut self) -> Result<Tag> {
        self.expect("as")?;
        self.expression()?;
        Ok(Tag::Group(self.body("endprofile")?))
    }

    fn autoescape(&mut self) -> Result<Tag> {
        if !matches!(*self.expression()?.kind, Form::Constant(Object::Bool(false))) {
            refuse!("autoescape is not supported: use the 'escape' filter");
        }
        Ok(Tag::With { bindings: Vec::new(), body: self.body("endautoescape")? })
    }

    fn context(&mut self) -> Option<bool> {
        let with = self.eat_pair("with", "context");
        (with || self.eat_pair("without", "context")).then_some(with)
    }

    fn import(&mut self, filter: Option<&str>) -> Result<Tag> {
        let path = self.expression()?;
        self.expect("as")?;
        let binding = Binding::Module { name: self.name()?, filter: filter.map(bare) };
        Ok(Tag::Import { path, binding, with_context: self.context() == Some(true) })
    }

    fn import_names(&mut self) -> Result<Tag> {
        let path = self.expression()?;
        self.expect("import")?;
        let mut names = Vec::new();
        let context = loop {
            if let Some(context) = self.context() {
                break Some(context);
            }
            let name = self.name()?;
            let alias = if self.eat("as") { self.name()? } else { name.clone() };
            names.push((name, alias));
            if !self.eat(",") {
                break self.context();
            }
        };
        Ok(Tag::Import {
            path,
            binding: Binding::Names(names),
            with_context: context == Some(true),
        })
    }

    fn include(&mut self) -> Result<Tag> {
        let paths = self.expression()?;
        let ignore_missing = self.eat_pair("ignore", "missing");
        Ok(Tag::Include { paths, ignore_missing, with_context: self.context() != Some(false) })
    }

    fn block(&mut self) -> Result<Tag> {
        let (name, scoped) = (self.name()?, self.eat("scoped"));
        self.eat("required");
        let outer = mem::take(&mut self.in_loop);
        let body = self.body("endblock")?;
        self.in_loop = outer;
        self.eat(&name);
        let block = Rc::new(Block { name, scoped, body });
        self.blocks.push(block.clone());
        Ok(Tag::Block(block))
    }

    fn parameters(&mut self) -> Result<Vec<(Name, Option<Expression>)>> {
        let mut parameters = Vec::new();
        self.expect("(")?;
        self.list(")", &mut |parser| {
            let name = parser.name()?;
            parameters
                .push((name, if parser.eat("=") { Some(parser.expression()?) } else { None }));
            Ok(())
        })?;
        Ok(parameters)
    }

    fn macro_body(
        &mut self,
        name: Name,
        parameters: Vec<(Name, Option<Expression>)>,
        end: &str,
    ) -> Result<Rc<Macro>> {
        let (outer, in_loop) = (mem::take(&mut self.implicit), mem::take(&mut self.in_loop));
        let body = self.body(end)?;
        let mut takes = self.implicit;
        // What an inner macro names, the outer one accepts too.
        self.implicit.varargs |= outer.varargs;
        self.implicit.kwargs |= outer.kwargs;
        self.implicit.caller |= outer.caller;
        self.in_loop = in_loop;
        let declared = |wanted| parameters.iter().any(|(name, _)| &**name == wanted);
        takes.varargs &= !declared("varargs");
        takes.kwargs &= !declared("kwargs");
        takes.caller &= !declared("caller");
        Ok(Rc::new(Macro { name, parameters, body, takes }))
    }

    fn definition(&mut self) -> Result<Tag> {
        let (name, parameters) = (self.name()?, self.parameters()?);
        Ok(Tag::Macro(self.macro_body(name, parameters, "endmacro")?))
    }

    fn call(&mut self) -> Result<Tag> {
        let parameters = if self.sees("(") { self.parameters()? } else { Vec::new() };
        let Form::Call(callee, arguments) = *self.expression()?.kind else {
            refuse!("'call' must be followed by a call of a macro");
        };
        let caller = self.macro_body("caller".into(), parameters, "endcall")?;
        Ok(Tag::Call { callee, arguments, caller })
    }
}
