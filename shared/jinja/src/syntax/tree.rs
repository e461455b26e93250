//! The syntax tree.

use std::rc::Rc;
use std::sync::Arc;

use crate::object::{Object, Operator};

pub type Name = Rc<str>;
pub type Body = Vec<Statement>;

pub struct File {
    pub path: Arc<str>,
    pub body: Body,
    /// Every `{% block %}`, however deep.
    pub blocks: Vec<Rc<Block>>,
}

pub struct Statement {
    pub line: usize,
    pub kind: Tag,
}

pub enum Tag {
    Text(String),
    Print(Expression),
    Do(Expression),
    If {
        branches: Vec<(Expression, Body)>,
        otherwise: Body,
    },
    For(Rc<For>),
    Break,
    Continue,
    Set(Target, Expression),
    /// `{% set x %}`, `{% load_yaml as x %}` and their kin.
    Capture {
        target: Target,
        filters: Vec<Applied>,
        body: Body,
    },
    Filter {
        filters: Vec<Applied>,
        body: Body,
    },
    With {
        bindings: Vec<(Target, Expression)>,
        body: Body,
    },
    /// A tag that only wraps its body.
    Group(Body),
    Macro(Rc<Macro>),
    Call {
        callee: Expression,
        arguments: Arguments,
        caller: Rc<Macro>,
    },
    Import {
        path: Expression,
        with_context: bool,
        binding: Binding,
    },
    Include {
        paths: Expression,
        with_context: bool,
        ignore_missing: bool,
    },
    Extends(Expression),
    Block(Rc<Block>),
}

pub enum Binding {
    /// `import ... as name`; `import_yaml` and its kin pass the module through a filter.
    Module { name: Name, filter: Option<Applied> },
    /// `from ... import name as alias`.
    Names(Vec<(Name, Name)>),
}

pub struct For {
    pub target: Target,
    pub items: Expression,
    pub condition: Option<Expression>,
    pub recursive: bool,
    pub body: Body,
    pub otherwise: Body,
}

pub struct Macro {
    pub name: Name,
    pub parameters: Vec<(Name, Option<Expression>)>,
    pub body: Body,
    pub takes: Implicit,
}

/// The arguments that a macro accepts by naming them in its body.
#[derive(Clone, Copy, Default)]
pub struct Implicit {
    pub varargs: bool,
    pub kwargs: bool,
    pub caller: bool,
}

pub struct Block {
    pub name: Name,
    pub scoped: bool,
    pub body: Body,
}

pub enum Target {
    Name(Name),
    /// `namespace.attribute`.
    Attribute(Name, Name),
    Unpack(Vec<Target>),
}

pub struct Expression {
    pub line: usize,
    pub kind: Box<Form>,
}

pub enum Form {
    Constant(Object),
    Name(Name),
    List(Vec<Expression>),
    Tuple(Vec<Expression>),
    Dict(Vec<(Expression, Expression)>),
    Attribute(Expression, Name),
    Item(Expression, Expression),
    Slice(Expression, [Option<Expression>; 3]),
    Call(Expression, Arguments),
    Filter(Expression, Applied),
    Test(Expression, Applied),
    Not(Expression),
    Sign { negative: bool, operand: Expression },
    Arithmetic(Expression, Operator, Expression),
    Concat(Vec<Expression>),
    Compare(Expression, Vec<(Comparison, Expression)>),
    And(Expression, Expression),
    Or(Expression, Expression),
    Choice { then: Expression, condition: Expression, otherwise: Option<Expression> },
}

#[derive(Clone, Copy)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
}

/// A filter or a test, with its arguments.
pub struct Applied {
    pub name: Name,
    pub arguments: Arguments,
}

pub type Arguments = Vec<(Passing, Expression)>;

pub enum Passing {
    Positional,
    Named(Name),
    /// `*items`.
    Spread,
    /// `**entries`.
    SpreadNamed,
}
