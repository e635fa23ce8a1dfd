//! The PMUs that the kernel describes: their numbers, terms and aliases.

use std::fs;
use std::path::{Path, PathBuf};

use super::Pmu;
use super::encoding::TYPE_SOFTWARE;
use super::error::{NameError, Quoted};
use super::named::Scale;

/// The directory that has one entry for each PMU.
#[derive(Clone, Copy)]
pub(super) struct Sysfs<'a>(pub &'a Path);

#[derive(Clone, Debug)]
pub(super) struct Device {
    pub name: String,
    pub pmu_type: u32,
    pub kind: Pmu,
    path: PathBuf,
}

/// Where a term's value goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Format {
    /// 0 for `config`, 1 for `config1`, and so on.
    pub word: usize,
    pub mask: u64,
}

pub(super) const CONFIG_WORDS: [&str; 4] = ["config", "config1", "config2", "config3"];

/// Files in `events` that say something about an alias, and are none themselves.
const METADATA: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];

/// Whether this can name a PMU, a term or an alias. No such word leads out of a directory.
pub(super) fn is_word(text: &str) -> bool {
    let inner = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    !text.is_empty() && !text.starts_with(['.', '-']) && text.chars().all(inner)
}

/// Whether this can name PMUs, with `*` for any text and `?` for any letter.
pub(super) fn is_pattern(text: &str) -> bool {
    is_word(&text.replace(['*', '?'], "_"))
}

fn fits(pattern: &str, name: &str) -> bool {
    // For each length, whether the pattern so far fits that much of the name.
    let mut fitted = vec![false; name.len() + 1];
    fitted[0] = true;
    for wanted in pattern.bytes() {
        let mut next = vec![wanted == b'*' && fitted[0]];
        for (at, letter) in name.bytes().enumerate() {
            next.push(match wanted {
                b'*' => next[at] || fitted[at + 1],
                _ => fitted[at] && (wanted == b'?' || wanted.eq_ignore_ascii_case(&letter)),
            });
        }
        fitted = next;
    }
    fitted[name.len()]
}

fn words_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let mut words: Vec<String> = names.filter(|name| is_word(name)).collect();
    words.sort();
    words
}

/// The one of `words` that is `wanted`, in that case if possible.
fn in_any_case(mut words: Vec<String>, wanted: &str) -> Option<String> {
    words.retain(|word| word.eq_ignore_ascii_case(wanted));
    words.into_iter().min_by_key(|word| word != wanted)
}

impl Sysfs<'_> {
    pub fn system() -> Sysfs<'static> {
        Sysfs(Path::new("/sys/bus/event_source/devices"))
    }

    /// Lowest number first.
    pub fn devices(self) -> Vec<Device> {
        let names = words_in(self.0).into_iter();
        let mut devices: Vec<Device> = names.filter_map(|name| self.describe(name)).collect();
        devices.sort_by_key(|device| device.pmu_type);
        devices
    }

    pub fn device(self, name: &str) -> Option<Device> {
        self.describe(name.to_owned())
            .or_else(|| self.describe(in_any_case(words_in(self.0), name)?))
    }

    /// The PMUs that fit a pattern. As in perf, it may leave out `uncore_` and the unit's number.
    pub fn family(self, pattern: &str) -> Vec<Device> {
        let mut devices = self.devices();
        devices.retain(|device| {
            let forms = [device.name.as_str(), device.stem()];
            let short = forms.iter().filter_map(|it| it.strip_prefix("uncore_"));
            short.chain(forms).any(|form| fits(pattern, form))
        });
        devices
    }

    fn describe(self, name: String) -> Option<Device> {
        let path = is_word(&name).then(|| self.0.join(&name))?;
        let pmu_type = fs::read_to_string(path.join("type"))
            .ok()?
            .trim()
            .parse()
            .ok()?;
        let kind = match pmu_type {
            TYPE_SOFTWARE => Pmu::Software,
            _ if name == "cpu" => Pmu::AnyCore,
            // A PMU outside the cores has `cpumask` instead.
            _ if fs::File::open(path.join("cpus")).is_ok() => Pmu::Core,
            _ => Pmu::Other,
        };
        Some(Device {
            name,
            pmu_type,
            kind,
            path,
        })
    }
}

impl Device {
    pub fn is_core(&self) -> bool {
        matches!(self.kind, Pmu::AnyCore | Pmu::Core)
    }

    pub fn is_only_core(&self) -> bool {
        let cores = || self.sysfs().devices().into_iter().filter(Device::is_core);
        self.kind == Pmu::AnyCore || (self.kind == Pmu::Core && cores().count() == 1)
    }

    pub fn sysfs(&self) -> Sysfs<'_> {
        Sysfs(self.path.parent().unwrap_or(&self.path))
    }

    /// The name without the number or the address that tells like units apart.
    pub fn stem(&self) -> &str {
        let is_address = |it: &str| it.len() > 3 && it.bytes().all(|b| b.is_ascii_hexdigit());
        match self.name.rsplit_once('_') {
            _ if self.is_core() => &self.name,
            Some((stem, last)) if is_address(last) => stem,
            _ => (self.name.trim_end_matches(|c: char| c.is_ascii_digit())).trim_end_matches('_'),
        }
    }

    pub fn aliases(&self) -> Vec<String> {
        let mut names = words_in(&self.path.join("events"));
        names.retain(|name| !METADATA.iter().any(|suffix| name.ends_with(suffix)));
        names
    }

    pub fn terms(&self) -> Vec<String> {
        let mut names = words_in(&self.path.join("format"));
        names.extend(CONFIG_WORDS.map(String::from));
        names
    }

    /// The alias as the kernel spells it.
    pub fn alias(&self, name: &str) -> Option<String> {
        in_any_case(self.aliases(), name)
    }

    /// The term as the kernel spells it.
    pub fn term(&self, name: &str) -> Option<String> {
        in_any_case(self.terms(), name)
    }

    /// The list of terms that one of [`aliases`](Self::aliases) stands for.
    pub fn definition(&self, alias: &str) -> Result<String, NameError> {
        let file = format!("events/{alias}");
        self.read(&file).ok_or_else(|| self.unreadable(&file))
    }

    /// The format of one of [`terms`](Self::terms).
    pub fn format(&self, term: &str) -> Result<Format, NameError> {
        let file = format!("format/{term}");
        let format = match self.read(&file) {
            Some(text) => Format::parse(&text),
            None => Format::parse(&format!("{term}:0-63")),
        };
        format.ok_or_else(|| self.unreadable(&file))
    }

    pub fn scale(&self, alias: &str) -> Result<Scale, NameError> {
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

    /// A CPU to open its events on, if it serves a whole package and so cannot follow a thread.
    #[cfg(feature = "cli")]
    pub fn home_cpu(&self) -> Option<u32> {
        self.read("cpumask")?.split([',', '-']).next()?.parse().ok()
    }

    fn read(&self, file: &str) -> Option<String> {
        Some(
            fs::read_to_string(self.path.join(file))
                .ok()?
                .trim()
                .to_owned(),
        )
    }

    pub fn unreadable(&self, file: &str) -> NameError {
        NameError::BadSysfsFile(Quoted::new(&format!("{}/{file}", self.name)))
    }
}

impl Format {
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

    /// Deals the bits of `value` out to the mask's, lowest first. `None` if some are left over.
    pub fn spread(self, mut value: u64) -> Option<u64> {
        let mut bits = 0;
        for position in (0..u64::BITS).filter(|position| self.mask >> position & 1 == 1) {
            bits |= (value & 1) << position;
            value >>= 1;
        }
        (value == 0).then_some(bits)
    }
}
