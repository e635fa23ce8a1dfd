//! One module's tables, and the memoizing that every query goes through.

use pmcount::{Label, Profiler};

use crate::check::Type;
use crate::diagnostic::{Diagnostic, Outcome, Problem};
use crate::evaluate::Value;
use crate::index::{Symbol, Symbols, Token};
use crate::parse::{Node, Parameter, Syntax};
use crate::resolve::Lookup;

/// Expressions, calls and queries inside one another, all told.
pub const MAX_DEPTH: usize = 2000;

pub struct Source {
    pub name: String,
    pub text: String,
}

/// The label of each query. Making a label takes a lock, so they are made once.
#[derive(Clone, Copy)]
pub struct Queries {
    pub index: Label,
    pub compile: Label,
    pub parse: Label,
    pub resolve: Label,
    pub check: Label,
    pub evaluate: Label,
}

impl Queries {
    pub fn new(profiler: &Profiler) -> Self {
        Self {
            index: profiler.label("index"),
            compile: profiler.label("compile"),
            parse: profiler.label("parse"),
            resolve: profiler.label("resolve"),
            check: profiler.label("check"),
            evaluate: profiler.label("evaluate"),
        }
    }
}

pub type ItemId = usize;

/// A function or a constant, and what each query has found out about it.
pub struct Item {
    pub name: Symbol,
    /// The name again, as the argument of its spans.
    pub key: Label,
    pub is_constant: bool,
    /// The position of its name among the tokens.
    pub token: usize,
    pub syntax: Memo<Syntax>,
    pub resolved: Memo<Syntax>,
    pub ty: Memo<Type>,
    pub value: Memo<Value>,
}

#[derive(Clone, Copy)]
pub enum Memo<T> {
    Unasked,
    Running,
    Done(Outcome<T>),
}

pub struct Database<'a> {
    pub source: &'a Source,
    pub profiler: &'a Profiler,
    pub queries: Queries,
    pub key: Label,
    pub lookup: Lookup,
    pub symbols: Symbols<'a>,
    pub tokens: Vec<Token>,
    pub items: Vec<Item>,
    pub nodes: Vec<Node>,
    pub parameters: Vec<Parameter>,
    /// The arguments of the calls that are being evaluated.
    pub stack: Vec<Value>,
    pub calls: u32,
    pub indexed: Outcome<()>,
    depth: usize,
}

impl<'a> Database<'a> {
    /// Reserves the tables now. What `malloc` costs depends on what other threads did before, so a
    /// query that called it would not count the same each time.
    pub fn new(
        source: &'a Source,
        profiler: &'a Profiler,
        queries: Queries,
        lookup: Lookup,
    ) -> Self {
        let bytes = source.text.len();
        Self {
            source,
            profiler,
            queries,
            key: profiler.label(&source.name),
            lookup,
            symbols: Symbols::with_capacity(bytes / 2),
            tokens: Vec::with_capacity(bytes + 1),
            items: Vec::with_capacity(source.text.matches(';').count()),
            nodes: Vec::with_capacity(bytes),
            parameters: Vec::with_capacity(bytes / 6),
            stack: Vec::with_capacity(256),
            calls: 0,
            indexed: Ok(()),
            depth: 0,
        }
    }

    /// Answers from `memo`, or else runs `compute` in a span.
    pub fn query<T: Copy>(
        &mut self,
        label: Label,
        item: ItemId,
        memo: impl Fn(&mut Item) -> &mut Memo<T>,
        compute: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        let name = self.items[item].token;
        match memo(&mut self.items[item]) {
            Memo::Done(outcome) => return *outcome,
            Memo::Running => return Err(self.error(name, Problem::Cycle)),
            unasked => *unasked = Memo::Running,
        }
        let _span = self.profiler.span_with(label, self.items[item].key);
        let outcome = self.deeper(name, compute);
        *memo(&mut self.items[item]) = Memo::Done(outcome);
        outcome
    }

    /// Checks every item, and evaluates the constants.
    pub fn compile(&mut self) {
        let _span = self.profiler.span_with(self.queries.compile, self.key);
        if self.indexed.is_ok() {
            for item in 0..self.items.len() {
                // The memos keep any error for `diagnostics`.
                if self.check(item).is_ok() && self.items[item].is_constant {
                    let _ = self.evaluate(item);
                }
            }
        }
    }

    /// Runs a recursive step, unless that would endanger the stack.
    pub fn deeper<T>(
        &mut self,
        token: usize,
        step: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.error(token, Problem::TooDeep));
        }
        self.depth += 1;
        let outcome = step(self);
        self.depth -= 1;
        outcome
    }

    pub fn error(&self, token: usize, problem: Problem) -> Diagnostic {
        let Token { start, end, .. } = self.tokens[token];
        Diagnostic {
            start,
            end,
            problem,
        }
    }

    pub fn constants(&self) -> impl Iterator<Item = (&str, Value)> {
        self.items.iter().filter_map(|item| match item.value {
            Memo::Done(Ok(value)) => Some((self.symbols.text(item.name), value)),
            _ => None,
        })
    }

    /// Each error once, though it also fails every query that depends on the faulty item.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let of_items = self
            .items
            .iter()
            .filter_map(|item| match (item.ty, item.value) {
                (Memo::Done(Err(error)), _) | (_, Memo::Done(Err(error))) => Some(error),
                _ => None,
            });
        let mut errors: Vec<_> = of_items.chain(self.indexed.err()).collect();
        errors.sort_by_key(|error| error.start);
        errors.dedup();
        errors
    }
}
