//! Reading one run.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use anyhow::ensure;
use pmcount::__program::{LabelRows, Sums};
use pmcount::profile::{ArgumentValue, Profile, Record, RecordKind, Warning};

use super::track::{NamedThread, Range, Ranges, RecordEdge, ThreadTrace, TrackStep};
use crate::shared::comparable::{EventKind, Provenance};
use crate::shared::{long_text, output};

const MAX_SPANS: u64 = 100_000_000;

/// Numbers for labels that hold in all runs.
#[derive(Default)]
pub struct Labels {
    texts: Vec<String>,
    numbers: HashMap<String, usize>,
}

impl Labels {
    fn number(&mut self, text: &str) -> usize {
        *self.numbers.entry(text.to_owned()).or_insert_with(|| {
            self.texts.push(text.to_owned());
            self.texts.len() - 1
        })
    }

    pub fn text(&self, number: usize) -> String {
        self.texts[number].clone()
    }

    /// The label's text, shortened for places that can name a label many times.
    pub fn brief(&self, number: usize) -> String {
        long_text::shortened(&self.texts[number], long_text::LONG, number).into_owned()
    }
}

pub struct ProfiledRun {
    pub tracks: Vec<ThreadTrace>,
    /// A row for each label of this run and the earlier ones.
    pub totals: Sums,
    /// Where the profile has each chosen event.
    pub columns: Vec<usize>,
    pub is_cut_short: bool,
}

impl ProfiledRun {
    pub fn read(
        profile: &mut Profile,
        origin: &Provenance,
        events: &[EventKind],
        labels: &mut Labels,
    ) -> anyhow::Result<Self> {
        let columns: Vec<usize> = events
            .iter()
            .filter_map(|event| origin.events.iter().position(|it| it == event))
            .collect();
        let mut totals = Sums::new(profile.events().len());
        labels.texts.iter().for_each(|_| _ = totals.push());
        let mut threads: Vec<ThreadReader> = Vec::new();
        let mut rows = LabelRows::default();
        let mut spans = 0;
        // By address, so that a long text is hashed once.
        let mut text_hashes = HashMap::new();
        while let Some(record) = profile.next_record()? {
            let label = rows.of(&record, || labels.number(record.label()));
            if label == totals.row_count() {
                totals.push();
            }
            threads.resize_with(
                threads.len().max(record.thread() + 1),
                ThreadReader::default,
            );
            let reader = &mut threads[record.thread()];
            reader.add(&record, label, &columns);
            let is_begin = record.kind() == RecordKind::Begin;
            if is_begin && let Some(argument) = record.argument() {
                let argument = match argument {
                    ArgumentValue::Text(text) if text.len() > long_text::LONG => *text_hashes
                        .entry(text.as_ptr())
                        .or_insert_with(|| hash(text)),
                    _ => hash(argument),
                };
                reader.track.arguments = hash((reader.track.arguments, argument));
            }
            if !is_begin {
                spans += 1;
                ensure!(
                    spans <= MAX_SPANS,
                    "{} has over {} spans; profile a smaller piece of work",
                    origin.file,
                    output::grouped(MAX_SPANS)
                );
                totals.add_span(label, &record);
            }
        }
        let tracks = threads.into_iter().zip(profile.threads()).enumerate().map(
            |(index, (reader, info))| ThreadTrace {
                thread: NamedThread {
                    index,
                    name: info.name().map(str::to_owned),
                },
                ..reader.track
            },
        );
        Ok(Self {
            tracks: tracks
                .filter(|track| !track.packed_steps.is_empty())
                .collect(),
            totals,
            columns,
            is_cut_short: profile.warnings().contains(&Warning::CutShort),
        })
    }
}

#[derive(Default)]
struct ThreadReader {
    track: ThreadTrace,
    /// The labels of the open spans, by id. Spans can end in any order.
    open: BTreeMap<u64, usize>,
}

impl ThreadReader {
    fn add(&mut self, record: &Record<'_>, label: usize, columns: &[usize]) {
        let (track, edge) = (&mut self.track, RecordEdge::from(record.kind()));
        let inside = self.open.last_key_value().map(|(_, label)| *label);
        track.push(TrackStep {
            edge,
            label,
            inside,
        });
        track.ranges.resize_with(columns.len(), Ranges::default);
        for (ranges, column) in track.ranges.iter_mut().zip(columns) {
            ranges.push(inside.and(record.interval()[*column]).map(Range::of));
        }
        let counted = inside
            .and(columns.first())
            .and_then(|column| record.interval()[*column]);
        track.weight = track.weight.saturating_add(counted.unwrap_or(0));
        match edge {
            RecordEdge::Begin => self.open.insert(record.span_id(), label),
            _ => self.open.remove(&record.span_id()),
        };
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
