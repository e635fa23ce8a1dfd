//! The `check` query: an item's type, which for a constant may need those of other constants.

use std::fmt;

use crate::database::{Database, ItemId};
use crate::diagnostic::{Outcome, Problem};
use crate::evaluate::Value;
use crate::parse::{Expression, NodeId, Operator, Syntax};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Int,
    Bool,
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Int => "int",
            Self::Bool => "bool",
        })
    }
}

impl Database<'_> {
    pub fn check(&mut self, item: ItemId) -> Outcome<Type> {
        self.query(
            self.queries.check,
            item,
            |item| &mut item.ty,
            |db| {
                let syntax = db.resolve(item)?;
                for node in syntax.first_node..=syntax.body {
                    db.nodes[node].ty = db.infer(node, syntax)?;
                }
                db.require(
                    syntax.body,
                    syntax.result.unwrap_or(db.nodes[syntax.body].ty),
                )
            },
        )
    }

    /// The node's operands have their types already.
    fn infer(&mut self, node: NodeId, syntax: Syntax) -> Outcome<Type> {
        match self.nodes[node].expression {
            Expression::Literal(Value::Int(_)) => Ok(Type::Int),
            Expression::Literal(Value::Bool(_)) => Ok(Type::Bool),
            Expression::Parameter(position) => {
                Ok(self.parameters[syntax.first_parameter + position].ty)
            }
            Expression::Constant(item) => self.check(item),
            Expression::Binary(Operator::Equal, left, right) => {
                self.require(right, self.nodes[left].ty).map(|_| Type::Bool)
            }
            Expression::Binary(operator, left, right) => {
                self.require(left, Type::Int)?;
                self.require(right, Type::Int)?;
                Ok(if operator == Operator::Less {
                    Type::Bool
                } else {
                    Type::Int
                })
            }
            Expression::If(condition, yes, no) => {
                self.require(condition, Type::Bool)?;
                self.require(no, self.nodes[yes].ty)
            }
            Expression::Call(function, first) => self.infer_call(node, function, first),
            Expression::Name(_) | Expression::NamedCall(..) => unreachable!("`resolve` ran first"),
        }
    }

    /// Needs only the function's signature, so functions may call each other in a circle.
    fn infer_call(
        &mut self,
        call: NodeId,
        function: ItemId,
        first: Option<NodeId>,
    ) -> Outcome<Type> {
        let callee = self.parse(function)?;
        let arguments = std::iter::successors(first, |it| self.nodes[*it].next_argument);
        let (expected, found) = (callee.arity, arguments.clone().count());
        let error = |problem| self.error(self.nodes[call].token, problem);
        if expected != found {
            return Err(error(Problem::Arity { expected, found }));
        }
        for (argument, parameter) in arguments.zip(&self.parameters[callee.first_parameter..]) {
            self.require(argument, parameter.ty)?;
        }
        callee.result.ok_or_else(|| error(Problem::NotAFunction))
    }

    fn require(&self, node: NodeId, expected: Type) -> Outcome<Type> {
        match self.nodes[node].ty {
            found if found == expected => Ok(found),
            found => Err(self.error(
                self.nodes[node].token,
                Problem::Mismatch { expected, found },
            )),
        }
    }
}
