//! One value of `--max-increase`: how much a figure may rise, and which figures are meant.

use std::fmt;
use std::str::FromStr;

use num_traits::Zero;

use crate::shared::number::{self, Number};

const LONGEST: usize = 64;
const EXPECTED: &str = "expected a percentage such as `1%` or `0.5%`, an amount such as `500`, or \
                        their sum such as `1%+50`, with no sign or unit";

#[derive(Clone)]
pub struct Limit {
    /// What stands before `=`. Only the files can tell whether that is a name or an event.
    pub scope: Option<String>,
    /// What stands after it.
    pub size: String,
    percent: Option<Number>,
    amount: Number,
}

impl Limit {
    /// If the old value is 0, any rise exceeds a limit that is a percentage.
    pub fn is_exceeded(&self, old: &Number, new: &Number) -> bool {
        let share = self
            .percent
            .as_ref()
            .map(|it| old * it / number::whole(100));
        new - old > share.unwrap_or_default() + &self.amount
    }

    /// A note for an amount that may be meant as a percentage: one below 1, or one under which a
    /// figure has passed with a `largest_rise` of more than that many percent.
    pub fn doubt(&self, largest_rise: Option<Number>) -> Option<String> {
        if self.percent.is_some() || self.amount.is_zero() {
            return None;
        }
        let percent = if self.amount < number::whole(1) {
            number::approximate(&(&self.amount * number::whole(100))).to_string()
        } else {
            largest_rise.filter(|rise| *rise > self.amount)?;
            self.size.clone()
        };
        Some(format!(
            "the limit {self} is an amount, in each event's unit; for a percentage, write `{percent}%`"
        ))
    }
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Names and events may hold `=` too.
        let (scope, size) = match text.rsplit_once('=') {
            Some((scope, size)) => (Some(scope.trim()), size.trim()),
            None => (None, text.trim()),
        };
        if scope == Some("") {
            return Err("expected a benchmark, a label or an event before `=`");
        }
        let (mut percent, mut amount) = (None, None);
        for term in size.split('+').map(str::trim) {
            let (slot, digits) = match term.strip_suffix('%') {
                Some(digits) => (&mut percent, digits.trim_end()),
                None => (&mut amount, term),
            };
            if slot.is_some() || digits.len() > LONGEST {
                return Err(EXPECTED);
            }
            *slot = Some(number::decimal(digits).ok_or(EXPECTED)?);
        }
        Ok(Self {
            scope: scope.map(str::to_owned),
            size: size.to_owned(),
            percent,
            amount: amount.unwrap_or_default(),
        })
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.scope {
            Some(scope) => write!(f, "{scope}={}", self.size),
            None => f.write_str(&self.size),
        }
    }
}
