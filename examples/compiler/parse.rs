//! The `parse` query: one item's tokens become a tree.

use crate::check::Type;
use crate::database::{Database, ItemId};
use crate::diagnostic::{Outcome, Problem};
use crate::evaluate::Value;
use crate::index::{Kind, Symbol};

pub type NodeId = usize;

/// An item's nodes lie together in the database, each after its operands.
#[derive(Clone, Copy)]
pub struct Syntax {
    pub first_node: NodeId,
    pub body: NodeId,
    pub first_parameter: usize,
    pub arity: usize,
    /// A constant's type is inferred.
    pub result: Option<Type>,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: Symbol,
    pub ty: Type,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub expression: Expression,
    pub token: usize,
    pub next_argument: Option<NodeId>,
    /// Set by `check`.
    pub ty: Type,
}

#[derive(Clone, Copy)]
pub enum Expression {
    Literal(Value),
    Binary(Operator, NodeId, NodeId),
    If(NodeId, NodeId, NodeId),
    /// `resolve` turns these two into the three below. A call holds its first argument.
    Name(Symbol),
    NamedCall(Symbol, Option<NodeId>),
    Parameter(usize),
    Constant(ItemId),
    Call(ItemId, Option<NodeId>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Equal,
    Less,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Database<'_> {
    pub fn parse(&mut self, item: ItemId) -> Outcome<Syntax> {
        self.query(
            self.queries.parse,
            item,
            |item| &mut item.syntax,
            |db| {
                let (first_node, first_parameter) = (db.nodes.len(), db.parameters.len());
                let at = &mut (db.items[item].token + 1);
                let result = match db.items[item].is_constant {
                    true => None,
                    false => Some(db.signature(at)?),
                };
                db.expect(at, Kind::Punctuation(b'='), "`=`")?;
                let body = db.expression(at, 0)?;
                db.expect(at, Kind::Punctuation(b';'), "`;`")?;
                let arity = db.parameters.len() - first_parameter;
                Ok(Syntax {
                    first_node,
                    body,
                    first_parameter,
                    arity,
                    result,
                })
            },
        )
    }

    fn signature(&mut self, at: &mut usize) -> Outcome<Type> {
        self.expect(at, Kind::Punctuation(b'('), "`(`")?;
        self.list(at, |db, at| {
            let Kind::Name(name) = db.tokens[*at].kind else {
                return Err(db.error(*at, Problem::Expected("a parameter")));
            };
            *at += 1;
            let ty = db.annotation(at)?;
            db.parameters.push(Parameter { name, ty });
            Ok(())
        })?;
        self.annotation(at)
    }

    fn annotation(&self, at: &mut usize) -> Outcome<Type> {
        self.expect(at, Kind::Punctuation(b':'), "`:`")?;
        if self.accept(at, Kind::Bool) {
            return Ok(Type::Bool);
        }
        self.expect(at, Kind::Int, "`int` or `bool`")
            .map(|()| Type::Int)
    }

    /// Takes in only the operators that bind more tightly than `floor`.
    fn expression(&mut self, at: &mut usize, floor: u8) -> Outcome<NodeId> {
        let mut left = self.deeper(*at, |db| db.operand(at))?;
        loop {
            let token = *at;
            let (operator, strength) = match self.tokens[token].kind {
                Kind::EqualEqual => (Operator::Equal, 1),
                Kind::Punctuation(b'<') => (Operator::Less, 1),
                Kind::Punctuation(b'+') => (Operator::Add, 2),
                Kind::Punctuation(b'-') => (Operator::Subtract, 2),
                Kind::Punctuation(b'*') => (Operator::Multiply, 3),
                Kind::Punctuation(b'/') => (Operator::Divide, 3),
                Kind::Punctuation(b'%') => (Operator::Remainder, 3),
                _ => return Ok(left),
            };
            if strength <= floor {
                return Ok(left);
            }
            *at += 1;
            let right = self.expression(at, strength)?;
            left = self.node(token, Expression::Binary(operator, left, right));
        }
    }

    fn operand(&mut self, at: &mut usize) -> Outcome<NodeId> {
        let token = *at;
        *at += 1;
        let expression = match self.tokens[token].kind {
            Kind::True => Expression::Literal(Value::Bool(true)),
            Kind::False => Expression::Literal(Value::Bool(false)),
            Kind::Number => {
                let digits = self.tokens[token].start as usize..self.tokens[token].end as usize;
                let number = self.source.text[digits].parse();
                let number = number.map_err(|_| self.error(token, Problem::Overflow))?;
                Expression::Literal(Value::Int(number))
            }
            Kind::Punctuation(b'(') => {
                let inner = self.expression(at, 0)?;
                return self
                    .expect(at, Kind::Punctuation(b')'), "`)`")
                    .map(|()| inner);
            }
            Kind::If => {
                let condition = self.expression(at, 0)?;
                self.expect(at, Kind::Then, "`then`")?;
                let yes = self.expression(at, 0)?;
                self.expect(at, Kind::Else, "`else`")?;
                Expression::If(condition, yes, self.expression(at, 0)?)
            }
            Kind::Name(name) if self.accept(at, Kind::Punctuation(b'(')) => {
                let (mut first, mut last) = (None, None::<NodeId>);
                self.list(at, |db, at| {
                    let argument = db.expression(at, 0)?;
                    match last.replace(argument) {
                        Some(previous) => db.nodes[previous].next_argument = last,
                        None => first = last,
                    }
                    Ok(())
                })?;
                Expression::NamedCall(name, first)
            }
            Kind::Name(name) => Expression::Name(name),
            _ => return Err(self.error(token, Problem::Expected("an expression"))),
        };
        Ok(self.node(token, expression))
    }

    /// Elements with commas between them, up to a closing parenthesis.
    fn list(
        &mut self,
        at: &mut usize,
        mut element: impl FnMut(&mut Self, &mut usize) -> Outcome<()>,
    ) -> Outcome<()> {
        while !self.accept(at, Kind::Punctuation(b')')) {
            element(self, at)?;
            if !self.accept(at, Kind::Punctuation(b',')) {
                return self.expect(at, Kind::Punctuation(b')'), "`,` or `)`");
            }
        }
        Ok(())
    }

    fn node(&mut self, token: usize, expression: Expression) -> NodeId {
        self.nodes.push(Node {
            expression,
            token,
            next_argument: None,
            ty: Type::Int,
        });
        self.nodes.len() - 1
    }

    fn accept(&self, at: &mut usize, kind: Kind) -> bool {
        let is_there = self.tokens[*at].kind == kind;
        *at += usize::from(is_there);
        is_there
    }

    fn expect(&self, at: &mut usize, kind: Kind, words: &'static str) -> Outcome<()> {
        match self.accept(at, kind) {
            true => Ok(()),
            false => Err(self.error(*at, Problem::Expected(words))),
        }
    }
}
