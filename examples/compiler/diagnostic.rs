//! What can be wrong with a program, and where.

use crate::check::Type;
use crate::database::{MAX_DEPTH, Source};
use crate::evaluate::MAX_CALLS;

pub type Outcome<T> = Result<T, Diagnostic>;

#[derive(Clone, Copy, PartialEq)]
pub struct Diagnostic {
    pub start: u32,
    pub end: u32,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("this character has no meaning")]
    Character,
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("this name is already defined")]
    Duplicate,
    #[error("this name is not defined")]
    Undefined,
    #[error("a function must be called")]
    NotAValue,
    #[error("only a function can be called")]
    NotAFunction,
    #[error("expected {expected} argument(s), found {found}")]
    Arity { expected: usize, found: usize },
    #[error("expected {expected}, found {found}")]
    Mismatch { expected: Type, found: Type },
    #[error("this constant depends on itself")]
    Cycle,
    #[error("division by zero")]
    DivisionByZero,
    #[error("the number does not fit in 64 bits")]
    Overflow,
    #[error("nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the module makes more than {MAX_CALLS} calls")]
    TooLong,
}

impl Diagnostic {
    pub fn render(&self, source: &Source) -> String {
        let (before, rest) = source.text.split_at(self.start as usize);
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|it| *it != '\n').count() + 1;
        let place = match &rest[..(self.end - self.start) as usize] {
            "" => "the end".to_owned(),
            text => format!("`{}`", text.escape_debug()),
        };
        let (file, problem) = (source.name.escape_debug(), self.problem);
        format!("{file}:{line}:{column}: error at {place}: {problem}")
    }
}
