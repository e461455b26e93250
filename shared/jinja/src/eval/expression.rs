//! Evaluating expressions.

use std::cmp::Ordering;

use super::{Frame, Render};
use crate::budget::Level;
use crate::builtins::{self, Args};
use crate::error::Result;
use crate::object::{Dict, Object, Order};
use crate::syntax::tree::{Applied, Arguments, Comparison, Expression, Form, Passing};
use crate::untrusted;

impl Render<'_> {
    pub(super) fn eval(&self, expression: &Expression, frame: &Frame) -> Result<Object> {
        match Level::enter().and_then(|_level| self.form(&expression.kind, frame)) {
            Ok(Object::Undefined(_)) if self.allow_undefined => Ok(Object::Blank),
            result => result.map_err(|fault| fault.at(&frame.file, expression.line)),
        }
    }

    pub(super) fn holds(&self, condition: &Expression, frame: &Frame) -> Result<bool> {
        self.eval(condition, frame)?.truthy().map_err(|fault| fault.at(&frame.file, condition.line))
    }

    /// Each arm is a call of its own, which keeps this frame small under recursion.
    fn form(&self, form: &Form, frame: &Frame) -> Result<Object> {
        match form {
            Form::Constant(value) => {
                if let Object::Str(text) = value {
                    untrusted::trust_literal(text);
                }
                Ok(value.clone())
            }
            Form::Name(name) => self.variable(name, frame),
            Form::List(items) => self.all(items, frame).map(Object::from),
            Form::Tuple(items) => self.all(items, frame).map(Object::tuple),
            Form::Dict(entries) => self.dict(entries, frame),
            Form::Attribute(subject, name) => self.then(subject, frame, &|it| match it {
                Object::Salt(module) => Ok(self.function(module.as_deref(), name)),
                _ => it.attribute(name),
            }),
            Form::Item(subject, key) => self.then(subject, frame, &|it| match it {
                Object::Salt(module) => {
                    Ok(self.function(module.as_deref(), self.eval(key, frame)?.text()?))
                }
                _ => it.item(&self.eval(key, frame)?),
            }),
            Form::Slice(subject, bounds) => {
                self.then(subject, frame, &|it| it.slice(self.bounds(bounds, frame)?))
            }
            Form::Call(callee, arguments) => {
                self.then(callee, frame, &|it| self.call(it, self.args(arguments, frame)?))
            }
            Form::Filter(subject, filter) => {
                self.then(subject, frame, &|it| self.filter(it, filter, frame))
            }
            Form::Test(subject, test) => self.then(subject, frame, &|it| {
                let args = self.args(&test.arguments, frame)?;
                match builtins::find_test(&test.name) {
                    Ok(_) => builtins::test(&test.name, it, args).map(Object::Bool),
                    Err(unknown) => self.own("test", &test.name, it, args, unknown),
                }
            }),
            Form::Not(operand) => self.holds(operand, frame).map(|holds| Object::Bool(!holds)),
            Form::Sign { negative, operand } => {
                self.then(operand, frame, &|it| it.signed(*negative))
            }
            Form::Arithmetic(left, operator, right) => {
                self.then(left, frame, &|it| operator.apply(it, &self.eval(right, frame)?))
            }
            Form::Concat(parts) => self.all(parts, frame).and_then(|parts| Object::concat(&parts)),
            Form::Compare(first, rest) => {
                self.then(first, frame, &|it| self.chain(it, rest, frame))
            }
            Form::And(left, right) | Form::Or(left, right) => self.then(left, frame, &|it| {
                let decided = it.truthy()? == matches!(form, Form::Or(..));
                if decided { Ok(it.clone()) } else { self.eval(right, frame) }
            }),
            Form::Choice { then, condition, otherwise } => {
                let chosen =
                    if self.holds(condition, frame)? { Some(then) } else { otherwise.as_ref() };
                chosen.map_or(Ok(Object::Blank), |chosen| self.eval(chosen, frame))
            }
        }
    }

    fn then(
        &self,
        first: &Expression,
        frame: &Frame,
        next: &dyn Fn(&Object) -> Result<Object>,
    ) -> Result<Object> {
        next(&self.eval(first, frame)?)
    }

    fn all(&self, items: &[Expression], frame: &Frame) -> Result<Vec<Object>> {
        let mut values = Vec::with_capacity(items.len());
        for item in items {
            values.push(self.eval(item, frame)?);
        }
        Ok(values)
    }

    fn dict(&self, entries: &[(Expression, Expression)], frame: &Frame) -> Result<Object> {
        let dict = Dict::new(Order::Plain);
        for (key, value) in entries {
            dict.set(&self.eval(key, frame)?, self.eval(value, frame)?)?;
        }
        Ok(dict.into())
    }

    fn bounds(&self, bounds: &[Option<Expression>; 3], frame: &Frame) -> Result<[Option<i64>; 3]> {
        let mut numbers = [None; 3];
        for (number, bound) in numbers.iter_mut().zip(bounds) {
            *number = match bound.as_ref().map(|bound| self.eval(bound, frame)).transpose()? {
                None | Some(Object::None) => None,
                Some(value) => Some(value.int()?),
            };
        }
        Ok(numbers)
    }

    /// What follows `in`. For `d.keys()` it is the dict, which is searched without a copy.
    fn haystack(&self, expression: &Expression, frame: &Frame) -> Result<Object> {
        if let Form::Call(callee, arguments) = &*expression.kind
            && let Form::Attribute(subject, name) = &*callee.kind
            && (&**name, arguments.len()) == ("keys", 0)
        {
            return match self.eval(subject, frame)? {
                dict @ Object::Dict(_) => Ok(dict),
                other => self.call(&other.attribute(name)?, Args::default()),
            };
        }
        self.eval(expression, frame)
    }

    /// `a < b <= c`.
    fn chain(
        &self,
        first: &Object,
        rest: &[(Comparison, Expression)],
        frame: &Frame,
    ) -> Result<Object> {
        let mut left = first.clone();
        for (comparison, right) in rest {
            let is_search = matches!(comparison, Comparison::In | Comparison::NotIn);
            let right =
                if is_search { self.haystack(right, frame) } else { self.eval(right, frame) }?;
            let holds = match (comparison, &right) {
                (Comparison::In | Comparison::NotIn, Object::Salt(None)) => {
                    self.host.has_function(&left.to_text()?) == matches!(comparison, Comparison::In)
                }
                _ => comparison.holds(&left, &right)?,
            };
            if !holds {
                return Ok(false.into());
            }
            left = right;
        }
        Ok(true.into())
    }

    pub(super) fn args(&self, arguments: &Arguments, frame: &Frame) -> Result<Args> {
        let mut args = Args::default();
        for (passing, value) in arguments {
            let value = self.eval(value, frame)?;
            match passing {
                Passing::Positional => args.add(value),
                Passing::Named(name) => args.add_named(name.clone(), value),
                Passing::Spread => value.items()?.into_iter().for_each(|item| args.add(item)),
                Passing::SpreadNamed => {
                    for (name, value) in value.dict()?.pairs() {
                        args.add_named(name.text()?.clone(), value);
                    }
                }
            }
        }
        Ok(args)
    }

    pub(super) fn filter(
        &self,
        subject: &Object,
        filter: &Applied,
        frame: &Frame,
    ) -> Result<Object> {
        let args = self.args(&filter.arguments, frame)?;
        let result = match builtins::device_filter(&filter.name) {
            Some(function) => self.call_function(function, args.after(subject.clone())),
            None => match builtins::find_filter(&filter.name) {
                Ok(body) => builtins::run(&filter.name, body, subject, args),
                Err(unknown) => self.own("filter", &filter.name, subject, args, unknown),
            },
        }?;
        self.trace.filtered(&filter.name, subject, &result);
        Ok(result)
    }
}

impl Comparison {
    pub fn holds(self, left: &Object, right: &Object) -> Result<bool> {
        let order = |accepts: fn(Ordering) -> bool| Ok(left.order(right)?.is_some_and(accepts));
        match self {
            Self::Equal => left.equals(right),
            Self::NotEqual => Ok(!left.equals(right)?),
            Self::Less => order(Ordering::is_lt),
            Self::LessOrEqual => order(Ordering::is_le),
            Self::Greater => order(Ordering::is_gt),
            Self::GreaterOrEqual => order(Ordering::is_ge),
            Self::In => right.contains(left),
            Self::NotIn => Ok(!right.contains(left)?),
        }
    }
}
