//! The grammar of expressions. Precedence is Jinja's, which is not quite Python's: `~` binds
//! tighter than `+`, `**` groups to the left, and a filter applies to a negated operand.

use super::lexer::Token;
use super::parser::Parser;
use super::tree::{Applied, Arguments, Comparison, Expression, Form, Name, Passing};
use crate::error::{Result, refuse};
use crate::limits::CHAIN_LINKS;
use crate::object::{Object, Operator};

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Any,
    Or,
    And,
    Not,
    Compare,
    Sum,
    Concat,
    Product,
    Power,
}

fn at(line: usize, form: Form) -> Expression {
    Expression { line, kind: Box::new(form) }
}

fn arithmetic(symbol: &str) -> Option<(Operator, Precedence)> {
    Some(match symbol {
        "+" => (Operator::Add, Precedence::Sum),
        "-" => (Operator::Subtract, Precedence::Sum),
        "*" => (Operator::Multiply, Precedence::Product),
        "/" => (Operator::Divide, Precedence::Product),
        "//" => (Operator::FloorDivide, Precedence::Product),
        "%" => (Operator::Modulo, Precedence::Product),
        "**" => (Operator::Power, Precedence::Power),
        _ => return None,
    })
}

impl Parser<'_> {
    /// An expression, or several with commas between them.
    pub fn tuple(&mut self) -> Result<Expression> {
        self.tuple_of(Self::expression)
    }

    /// The same where a following `if` belongs to the tag.
    pub fn tuple_without_choice(&mut self) -> Result<Expression> {
        self.tuple_of(|parser| parser.binary(Precedence::Any))
    }

    fn tuple_of(&mut self, item: fn(&mut Self) -> Result<Expression>) -> Result<Expression> {
        let first = item(self)?;
        if !self.sees(",") {
            return Ok(first);
        }
        let (line, mut items) = (first.line, vec![first]);
        while self.eat(",") && !self.at_close() && !self.sees(")") {
            items.push(item(self)?);
        }
        Ok(at(line, Form::Tuple(items)))
    }

    pub fn expression(&mut self) -> Result<Expression> {
        let links = self.links;
        let mut then = self.binary(Precedence::Any)?;
        while self.eat("if") {
            self.link()?;
            let condition = self.binary(Precedence::Any)?;
            let otherwise = if self.eat("else") { Some(self.expression()?) } else { None };
            then = at(then.line, Form::Choice { then, condition, otherwise });
        }
        self.links = links;
        Ok(then)
    }

    fn link(&mut self) -> Result<()> {
        self.links += 1;
        if self.links > CHAIN_LINKS {
            refuse!("an expression has more than {CHAIN_LINKS} operators in a row: split it");
        }
        Ok(())
    }

    /// Operands joined by operators that bind tighter than `floor`.
    fn binary(&mut self, floor: Precedence) -> Result<Expression> {
        let (line, links) = (self.line(), self.links);
        let mut left = if floor <= Precedence::Not && self.eat("not") {
            self.link()?;
            at(line, Form::Not(self.binary(Precedence::Not)?))
        } else {
            self.unary()?
        };
        loop {
            let line = self.line();
            let form = if floor < Precedence::Or && self.eat("or") {
                Form::Or(left, self.binary(Precedence::Or)?)
            } else if floor < Precedence::And && self.eat("and") {
                Form::And(left, self.binary(Precedence::And)?)
            } else if floor < Precedence::Concat && self.sees("~") {
                self.concat(left)?
            } else if let Some((operator, precedence)) = arithmetic(self.spelling(0))
                && floor < precedence
            {
                self.advance();
                Form::Arithmetic(left, operator, self.binary(precedence)?)
            } else if floor < Precedence::Compare
                && let Some(first) = self.comparison()
            {
                self.comparisons(left, first)?
            } else {
                self.links = links;
                return Ok(left);
            };
            self.link()?;
            left = at(line, form);
        }
    }

    fn concat(&mut self, first: Expression) -> Result<Form> {
        let mut parts = vec![first];
        while self.eat("~") {
            parts.push(self.binary(Precedence::Concat)?);
        }
        Ok(Form::Concat(parts))
    }

    fn comparison(&mut self) -> Option<Comparison> {
        let comparison = match self.spelling(0) {
            "==" => Comparison::Equal,
            "!=" => Comparison::NotEqual,
            "<" => Comparison::Less,
            "<=" => Comparison::LessOrEqual,
            ">" => Comparison::Greater,
            ">=" => Comparison::GreaterOrEqual,
            "in" => Comparison::In,
            _ => return self.eat_pair("not", "in").then_some(Comparison::NotIn),
        };
        self.advance();
        Some(comparison)
    }

    fn comparisons(&mut self, left: Expression, first: Comparison) -> Result<Form> {
        let mut rest = vec![(first, self.binary(Precedence::Compare)?)];
        while let Some(next) = self.comparison() {
            rest.push((next, self.binary(Precedence::Compare)?));
        }
        Ok(Form::Compare(left, rest))
    }

    fn unary(&mut self) -> Result<Expression> {
        let mut operand = self.signed()?;
        loop {
            let line = self.line();
            operand = if self.eat("|") {
                at(line, Form::Filter(operand, self.filter()?))
            } else if self.eat("is") {
                let negated = self.eat("not");
                let test = at(line, Form::Test(operand, self.test()?));
                if negated { at(line, Form::Not(test)) } else { test }
            } else if self.sees("(") {
                at(line, Form::Call(operand, self.arguments()?))
            } else {
                return Ok(operand);
            };
            self.link()?;
        }
    }

    /// An operand with its signs, lookups and calls.
    fn signed(&mut self) -> Result<Expression> {
        self.enter()?;
        let (line, negative) = (self.line(), self.eat("-"));
        let form = if negative || self.eat("+") {
            Form::Sign { negative, operand: self.signed()? }
        } else {
            self.primary()?
        };
        let operand = self.postfix(at(line, form))?;
        self.leave();
        Ok(operand)
    }

    fn postfix(&mut self, mut operand: Expression) -> Result<Expression> {
        loop {
            let line = self.line();
            let form = if self.eat(".") {
                match self.ahead(0) {
                    Token::Literal(Object::Int(_)) => {
                        Form::Item(operand, at(line, self.primary()?))
                    }
                    _ => Form::Attribute(operand, self.name()?),
                }
            } else if self.eat("[") {
                self.subscript(operand)?
            } else if self.sees("(") {
                Form::Call(operand, self.arguments()?)
            } else {
                return Ok(operand);
            };
            self.link()?;
            operand = at(line, form);
        }
    }

    fn subscript(&mut self, operand: Expression) -> Result<Form> {
        let mut bounds = [None, None, None];
        if !self.sees(":") {
            let index = self.tuple()?;
            if self.eat("]") {
                return Ok(Form::Item(operand, index));
            }
            bounds[0] = Some(index);
        }
        for bound in &mut bounds[1..] {
            if self.eat(":") && !self.sees(":") && !self.sees("]") {
                *bound = Some(self.expression()?);
            }
        }
        self.expect("]")?;
        Ok(Form::Slice(operand, bounds))
    }

    fn primary(&mut self) -> Result<Form> {
        if self.eat_pair("(", ")") {
            Ok(Form::Tuple(Vec::new()))
        } else if self.eat("(") {
            let inner = self.tuple()?;
            self.expect(")")?;
            Ok(*inner.kind)
        } else if self.eat("[") {
            let mut items = Vec::new();
            self.list("]", &mut |parser| parser.expression().map(|item| items.push(item)))?;
            Ok(Form::List(items))
        } else if self.eat("{") {
            let mut entries = Vec::new();
            self.list("}", &mut |parser| {
                let key = parser.expression()?;
                parser.expect(":")?;
                entries.push((key, parser.expression()?));
                Ok(())
            })?;
            Ok(Form::Dict(entries))
        } else {
            self.atom()
        }
    }

    fn atom(&mut self) -> Result<Form> {
        let form = match self.ahead(0).clone() {
            Token::Literal(Object::Str(_)) => {
                let mut joined = String::new();
                while let Token::Literal(Object::Str(part)) = self.ahead(0) {
                    joined.push_str(part);
                    self.advance();
                }
                return Ok(Form::Constant(joined.into()));
            }
            Token::Literal(number) => Form::Constant(number),
            Token::Word("true" | "True") => Form::Constant(true.into()),
            Token::Word("false" | "False") => Form::Constant(false.into()),
            Token::Word("none" | "None") => Form::Constant(Object::None),
            Token::Word(name) => {
                self.implicit.varargs |= name == "varargs";
                self.implicit.kwargs |= name == "kwargs";
                self.implicit.caller |= name == "caller";
                Form::Name(name.into())
            }
            _ => return Err(self.unexpected("an expression")),
        };
        self.advance();
        Ok(form)
    }

    /// The brackets of a call, if they are next.
    fn arguments(&mut self) -> Result<Arguments> {
        let mut arguments = Vec::new();
        if self.eat("(") {
            self.enter()?;
            self.list(")", &mut |parser| {
                let passing = parser.passing()?;
                arguments.push((passing, parser.expression()?));
                Ok(())
            })?;
            self.leave();
        }
        Ok(arguments)
    }

    fn passing(&mut self) -> Result<Passing> {
        Ok(if self.eat("*") {
            Passing::Spread
        } else if self.eat("**") {
            Passing::SpreadNamed
        } else if self.spelling(1) == "=" {
            let name = self.name()?;
            self.advance();
            Passing::Named(name)
        } else {
            Passing::Positional
        })
    }

    pub fn filter(&mut self) -> Result<Applied> {
        Ok(Applied { name: self.name()?, arguments: self.arguments()? })
    }

    /// A test, whose one argument needs no brackets: `is divisibleby 3`.
    fn test(&mut self) -> Result<Applied> {
        let name: Name = self.name()?;
        let bare_argument = match self.ahead(0) {
            Token::Word(word) => !matches!(*word, "else" | "or" | "and" | "if" | "is"),
            Token::Literal(_) | Token::Symbol("[" | "{") => true,
            _ => false,
        };
        let arguments = match bare_argument {
            true => vec![(Passing::Positional, self.signed()?)],
            false => self.arguments()?,
        };
        Ok(Applied { name, arguments })
    }
}
