//! Finds what a template uses, without running it.

use pinch_value::Value;

use crate::object::{Object, Operator};
use crate::syntax::tree::{
    Applied, Arguments, Binding, Body, Comparison, Expression, Form, Macro, Passing, Tag,
};
use crate::{Host, builtins, paths};

/// What the grains call systems that pinch does not run on.
const OTHER_SYSTEMS: &str = "Windows MacOS Darwin FreeBSD OpenBSD NetBSD Solaris SunOS AIX";

pub struct Use {
    pub line: usize,
    pub reach: Reach,
    pub what: Used,
}

/// Whether a part of a template runs on this device, as far as its conditions show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Always,
    Maybe,
    NotHere,
}

pub enum Used {
    /// A filter or a test that is not built in: the function that would stand for it, and the
    /// error if there is none.
    Foreign { function: String, error: String },
    /// The arguments, unless some are spread, are how many have no name and the names of the others.
    Function { name: String, arguments: Option<(usize, Vec<String>)> },
    /// Required if its absence is an error.
    Grain { name: String, is_required: bool },
    /// An import or an include, by its path beneath the roots. Required if its path is certain and
    /// its absence is an error.
    File { path: String, is_required: bool },
}

pub(crate) struct Survey<'a> {
    pub host: &'a dyn Host,
    pub path: &'a str,
    pub reach: Reach,
    pub found: Vec<Use>,
}

