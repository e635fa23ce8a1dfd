//! Every name that this machine knows, for `pmcount list`.

use std::fmt;

use crate::cpu::Sysfs;
use crate::error::{Error, Result};
use crate::event::Pmu;
use crate::event::cache::CacheEvent;
use crate::event::names::error::NameError;
use crate::event::names::terms::Terms;
use crate::event::names::vendor;
use crate::event::source::{Source, described, names};
use crate::event::{Encoding, Event};
use crate::sys::{Modifiers, libpfm};

/// Where a name comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NameOrigin {
    /// The kernel's generic hardware events.
    Hardware,
    /// The kernel's generic cache events.
    Cache,
    /// The kernel's software events.
    Software,
    /// This crate's own.
    Pmcount,
    /// An alias of a PMU.
    Sysfs,
    /// libpfm4's tables.
    Vendor,
    /// Spelled out by the user.
    Custom,
}

/// A name, which need not be countable here.
#[derive(Debug)]
pub struct CatalogueEntry {
    /// The name as it is written in a list of events.
    pub name: String,
    /// Its other spellings.
    pub aliases: Vec<&'static str>,
    /// Where it comes from.
    pub origin: NameOrigin,
    /// What it counts, or the terms that it stands for.
    pub description: String,
    /// An error if the name is not enough, as with an alias that needs a value.
    pub event: Result<Event>,
}

/// The fields of `perf_event_attr`. The words are in hex, because many readers of JSON round large numbers.
#[derive(Debug, serde::Serialize)]
pub struct EventCode {
    r#type: u32,
    config: String,
    config1: String,
    config2: String,
    config3: String,
    /// The names of the flags that are set, such as `exclude_kernel` and `pinned`.
    flags: Vec<&'static str>,
}

/// One code, one for each of several PMUs, or none for this crate's own events.
pub fn codes(event: Event) -> Vec<EventCode> {
    let code = |it: Encoding| {
        let [config, config1, config2, config3] = it.config.map(|word| format!("{word:#x}"));
        let flags = [
            (!it.has(Modifiers::USER), "exclude_user"),
            (!it.has(Modifiers::KERNEL), "exclude_kernel"),
            (!it.has(Modifiers::HYPERVISOR), "exclude_hv"),
            (it.has(Modifiers::ONLY_GUEST), "exclude_host"),
            (it.has(Modifiers::ONLY_HOST), "exclude_guest"),
            (it.has(Modifiers::NOT_IDLE), "exclude_idle"),
            (it.has(Modifiers::PINNED), "pinned"),
            (it.has(Modifiers::EXCLUSIVE), "exclusive"),
        ];
        let flags = Vec::from_iter(flags.iter().filter(|it| it.0).map(|it| it.1));
        EventCode {
            r#type: it.pmu_type,
            config,
            config1,
            config2,
            config3,
            flags,
        }
    };
    event.encodings().into_iter().map(code).collect()
}

impl fmt::Display for EventCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.r#type, self.config)?;
        let further = (1..).zip([&self.config1, &self.config2, &self.config3]);
        (further.filter(|(_, word)| *word != "0x0"))
            .try_for_each(|(at, word)| write!(f, ",config{at}={word}"))
    }
}

/// A CPU to open the event on, if its PMU serves a whole package and so cannot follow a thread.
pub fn home_cpu(event: Event) -> Option<u32> {
    let is_outside_cores = event.encodings().first()?.pmu == Pmu::Other;
    is_outside_cores.then(|| event.cpus()?.pop_first())?
}

/// The names of a machine.
pub struct EventCatalogue {
    /// The names that were asked for.
    pub entries: Vec<CatalogueEntry>,
    /// Why there are no vendor names.
    pub no_vendor_names: Option<String>,
}

impl EventCatalogue {
    /// Gathers the events that have a spelling which `wanted` accepts.
    pub fn new(wanted: impl Fn(&str) -> bool) -> Self {
        let mut entries: Vec<CatalogueEntry> = fixed().collect();
        entries.retain(|entry| wanted(&entry.name) || entry.aliases.iter().any(|it| wanted(it)));
        let mut add = |name, origin, description, source: Result<Source, NameError>| {
            let event = source.map(Event::unmodified).map_err(Error::new);
            entries.push(CatalogueEntry {
                name,
                aliases: Vec::new(),
                origin,
                description,
                event,
            });
        };
        let devices = Sysfs::system().devices();
        for device in &devices {
            for alias in device.aliases() {
                let name = format!("{}/{alias}/", device.name);
                if wanted(&name) || wanted(&alias) {
                    let named = Terms::default().after(&alias).resolve(device, &name);
                    let terms = device.definition(&alias).unwrap_or_default();
                    add(
                        name,
                        NameOrigin::Sysfs,
                        terms,
                        named.map(|named| named.intern()),
                    );
                }
            }
        }
        let library = libpfm::library();
        let mut seen = std::collections::HashSet::new();
        for event in library.iter().flat_map(|library| library.events()) {
            if wanted(&event.name)
                && seen.insert(event.name.clone())
                && let Some(source) = vendor::resolve(&event.name, &devices).transpose()
            {
                add(event.name, NameOrigin::Vendor, event.description, source);
            }
        }
        entries.sort_by_key(|entry| entry.origin);
        let no_vendor_names = match library {
            Ok(library) => library
                .core_tables()
                .is_empty()
                .then(|| "libpfm4 has no table for this CPU".to_owned()),
            Err(obstacle) => Some(obstacle.to_string()),
        };
        Self {
            entries,
            no_vendor_names,
        }
    }
}

fn fixed() -> impl Iterator<Item = CatalogueEntry> {
    let caches = CacheEvent::all().map(|it| (Source::Cache(it), ""));
    described().chain(caches).map(|(source, description)| {
        let spellings = names().filter(|&(_, it)| it == source);
        CatalogueEntry {
            name: source.to_string(),
            aliases: spellings.skip(1).map(|(name, _)| name).collect(),
            origin: match source {
                Source::Hardware(_) => NameOrigin::Hardware,
                Source::Cache(_) => NameOrigin::Cache,
                Source::Software(_) => NameOrigin::Software,
                _ => NameOrigin::Pmcount,
            },
            description: description.to_owned(),
            event: Ok(Event::unmodified(source)),
        }
    })
}
