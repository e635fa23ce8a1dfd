//! The value of `--max-increase`.

use std::fmt;
use std::str::FromStr;

use num_traits::Zero;

use super::number::{self, Number};

const LONGEST: usize = 64;

#[derive(Clone)]
pub struct Limit {
    text: String,
    size: Number,
    is_percent: bool,
}

impl Limit {
    /// If the old value is 0, any rise exceeds a limit that is a percentage.
    pub fn is_exceeded(&self, old: &Number, new: &Number) -> bool {
        if self.is_percent {
            (new - old) * number::whole(100) > old * &self.size
        } else {
            new - old > self.size
        }
    }

    /// A note for an amount that may be meant as a percentage: one below 1, or one under which a
    /// figure has passed with a `largest_rise` of more than that many percent.
    pub fn doubt(&self, largest_rise: Option<Number>) -> Option<String> {
        if self.is_percent || self.size.is_zero() {
            return None;
        }
        let percent = if self.size < number::whole(1) {
            number::approximate(&(&self.size * number::whole(100))).to_string()
        } else {
            largest_rise.filter(|rise| *rise > self.size)?;
            self.text.clone()
        };
        Some(format!(
            "the limit {self} is an amount, in each event's unit; for a percentage, write `{percent}%`"
        ))
    }
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let percent = text.strip_suffix('%').map(str::trim_end);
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