impl Survey<'_> {
    fn note(&mut self, line: usize, what: Used) {
        self.found.push(Use { line, reach: self.reach, what });
    }

    pub fn body(&mut self, body: &Body) {
        body.iter().for_each(|statement| self.tag(&statement.kind, statement.line));
    }

    /// Surveys what runs only if something holds, which may be unknown.
    fn provided(&mut self, holds: Option<bool>, walk: &mut dyn FnMut(&mut Self)) {
        let outer = self.reach;
        self.reach = outer.max(match holds {
            Some(true) => Reach::Always,
            None => Reach::Maybe,
            Some(false) => Reach::NotHere,
        });
        walk(self);
        self.reach = outer;
    }

    fn tag(&mut self, tag: &Tag, line: usize) {
        match tag {
            Tag::Text(_) | Tag::Break | Tag::Continue => {}
            Tag::Print(value) | Tag::Do(value) | Tag::Set(_, value) => self.expression(value),
            Tag::Import { path, binding: Binding::Module { filter: Some(filter), .. }, .. } => {
                self.filter(filter, line);
                self.file(path, true);
            }
            Tag::Import { path, .. } | Tag::Extends(path) => self.file(path, true),
            Tag::Include { paths, ignore_missing, .. } => self.file(paths, !ignore_missing),
            Tag::If { branches, otherwise } => self.branches(branches, otherwise),
            Tag::For(tag) => {
                self.expression(&tag.items);
                self.provided(None, &mut |it| {
                    it.all(&mut tag.condition.iter());
                    it.body(&tag.body);
                    it.body(&tag.otherwise);
                });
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

    fn branches(&mut self, branches: &[(Expression, Body)], otherwise: &Body) {
        let outer = self.reach;
        // What follows `if os != 'Windows'` is for Windows, like what stands under its opposite.
        let mut is_for_others = false;
        for (condition, body) in branches {
            self.expression(condition);
            let (holds, names_others) = (self.holds(condition), names_other_system(condition));
            if holds != Some(false) || !names_others {
                self.provided(holds, &mut |it| it.body(body));
            }
            is_for_others = holds == Some(true) && names_others;
            match holds {
                _ if is_for_others => break,
                Some(true) => self.reach = Reach::NotHere,
                None => self.reach = self.reach.max(Reach::Maybe),
                Some(false) => {}
            }
        }
        if !is_for_others {
            self.body(otherwise);
        }
        self.reach = outer;
    }

    /// The value of an expression that depends on nothing but grains and which functions exist.
    fn value(&self, expression: &Expression) -> Option<Value> {
        if let Some((name, _)) = grain(expression) {
            return self.host.grains().get(name).cloned();
        }
        match &*expression.kind {
            Form::Constant(constant) => constant.to_value().ok(),
            Form::List(items) | Form::Tuple(items) => {
                items.iter().map(|it| self.value(it)).collect()
            }
            Form::Filter(subject, filter) if &*filter.name == "lower" => {
                Some(self.value(subject)?.as_str()?.to_lowercase().into())
            }
            _ => None,
        }
    }

    fn holds(&self, condition: &Expression) -> Option<bool> {
        match &*condition.kind {
            Form::Not(operand) => self.holds(operand).map(|holds| !holds),
            Form::And(left, right) | Form::Or(left, right) => {
                let decisive = matches!(&*condition.kind, Form::Or(..));
                let both = [self.holds(left), self.holds(right)];
                if both.contains(&Some(decisive)) { Some(decisive) } else { both[0].and(both[1]) }
            }
            Form::Test(subject, test) if &*test.name == "defined" => match grain(subject) {
                Some((name, true)) => Some(self.host.grains().contains(name)),
                _ => Some(self.host.has_function(&function_name(subject)?)),
            },
            Form::Compare(left, rest) => {
                let [(comparison, right)] = &rest[..] else { return None };
                let left = self.value(left)?;
                let holds = match (comparison, &*right.kind) {
                    (Comparison::Equal | Comparison::NotEqual, _) => left == self.value(right)?,
                    (Comparison::In | Comparison::NotIn, Form::Name(name)) => match &**name {
                        "salt" => self.host.has_function(left.as_str()?),
                        "grains" => self.host.grains().contains(left.as_str()?),
                        _ => return None,
                    },
                    (Comparison::In | Comparison::NotIn, _) => {
                        self.value(right)?.as_list()?.contains(&left)
                    }
                    _ => return None,
                };
                Some(holds == matches!(comparison, Comparison::Equal | Comparison::In))
            }
            _ => self.value(condition).map(|value| value.truthy()),
        }
    }

    fn file(&mut self, path: &Expression, is_required: bool) {
        if let Form::List(choices) = &*path.kind {
            return choices.iter().for_each(|choice| self.file(choice, false));
        }
        self.expression(path);
        let Some(name) = self.spelt(path) else { return };
        let is_relative = name.starts_with("./") || name.starts_with("../");
        let folder = if is_relative { paths::folder(self.path) } else { "" };
        if let Some(found) = paths::join(folder, &name) {
            // `tpldir` may be a state file's folder, and a relative path may start from two.
            let is_certain = !is_relative && matches!(&*path.kind, Form::Constant(_));
            let is_required = is_required && is_certain;
            self.note(path.line, Used::File { path: found, is_required });
        }
    }

    /// A path made of text and the variables that formulas use for their own folder.
    fn spelt(&self, path: &Expression) -> Option<String> {
        match &*path.kind {
            Form::Concat(parts) => parts.iter().map(|part| self.spelt(part)).collect(),
            Form::Arithmetic(left, Operator::Add, right) => {
                Some(self.spelt(left)? + &self.spelt(right)?)
            }
            Form::Name(name) if matches!(&**name, "tpldir" | "slspath") => {
                Some(paths::folder(self.path).into())
            }
            Form::Name(name) if &**name == "tplroot" => self.path.split('/').next().map(Into::into),
            _ => self.value(path)?.as_str().map(Into::into),
        }
    }

    fn definition(&mut self, tag: &Macro) {
        self.provided(None, &mut |it| {
            it.all(&mut tag.parameters.iter().filter_map(|(_, default)| default.as_ref()));
            it.body(&tag.body);
        });
    }

    fn all(&mut self, expressions: &mut dyn Iterator<Item = &Expression>) {
        expressions.for_each(|expression| self.expression(expression));
    }

    fn arguments(&mut self, arguments: &Arguments) {
        self.all(&mut arguments.iter().map(|(_, value)| value));
    }

    fn filter(&mut self, filter: &Applied, line: usize) {
        if let Some(name) = builtins::device_filter(&filter.name) {
            self.note(line, Used::Function { name: name.into(), arguments: None });
        } else if let Err(fault) = builtins::find_filter(&filter.name) {
            let function = format!("jinja_filter.{}", filter.name);
            self.note(line, Used::Foreign { function, error: fault.0.message });
        }
        self.arguments(&filter.arguments);
    }

    fn function(&mut self, name: String, given: &Arguments, line: usize) {
        let mut arguments = Some((0, Vec::new()));
        for (passing, _) in given {
            match (passing, &mut arguments) {
                (Passing::Positional, Some((count, _))) => *count += 1,
                (Passing::Named(name), Some((_, names))) => names.push(name.to_string()),
                _ => arguments = None,
            }
        }
        if builtins::merging_function(&name).is_none() {
            self.note(line, Used::Function { name, arguments });
        }
    }

    /// The subject of `| default` or `is defined`, which may be missing.
    fn optional(&mut self, subject: &Expression) {
        self.provided(None, &mut |it| it.expression(subject));
    }

    fn expression(&mut self, expression: &Expression) {
        let Expression { line, kind } = expression;
        if let Some((name, is_required)) = grain(expression) {
            self.note(*line, Used::Grain { name: name.into(), is_required });
        }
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
            Form::Item(left, right) | Form::Arithmetic(left, _, right) => {
                self.all(&mut [left, right].into_iter());
            }
            Form::And(left, right) | Form::Or(left, right) => {
                self.expression(left);
                let goes_on = self.holds(left).map(|it| it == matches!(&**kind, Form::And(..)));
                self.provided(goes_on, &mut |it| it.expression(right));
            }
            Form::Slice(subject, bounds) => {
                self.all(&mut [subject].into_iter().chain(bounds.iter().flatten()))
            }
            Form::Compare(first, rest) => {
                self.all(&mut [first].into_iter().chain(rest.iter().map(|(_, it)| it)))
            }
            Form::Choice { then, condition, otherwise } => {
                self.expression(condition);
                let holds = self.holds(condition);
                self.provided(holds, &mut |it| it.expression(then));
                self.provided(holds.map(|it| !it), &mut |it| it.all(&mut otherwise.iter()));
            }
            Form::Call(callee, arguments) => {
                match (function_name(callee).filter(|name| name.contains('.')), &*callee.kind) {
                    (Some(name), _) => self.function(name, arguments, *line),
                    // A method, such as `grains.items`, is no grain.
                    (None, Form::Attribute(owner, _)) => self.expression(owner),
                    (None, _) => self.expression(callee),
                }
                self.arguments(arguments);
            }
            Form::Filter(subject, filter) => {
                match &*filter.name {
                    "default" | "d" => self.optional(subject),
                    _ => self.expression(subject),
                }
                self.filter(filter, *line);
            }
            Form::Test(subject, test) => {
                self.optional(subject);
                if let Err(fault) = builtins::find_test(&test.name) {
                    let function = format!("jinja_test.{}", test.name);
                    self.note(*line, Used::Foreign { function, error: fault.0.message });
                }
                self.arguments(&test.arguments);
            }
        }
    }
}

fn text(expression: &Expression) -> Option<&str> {
    match &*expression.kind {
        Form::Constant(Object::Str(text)) => Some(text),
        _ => None,
    }
}

/// The owner and the name in `owner.name` or `owner['name']`.
fn member(expression: &Expression) -> Option<(&Expression, &str)> {
    match &*expression.kind {
        Form::Attribute(owner, name) => Some((owner, name)),
        Form::Item(owner, key) => Some((owner, text(key)?)),
        _ => None,
    }
}

fn is_variable(expression: &Expression, wanted: &str) -> bool {
    matches!(&*expression.kind, Form::Name(name) if &**name == wanted)
}

/// The name in `salt['a.b']` or `salt.a.b`, if it is written out.
fn function_name(callee: &Expression) -> Option<String> {
    let (owner, name) = member(callee)?;
    if is_variable(owner, "salt") {
        return Some(name.into());
    }
    Some(format!("{}.{name}", function_name(owner)?))
}

/// The grain that an expression reads, and whether it must exist.
fn grain(expression: &Expression) -> Option<(&str, bool)> {
    let Form::Call(callee, arguments) = &*expression.kind else {
        let (owner, name) = member(expression)?;
        return is_variable(owner, "grains").then_some((name, true));
    };
    let is_lookup = grain(callee) == Some(("get", true))
        || function_name(callee).is_some_and(|name| name == "grains.get");
    Some((text(&arguments.first().filter(|_| is_lookup)?.1)?, false))
}

fn names_other_system(condition: &Expression) -> bool {
    match &*condition.kind {
        Form::Not(operand) => names_other_system(operand),
        Form::And(left, right) | Form::Or(left, right) => {
            [left, right].into_iter().any(names_other_system)
        }
        Form::Compare(_, rest) => rest.iter().any(|(_, it)| names_other_system(it)),
        Form::List(items) | Form::Tuple(items) => items.iter().all(names_other_system),
        _ => text(condition)
            .is_some_and(|it| OTHER_SYSTEMS.split(' ').any(|os| os.eq_ignore_ascii_case(it))),
    }
}
