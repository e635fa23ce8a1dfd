//! Exact fractions, so that a rise of just the limit passes and one more does not, at any size.

use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};
use pmcount::__program::Grouped;
use pmcount::{Unit, bench};
use serde::Serialize;

use super::output;

pub type Number = BigRational;

pub fn whole(number: u64) -> Number {
    Number::from_integer(number.into())
}

/// Reads digits with an optional fraction, and nothing else.
pub fn decimal(text: &str) -> Option<Number> {
    let (integer, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = format!("{integer}{fraction}");
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let scale = whole(10).pow(fraction.len().try_into().ok()?);
    Some(Number::from_integer(digits.parse().ok()?) / scale)
}

/// The figure as its digits spell it.
pub fn of(figure: bench::Figure) -> Number {
    decimal(&figure.to_string()).expect("a figure prints as plain digits")
}

pub fn approximate(number: &Number) -> f64 {
    number.to_f64().unwrap_or(f64::MAX)
}

/// The size of a number, without its sign.
pub fn quantity(number: &Number, unit: Option<Unit>) -> String {
    let (size, unit) = (number.abs(), unit.unwrap_or(Unit::Count));
    let is_time = unit == Unit::Nanoseconds;
    match size.round().to_u64() {
        Some(rounded) if size.is_integer() || (is_time && rounded >= 1000) => {
            output::quantity(rounded, unit)
        }
        _ => fractional(&size) + if is_time { " ns" } else { "" },
    }
}

/// Two decimals, or more where a number would otherwise look like 0.
fn fractional(number: &Number) -> String {
    let size = approximate(number).abs();
    let decimals = if size > 0.0 && size < 0.01 {
        (1.0 - size.log10().floor()).min(20.0) as usize
    } else {
        2
    };
    Grouped(format_args!("{size:.decimals$}")).to_string()
}

pub fn signed(number: &Number, unit: Option<Unit>) -> String {
    format!("{}{}", sign(number), quantity(number, unit))
}

pub fn signed_percent(percent: &Number) -> String {
    format!("{}{}%", sign(percent), fractional(percent))
}

fn sign(number: &Number) -> &'static str {
    if number.is_zero() {
        ""
    } else if number.is_negative() {
        "-"
    } else {
        "+"
    }
}

/// A number for JSON, which is exact if it is whole.
#[derive(Serialize)]
#[serde(untagged)]
pub enum JsonNumber {
    Whole(i128),
    Real(f64),
}

impl JsonNumber {
    pub fn of(number: &Number) -> Self {
        let whole = number.to_i128().filter(|_| number.is_integer());
        whole.map_or_else(|| Self::Real(approximate(number)), Self::Whole)
    }
}
