//! Finds what a template uses that is not supported, without running it.

use crate::error::{Error, Fault};
use crate::object::Object;
use crate::syntax::tree::{Applied, Arguments, Body, Expression, Form, Macro, Tag};
use crate::{Host, builtins};

pub struct Lint<'a> {
    pub host: &'a dyn Host,
    pub path: &'a str,
    pub found: Vec<Error>,
}

impl Lint<'_> {
    fn report(&mut self, fault: Option<Fault>, line: usize) {
        self.found.extend(fault.map(|fault| *fault.at(self.path, line).0));
    }

    pub fn body(&mut self, body: &Body) {
        body.iter().for_each(|statement| self.tag(&statement.kind, statement.line));
    }

    fn tag(&mut self, tag: &Tag, line: usize) {
        match tag {
            Tag::Text(_) | Tag::Break | Tag::Continue => {}
            Tag::Print(value) | Tag::Do(value) | Tag::Set(_, value) | Tag::Extends(value) => {
                self.expression(value)
            }
            Tag::Import { path, .. } | Tag::Include { paths: path, .. } => self.expression(path),
            Tag::If { branches, otherwise } => {
                for (condition, body) in branches {
                    self.expression(condition);
                    self.body(body);
                }
                self.body(otherwise);
            }
            Tag::For(tag) => {
                self.all(&mut [&tag.items].into_iter().chain(&tag.condition));
                self.body(&tag.body);
                self.body(&tag.otherwise);
            }
            Tag::Capture { filters, body, .. } | Tag::Filter { filters, body } => {
                filters.iter().for_each(|filter| self.filter(filter, line));
                self.body(body);
            }
            Tag::With { bindings, body } => {
                self.all(&mut bindings.iter().map(|(_, value)| value));
                self.body(body);
            }
            Tag::Group(body) => self.body(body),
            Tag::Block(block) => self.body(&block.body),
            Tag::Macro(tag) => self.definition(tag),
            Tag::Call { callee, arguments, caller } => {
                self.expression(callee);
                self.arguments(arguments);
                self.definition(caller);
            }
        }
    }

    fn definition(&mut self, tag: &Macro) {
        self.all(&mut tag.parameters.iter().filter_map(|(_, default)| default.as_ref()));
        self.body(&tag.body);
    }

    fn all(&mut self, expressions: &mut dyn Iterator<Item = &Expression>) {
        expressions.for_each(|expression| self.expression(expression));
    }

    fn arguments(&mut self, arguments: &Arguments) {
        self.all(&mut arguments.iter().map(|(_, value)| value));
    }

    fn filter(&mut self, filter: &Applied, line: usize) {
        match builtins::device_filter(&filter.name) {
            Some(function) => self.function(function, line),
            None => self.report(builtins::find_filter(&filter.name).err(), line),
        }
        self.arguments(&filter.arguments);
    }

    fn function(&mut self, name: &str, line: usize) {
        if builtins::merging_function(name).is_none() && !self.host.has_function(name) {
            self.report(Some(self.host.unavailable(name).into()), line);
        }
    }

    fn expression(&mut self, Expression { line, kind }: &Expression) {
        match &**kind {
            Form::Constant(_) | Form::Name(_) => {}
            Form::List(items) | Form::Tuple(items) | Form::Concat(items) => {
                self.all(&mut items.iter())
            }
            Form::Dict(entries) => {
                self.all(&mut entries.iter().flat_map(|(key, value)| [key, value]))
            }
            Form::Attribute(operand, _) | Form::Not(operand) | Form::Sign { operand, .. } => {
                self.expression(operand)
            }
            Form::Item(left, right)
            | Form::Arithmetic(left, _, right)
            | Form::And(left, right)
            | Form::Or(left, right) => {
                self.all(&mut [left, right].into_iter());
            }
            Form::Slice(subject, bounds) => {
                self.all(&mut [subject].into_iter().chain(bounds.iter().flatten()))
            }
            Form::Compare(first, rest) => {
                self.all(&mut [first].into_iter().chain(rest.iter().map(|(_, it)| it)))
            }
            Form::Choice { then, condition, otherwise } => {
                self.all(&mut [then, condition].into_iter().chain(otherwise))
            }
            Form::Call(callee, arguments) => {
                match function_name(callee).filter(|name| name.contains('.')) {
                    Some(name) => self.function(&name, *line),
                    None => self.expression(callee),
                }
                self.arguments(arguments);
            }
            Form::Filter(subject, filter) => {
                self.expression(subject);
                self.filter(filter, *line);
            }
            Form::Test(subject, test) => {
                self.expression(subject);
                self.report(builtins::find_test(&test.name).err(), *line);
                self.arguments(&test.arguments);
            }
        }
    }
}

/// The name in `salt['a.b']` or `salt.a.b`, if it is written out.
fn function_name(callee: &Expression) -> Option<String> {
    let (owner, name) = match &*callee.kind {
        Form::Attribute(owner, name) => (owner, name),
        Form::Item(owner, key) => match &*key.kind {
            Form::Constant(Object::Str(name)) => (owner, name),
            _ => return None,
        },
        _ => return None,
    };
    match &*owner.kind {
        Form::Name(variable) => (&**variable == "salt").then(|| name.to_string()),
        _ => Some(format!("{}.{name}", function_name(owner)?)),
    }
}
