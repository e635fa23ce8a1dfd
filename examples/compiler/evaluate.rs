//! The `evaluate` query: a constant's value, by interpreting the functions that it calls.

use std::fmt;

use crate::database::{Database, ItemId};
use crate::diagnostic::{Outcome, Problem};
use crate::parse::{Expression, NodeId, Operator};

pub const MAX_CALLS: u32 = 10_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Int(i64),
    Bool(bool),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(number) => number.fmt(f),
            Self::Bool(truth) => truth.fmt(f),
        }
    }
}

impl Database<'_> {
    pub fn evaluate(&mut self, item: ItemId) -> Outcome<Value> {
        self.query(
            self.queries.evaluate,
            item,
            |item| &mut item.value,
            |db| db.run(item, db.stack.len()),
        )
    }

    /// The item's arguments are on the stack from `frame` on.
    fn run(&mut self, item: ItemId, frame: usize) -> Outcome<Value> {
        self.check(item)?;
        let body = self.resolve(item)?.body;
        let value = self.value_of(body, frame);
        self.stack.truncate(frame);
        value
    }

    fn value_of(&mut self, node: NodeId, frame: usize) -> Outcome<Value> {
        let token = self.nodes[node].token;
        self.deeper(token, |db| match db.nodes[node].expression {
            Expression::Literal(value) => Ok(value),
            Expression::Parameter(position) => Ok(db.stack[frame + position]),
            Expression::Constant(item) => db.evaluate(item),
            Expression::Binary(operator, left, right) => {
                let (left, right) = (db.value_of(left, frame)?, db.value_of(right, frame)?);
                apply(operator, left, right).map_err(|problem| db.error(token, problem))
            }
            Expression::If(condition, yes, no) => match db.value_of(condition, frame)? {
                Value::Bool(true) => db.value_of(yes, frame),
                _ => db.value_of(no, frame),
            },
            Expression::Call(_, _) if db.calls == MAX_CALLS => {
                Err(db.error(token, Problem::TooLong))
            }
            Expression::Call(function, mut next) => {
                db.calls += 1;
                let callee_frame = db.stack.len();
                while let Some(argument) = next {
                    let value = db.value_of(argument, frame)?;
                    db.stack.push(value);
                    next = db.nodes[argument].next_argument;
                }
                db.run(function, callee_frame)
            }
            Expression::Name(_) | Expression::NamedCall(..) => unreachable!("`resolve` ran first"),
        })
    }
}

fn apply(operator: Operator, left: Value, right: Value) -> Result<Value, Problem> {
    // `check` lets only `==` have other operands.
    let (Value::Int(a), Value::Int(b)) = (left, right) else {
        return Ok(Value::Bool(left == right));
    };
    let number = match operator {
        Operator::Equal => return Ok(Value::Bool(a == b)),
        Operator::Less => return Ok(Value::Bool(a < b)),
        Operator::Divide | Operator::Remainder if b == 0 => return Err(Problem::DivisionByZero),
        Operator::Add => a.checked_add(b),
        Operator::Subtract => a.checked_sub(b),
        Operator::Multiply => a.checked_mul(b),
        Operator::Divide => a.checked_div(b),
        Operator::Remainder => a.checked_rem(b),
    };
    number.map(Value::Int).ok_or(Problem::Overflow)
}
