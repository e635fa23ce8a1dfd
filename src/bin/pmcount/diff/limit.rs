//! One value of `--max-increase`: how much a figure may rise, and which figures are meant.

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use num_traits::Zero;
use pmcount::Unit;

use crate::shared::number::{self, Number};

/// How far a change of layout alone may move modelled cycles. docs/figures.md has the evidence.
const LAYOUT_PERCENT: u64 = 15;
const LAYOUT_CYCLES: u64 = 50;
const LONGEST: usize = 64;
const EXPECTED: &str = "expected a percentage such as `1%` or `0.5%`, an amount such as `500`, \
                        `1,000` or `10ms`, or their sum such as `1%+50`, with no sign";
/// Each comes before those that it ends with.
const UNITS: [(&str, Unit, u64); 10] = [
    ("ns", Unit::Nanoseconds, 1),
    ("us", Unit::Nanoseconds, 1_000),
    ("\u{b5}s", Unit::Nanoseconds, 1_000),
    ("\u{3bc}s", Unit::Nanoseconds, 1_000),
    ("ms", Unit::Nanoseconds, 1_000_000),
    ("s", Unit::Nanoseconds, 1_000_000_000),
    ("kib", Unit::Bytes, 1 << 10),
    ("mib", Unit::Bytes, 1 << 20),
    ("gib", Unit::Bytes, 1 << 30),
    ("b", Unit::Bytes, 1),
];

#[derive(Clone)]
pub struct Limit {
    /// What stands before `=`. Only the files can tell whether that is a name or an event.
    pub scope: Option<String>,
    /// What stands after it.
    pub size: String,
    /// The unit that the amount was written with. The limit is then only for events of that unit.
    pub unit: Option<Unit>,
    percent: Option<Number>,
    amount: Number,
    widened: OnceLock<Box<Limit>>,
}

impl Limit {
    /// The limit for the modelled cycles of a benchmark whose instructions have this one.
    pub fn widened(&self) -> &Self {
        self.widened.get_or_init(|| {
            let percent = self.percent.clone().unwrap_or_default() + number::whole(LAYOUT_PERCENT);
            let amount = &self.amount + number::whole(LAYOUT_CYCLES);
            let [share, more] = [&percent, &amount].map(number::approximate);
            Box::new(Self {
                size: format!("{share}%+{more}"),
                percent: Some(percent),
                amount,
                widened: OnceLock::new(),
                ..self.clone()
            })
        })
    }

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
        if self.percent.is_some() || self.unit.is_some() || self.amount.is_zero() {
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
            let is_repeated = match term.strip_suffix('%').map(str::trim_end) {
                _ if term.len() > LONGEST => return Err(EXPECTED),
                // Many people would write 1.5% as `1,500%`.
                Some(digits) if digits.contains(',') && !digits.contains('.') => {
                    return Err(EXPECTED);
                }
                Some(digits) => {
                    (percent.replace(grouped_decimal(digits).ok_or(EXPECTED)?)).is_some()
                }
                None => amount.replace(amount_in(term).ok_or(EXPECTED)?).is_some(),
            };
            if is_repeated {
                return Err(EXPECTED);
            }
        }
        let (amount, unit) = amount.unwrap_or_default();
        Ok(Self {
            unit,
            scope: scope.map(str::to_owned),
            size: size.to_owned(),
            percent,
            amount,
            widened: OnceLock::new(),
        })
    }
}

/// An amount in nanoseconds, bytes or counts, and the unit if it has one.
fn amount_in(term: &str) -> Option<(Number, Option<Unit>)> {
    let term = term.to_ascii_lowercase();
    let with_unit = UNITS.iter().find_map(|&(suffix, unit, scale)| {
        Some((term.strip_suffix(suffix)?.trim_end(), Some(unit), scale))
    });
    let (digits, unit, scale) = with_unit.unwrap_or((&term, None, 1));
    Some((grouped_decimal(digits)? * number::whole(scale), unit))
}

/// Reads `1,000` and `1_000` too. A comma that could be a decimal one, as in `1,5`, is refused.
fn grouped_decimal(text: &str) -> Option<Number> {
    let (integer, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    let is_grouped_well = match integer.split_once(',') {
        None => !integer.starts_with('_') && !integer.ends_with('_'),
        Some((first, rest)) => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && !integer.contains('_')
                && rest.split(',').all(|group| group.len() == 3)
        }
    };
    number::decimal(&(integer.replace([',', '_'], "") + fraction)).filter(|_| is_grouped_well)
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.scope {
            Some(scope) => write!(f, "{scope}={}", self.size),
            None => f.write_str(&self.size),
        }
    }
}
