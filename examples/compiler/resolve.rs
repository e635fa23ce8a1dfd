//! The `resolve` query: each name in an item becomes a parameter, a constant or a function.

use crate::database::{Database, ItemId};
use crate::diagnostic::{Outcome, Problem};
use crate::index::{Spelling, Symbol};
use crate::parse::{Expression, Syntax};

/// How an item is found by its name.
#[derive(Clone, Copy)]
pub enum Lookup {
    Table,
    /// The planted regression: the same answers, by comparing the name with every item's.
    Scan,
}

impl Database<'_> {
    pub fn resolve(&mut self, item: ItemId) -> Outcome<Syntax> {
        self.query(
            self.queries.resolve,
            item,
            |item| &mut item.resolved,
            |db| {
                let syntax = db.parse(item)?;
                for node in syntax.first_node..=syntax.body {
                    let resolved = db.bind(db.nodes[node].expression, syntax);
                    db.nodes[node].expression =
                        resolved.map_err(|problem| db.error(db.nodes[node].token, problem))?;
                }
                Ok(syntax)
            },
        )
    }

    fn bind(&self, expression: Expression, syntax: Syntax) -> Result<Expression, Problem> {
        let (Expression::Name(name) | Expression::NamedCall(name, _)) = expression else {
            return Ok(expression);
        };
        let parameters = &self.parameters[syntax.first_parameter..][..syntax.arity];
        if let Some(position) = parameters.iter().rposition(|it| it.name == name) {
            return match expression {
                Expression::Name(_) => Ok(Expression::Parameter(position)),
                _ => Err(Problem::NotAFunction),
            };
        }
        let item = self.find_item(name).ok_or(Problem::Undefined)?;
        match (expression, self.items[item].is_constant) {
            (Expression::NamedCall(_, arguments), false) => Ok(Expression::Call(item, arguments)),
            (Expression::NamedCall(..), true) => Err(Problem::NotAFunction),
            (_, true) => Ok(Expression::Constant(item)),
            (_, false) => Err(Problem::NotAValue),
        }
    }

    fn find_item(&self, name: Symbol) -> Option<ItemId> {
        match self.lookup {
            Lookup::Table => self.symbols.item(name),
            Lookup::Scan => {
                let spelling = |symbol| Spelling(self.symbols.text(symbol));
                self.items
                    .iter()
                    .position(|item| spelling(item.name) == spelling(name))
            }
        }
    }
}
