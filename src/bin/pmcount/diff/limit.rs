//! The value of `--max-increase`.

use std::fmt;
use std::str::FromStr;

use super::number::{self, Number};

const LONGEST: usize = 64;

#[derive(Clone)]
pub struct Limit {
    text: String,
    size: Number,
    is_percent: bool,
}

impl Limit {
    /// No percentage of 0 allows any rise.
    pub fn is_exceeded(&self, old: &Number, new: &Number) -> bool {
        if self.is_percent {
            (new - old) * number::whole(100) > old * &self.size
        } else {
            new - old > self.size
        }
    }
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let percent = text.strip_suffix('%');
        let size = Some(percent.unwrap_or(text))
            .filter(|digits| digits.len() <= LONGEST)
            .and_then(number::decimal)
            .ok_or(
                "expected a percentage such as `1%` or `0.5%`, or an amount such as `500`, with \
                 no sign or unit",
            )?;
        Ok(Self {
            text: text.to_owned(),
            size,
            is_percent: percent.is_some(),
        })
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
