//! Exact fractions, so that a rise of just the limit passes and one more does not, at any size.

use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive, Zero};
use pmcount::__program::Grouped;
use pmcount::Unit;

use crate::shared::output;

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
pub fn fractional(number: &Number) -> String {
    let size = approximate(number).abs();
    let decimals = if size > 0.0 && size < 0.01 {
        (1.0 - size.log10().floor()).min(20.0) as usize
    } else {
        2
    };
    Grouped(format_args!("{size:.decimals$}")).to_string()
}

pub fn sign(number: &Number) -> &'static str {
    if number.is_zero() {
        ""
    } else if number.is_negative() {
        "-"
    } else {
        "+"
    }
}
