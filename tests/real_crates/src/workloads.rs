//! The work that is counted and timed.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::io::Write;

use miniz_oxide::deflate::core::{CompressorOxide, TDEFLFlush, compress_to_output};
use num_bigint::BigUint;
use pulldown_cmark::{Options, Parser, html};
use regex::bytes::Regex;

use crate::inputs;

/// Does the work once, and gives its output.
pub type Work = Box<dyn FnMut() -> Vec<u8>>;

#[derive(Clone, Copy)]
pub enum Size {
    /// Few enough instructions to step.
    Small,
    /// Some milliseconds.
    Large,
}

pub struct Workload {
    pub name: &'static str,
    /// Takes the length of the input in bytes.
    prepare: fn(usize) -> Work,
    small: usize,
    large: usize,
}

pub const WORKLOADS: [Workload; 10] = [
    Workload::new("markdown", markdown, 500, 300_000),
    Workload::new("json", json, 700, 300_000),
    Workload::new("regex", regex, 150, 300_000),
    Workload::new("deflate", deflate, 200, 150_000),
    Workload::new("inflate", inflate, 500, 1_000_000),
    Workload::new("blake3", blake3, 9_000, 8_000_000),
    Workload::new("bigint", bigint, 220, 12_000),
    Workload::new("collections", collections, 150, 100_000),
    Workload::new("rust", rust, 20, 30_000),
    Workload::new("toml", toml, 50, 100_000),
];

impl Workload {
    const fn new(
        name: &'static str,
        prepare: fn(usize) -> Work,
        small: usize,
        large: usize,
    ) -> Self {
        Self {
            name,
            prepare,
            small,
            large,
        }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        WORKLOADS.iter().find(|workload| workload.name == name)
    }

    pub fn prepare(&self, size: Size) -> Work {
        (self.prepare)(match size {
            // Unoptimized code runs ten times the instructions or more.
            Size::Small if cfg!(debug_assertions) => self.small / 4,
            Size::Small => self.small,
            Size::Large => self.large,
        })
    }
}

fn markdown(bytes: usize) -> Work {
    let text = inputs::markdown(bytes);
    Box::new(move || {
        let mut page = String::new();
        html::push_html(&mut page, Parser::new_ext(&text, Options::ENABLE_TABLES));
        page.into_bytes()
    })
}

fn json(bytes: usize) -> Work {
    let text = inputs::json(bytes);
    Box::new(move || {
        let value: serde_json::Value = serde_json::from_str(&text).unwrap();
        serde_json::to_vec(&value).unwrap()
    })
}

fn rust(bytes: usize) -> Work {
    let text = inputs::rust(bytes);
    Box::new(move || {
        syn::parse_file(&text)
            .unwrap()
            .items
            .len()
            .to_le_bytes()
            .to_vec()
    })
}

fn toml(bytes: usize) -> Work {
    let text = inputs::toml(bytes);
    Box::new(move || {
        format!(
            "{:?}",
            text.parse::<toml::Table>().unwrap().values().next_back()
        )
        .into_bytes()
    })
}

fn regex(bytes: usize) -> Work {
    let log = inputs::log(bytes);
    let request = Regex::new(r#"(?-u)"(GET|POST) ([^ ]+) [^"]*" (\d+)"#).unwrap();
    // The first search builds an automaton, which takes too long to step.
    black_box(request.captures_iter(log.as_bytes()).count());
    Box::new(move || {
        let shortened = request.replace_all(log.as_bytes(), b"$3 $1 $2");
        shortened.into_owned()
    })
}

/// One stream goes on from run to run, because clearing a compressor's tables is too long to step.
/// The large input is longer than the window, so each run does the same work.
fn deflate(bytes: usize) -> Work {
    let log = inputs::log(bytes);
    let mut compressor = Box::<CompressorOxide>::default();
    Box::new(move || {
        let mut packed = Vec::new();
        compress_to_output(&mut compressor, log.as_bytes(), TDEFLFlush::Sync, |chunk| {
            packed.write_all(chunk).is_ok()
        });
        packed
    })
}

fn inflate(bytes: usize) -> Work {
    let packed = miniz_oxide::deflate::compress_to_vec_zlib(inputs::log(bytes).as_bytes(), 6);
    Box::new(move || miniz_oxide::inflate::decompress_to_vec_zlib(&packed).unwrap())
}

fn blake3(bytes: usize) -> Work {
    let mut data = vec![0; bytes];
    fastrand::Rng::with_seed(7).fill(&mut data);
    Box::new(move || blake3::hash(&data).as_bytes().to_vec())
}

fn bigint(bytes: usize) -> Work {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut number = || BigUint::from_bytes_le(&Vec::from_iter((0..bytes).map(|_| rng.u8(1..))));
    let (a, b, modulus) = (number(), number(), number());
    Box::new(move || (&a * &b % &modulus).to_string().into_bytes())
}

/// Counts words, sorts them by frequency and prints a table.
fn collections(bytes: usize) -> Work {
    let log = inputs::log(bytes);
    Box::new(move || {
        let mut counts = BTreeMap::<&str, u32>::new();
        for word in log.split_whitespace() {
            *counts.entry(word).or_default() += 1;
        }
        let mut rows = Vec::from_iter(counts);
        rows.sort_by_key(|&(word, count)| (count, word.len()));
        let mut table = Vec::new();
        for (word, count) in &rows {
            let share = f64::from(*count) / rows.len() as f64;
            writeln!(table, "{word:<20} {count:>6} {share:.4}").unwrap();
        }
        table
    })
}
