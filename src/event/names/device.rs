//! What a PMU's folder in sysfs says about its events: their aliases, terms and scales.

use super::error::{NameError, Quoted};
use crate::cpu::{Device, Sysfs, in_any_case};
use crate::event::encoding::{Pmu, TYPE_SOFTWARE};
use crate::event::source::Scale;
use crate::text::matches_loosely;

/// Where a term's value goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TermFormat {
    /// 0 for `config`, 1 for `config1`, and so on.
    pub word: usize,
    pub mask: u64,
}

pub(super) const CONFIG_WORDS: [&str; 4] = ["config", "config1", "config2", "config3"];

/// Files in `events` that say something about an alias, and are not aliases themselves.
const METADATA: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];

impl Sysfs<'_> {
    /// The PMUs that fit a pattern. As in perf, it may leave out `uncore_` and the unit's number.
    pub(super) fn family(self, pattern: &str) -> Vec<Device> {
        let mut devices = self.devices();
        devices.retain(|device| {
            let forms = [device.name.as_str(), device.stem()];
            let short = forms.iter().filter_map(|it| it.strip_prefix("uncore_"));
            short
                .chain(forms)
                .any(|form| matches_loosely(pattern, form))
        });
        devices
    }
}

impl Device {
    pub(super) fn kind(&self) -> Pmu {
        match self.pmu_type {
            _ if self.has_every_core() => Pmu::AnyCore,
            _ if self.has_some_cores => Pmu::Core,
            TYPE_SOFTWARE => Pmu::Software,
            _ => Pmu::Other,
        }
    }

    pub(super) fn is_only_core(&self) -> bool {
        let cores = || self.sysfs().devices().into_iter().filter(Device::is_core);
        self.has_every_core() || (self.is_core() && cores().count() == 1)
    }

    /// The name without the number or address that tells units of one kind apart: `imc` for `imc_0`.
    pub(super) fn stem(&self) -> &str {
        let is_address = |it: &str| it.len() > 3 && it.bytes().all(|b| b.is_ascii_hexdigit());
        match self.name.rsplit_once('_') {
            _ if self.is_core() => &self.name,
            Some((stem, last)) if is_address(last) => stem,
            _ => (self.name.trim_end_matches(|c: char| c.is_ascii_digit())).trim_end_matches('_'),
        }
    }

    pub(crate) fn aliases(&self) -> Vec<String> {
        let mut names = self.files_in("events");
        names.retain(|name| !METADATA.iter().any(|suffix| name.ends_with(suffix)));
        names
    }

    pub(super) fn terms(&self) -> Vec<String> {
        let mut names = self.files_in("format");
        names.extend(CONFIG_WORDS.map(String::from));
        names
    }

    /// The alias as the kernel spells it.
    pub(super) fn alias(&self, name: &str) -> Option<String> {
        in_any_case(self.aliases(), name)
    }

    /// The term as the kernel spells it.
    pub(super) fn term(&self, name: &str) -> Option<String> {
        in_any_case(self.terms(), name)
    }

    /// The list of terms that one of [`aliases`](Self::aliases) stands for.
    pub(crate) fn definition(&self, alias: &str) -> Result<String, NameError> {
        let file = format!("events/{alias}");
        self.read(&file).ok_or_else(|| self.unreadable(&file))
    }

    /// The format of one of [`terms`](Self::terms).
    pub(super) fn format(&self, term: &str) -> Result<TermFormat, NameError> {
        let file = format!("format/{term}");
        let format = match self.read(&file) {
            Some(text) => TermFormat::parse(&text),
            None => TermFormat::parse(&format!("{term}:0-63")),
        };
        format.ok_or_else(|| self.unreadable(&file))
    }

    pub(super) fn scale(&self, alias: &str) -> Result<Scale, NameError> {
        let file = format!("events/{alias}.scale");
        let factor = self
            .read(&file)
            .map_or(Some(1.0), |text| text.parse::<f64>().ok());
        let factor = factor.filter(|factor| factor.is_finite() && *factor > 0.0);
        Ok(Scale {
            factor_bits: factor.ok_or_else(|| self.unreadable(&file))?.to_bits(),
            unit: self
                .read(&format!("events/{alias}.unit"))
                .filter(|unit| !unit.is_empty()),
        })
    }

    pub(super) fn unreadable(&self, file: &str) -> NameError {
        NameError::BadSysfsFile(Quoted::new(&format!("{}/{file}", self.name)))
    }
}

impl TermFormat {
    /// Reads `config:0-7,32-35`.
    pub fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.split_once(':')?;
        let word = CONFIG_WORDS.iter().position(|known| *known == word)?;
        let mut mask = 0;
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (low, high): (u32, u32) = (low.parse().ok()?, high.parse().ok()?);
            if low > high || high >= u64::BITS {
                return None;
            }
            mask |= u64::MAX << low & u64::MAX >> (u64::BITS - 1 - high);
        }
        Some(Self { word, mask })
    }

    pub fn largest_value(self) -> u64 {
        u64::MAX >> self.mask.count_zeros()
    }

    /// Places the bits of `value` at the mask's positions, lowest first. `None` if it does not fit.
    pub fn spread(self, mut value: u64) -> Option<u64> {
        let mut bits = 0;
        for position in (0..u64::BITS).filter(|position| self.mask >> position & 1 == 1) {
            bits |= (value & 1) << position;
            value >>= 1;
        }
        (value == 0).then_some(bits)
    }
}
