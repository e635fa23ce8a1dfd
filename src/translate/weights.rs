//! The events of the translator, and what an instruction adds to each. A new event needs only this file.

use std::iter::Sum;
use std::ops::{Add, AddAssign, BitOr, Index, Mul, Neg, Sub};

/// What an instruction does, as far as any event cares.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Class {
    #[default]
    Plain,
    Jump,
    Call,
    Return,
    Syscall,
}

/// What the translator can count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Quantity {
    Instructions,
    Branches,
}

impl Quantity {
    pub const ALL: &[Self] = &[Self::Instructions, Self::Branches];
    pub const COUNT: usize = Self::ALL.len();

    pub fn event_name(self) -> &'static str {
        match self {
            Self::Instructions => "instructions-translated",
            Self::Branches => "branches-translated",
        }
    }

    /// Its line in `pmcount list`.
    pub fn description(self) -> &'static str {
        match self {
            Self::Instructions => "Exact with no PMU, at close to full speed",
            Self::Branches => "Branches, exact with no PMU",
        }
    }

    /// What one run of an instruction adds.
    pub fn weight(self, class: Class) -> u64 {
        match self {
            Self::Instructions => 1,
            Self::Branches => (class != Class::Plain).into(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Quantities(u32);

impl Quantities {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << Quantity::COUNT) - 1);

    pub const fn only(quantity: Quantity) -> Self {
        Self(1 << quantity as u32)
    }

    pub fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    pub fn contains(self, quantity: Quantity) -> bool {
        self.includes(Self::only(quantity))
    }

    pub fn iter(self) -> impl Iterator<Item = Quantity> {
        (Quantity::ALL.iter().copied()).filter(move |quantity| self.contains(*quantity))
    }
}

impl BitOr for Quantities {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromIterator<Quantity> for Quantities {
    fn from_iter<I: IntoIterator<Item = Quantity>>(quantities: I) -> Self {
        (quantities.into_iter().map(Self::only)).fold(Self::NONE, Self::bitor)
    }
}

/// A number for each quantity. The arithmetic wraps, so a negative amount is a large one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Weights(pub [u64; Quantity::COUNT]);

impl Weights {
    #[inline]
    pub fn from_fn(mut weight: impl FnMut(Quantity) -> u64) -> Self {
        Self(std::array::from_fn(|at| weight(Quantity::ALL[at])))
    }

    #[inline]
    pub fn of(class: Class) -> Self {
        Self::from_fn(|quantity| quantity.weight(class))
    }
}

impl Index<Quantity> for Weights {
    type Output = u64;

    #[inline]
    fn index(&self, quantity: Quantity) -> &u64 {
        &self.0[quantity as usize]
    }
}

impl Add for Weights {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self::from_fn(|quantity| self[quantity].wrapping_add(other[quantity]))
    }
}

impl AddAssign for Weights {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Weights {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self::from_fn(|quantity| self[quantity].wrapping_sub(other[quantity]))
    }
}

impl Neg for Weights {
    type Output = Self;

    fn neg(self) -> Self {
        Self::default() - self
    }
}

impl Mul<u64> for Weights {
    type Output = Self;

    #[inline]
    fn mul(self, runs: u64) -> Self {
        Self::from_fn(|quantity| self[quantity].wrapping_mul(runs))
    }
}

impl Sum for Weights {
    #[inline]
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        weights.fold(Self::default(), Self::add)
    }
}
