//! Work for published crates. Only [`TUNING`] may guide the model's costs. It shares no crate with
//! [`KEPT_OUT`].

use std::hint::black_box;

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use num_bigint::BigUint;
use pmcount_real_crates::inputs::{json, log, markdown};
use pmcount_real_crates::workloads::{Size, Workload};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use crate::measuring::{Work, work};

/// A name, which starts with the crate's, and what prepares the work.
pub type Benchmark = (&'static str, fn() -> Work);

pub const TUNING: [Benchmark; 21] = [
    ("pulldown-cmark/render", || shared("markdown")),
    ("regex/replace", || shared("regex")),
    ("miniz_oxide/deflate", || shared("deflate")),
    ("miniz_oxide/inflate", || shared("inflate")),
    ("blake3/hash", || shared("blake3")),
    ("num-bigint/multiply", || shared("bigint")),
    ("num-bigint/factorial", || {
        work(|| {
            (1..black_box(4000_u32))
                .map(BigUint::from)
                .product::<BigUint>()
        })
    }),
    ("hashbrown/insert", || {
        on(numbers(100_000), |it| {
            hashbrown::HashSet::<u64>::from_iter(it.iter().copied()).len()
        })
    }),
    ("hashbrown/look up, small", || look_up(1000)),
    ("hashbrown/look up, large", || look_up(1_000_000)),
    ("itoa/format", || {
        on(numbers(100_000), |it| {
            it.iter()
                .map(|it| black_box(itoa::Buffer::new().format(it >> (it % 64))).len())
                .sum::<usize>()
        })
    }),
    ("hex/encode", || on(bytes(300_000), |it| hex::encode(it))),
    ("hex/decode", || {
        on(hex::encode(bytes(150_000)), |it| hex::decode(it))
    }),
    ("memchr/lines", || {
        on(log(4_000_000), |it| {
            memchr::memchr_iter(b'\n', it.as_bytes())
                .map(black_box)
                .count()
        })
    }),
    ("memchr/absent", || {
        on(log(8_000_000), |it| {
            memchr::memmem::find(it.as_bytes(), b"zebra")
        })
    }),
    ("semver/parse", || {
        on(
            lines(|it| {
                format!(
                    "{}.{}.{}-rc.{}",
                    it.u8(..),
                    it.u8(..),
                    it.u16(..),
                    it.u8(..)
                )
            }),
            |it| {
                it.lines()
                    .filter_map(|it| semver::Version::parse(it).ok())
                    .count()
            },
        )
    }),
    ("smallvec/push", || {
        on(bytes(20_000), |it| {
            it.iter()
                .map(|it| black_box(smallvec::SmallVec::<[u8; 16]>::from_iter(0..it % 24)).len())
                .sum::<usize>()
        })
    }),
    ("strsim/levenshtein", || {
        on(markdown(2000), |it| {
            strsim::levenshtein(it, &it[it.ceil_char_boundary(1500)..])
        })
    }),
    ("strsim/jaro", || {
        on(markdown(2000), |it| {
            strsim::jaro(it, &it[it.ceil_char_boundary(700)..])
        })
    }),
    ("unicode-normalization/nfd", || {
        on(markdown(150_000), |it| it.nfd().count())
    }),
    ("unicode-normalization/nfc", || {
        on(markdown(150_000), |it| it.nfc().collect::<String>())
    }),
];

pub const KEPT_OUT: [Benchmark; 21] = [
    ("serde_json/round trip", || shared("json")),
    ("serde_json/escape", || {
        on(markdown(800_000), serde_json::to_string)
    }),
    ("serde_json/floats", || {
        on(serde_json::to_string(&floats(40_000)).unwrap(), |it| {
            serde_json::from_str::<Vec<f64>>(it)
        })
    }),
    ("aho-corasick/build", || {
        on(log(20_000), |it| {
            aho_corasick::AhoCorasick::new(it.split(' '))
        })
    }),
    ("aho-corasick/search", || {
        let words = aho_corasick::AhoCorasick::new(log(3000).split(' ')).unwrap();
        on(markdown(400_000), move |it| words.find_iter(it).count())
    }),
    ("base64/encode", || {
        on(bytes(2_000_000), |it| BASE64_STANDARD.encode(it))
    }),
    ("base64/decode", || {
        on(BASE64_STANDARD.encode(bytes(2_000_000)), |it| {
            BASE64_STANDARD.decode(it)
        })
    }),
    ("bytecount/chars", || {
        on(markdown(8_000_000), |it| {
            bytecount::num_chars(it.as_bytes())
        })
    }),
    ("crc32fast/hash", || {
        on(bytes(8_000_000), |it| crc32fast::hash(it))
    }),
    ("csv/read", || {
        on(log(500_000).replace(' ', ","), |it| {
            csv::Reader::from_reader(it.as_bytes())
                .byte_records()
                .count()
        })
    }),
    ("httparse/requests", || {
        let request = |it: &mut Rng| {
            format!(
                "GET /{} HTTP/1.1\r\nHost: a{}\r\nAccept: */*\r\n\r\n",
                it.u64(..),
                it.u16(..)
            )
        };
        on(lines(request), |it| {
            it.split_inclusive("\r\n\r\n\n")
                .filter(|it| {
                    httparse::Request::new(&mut [httparse::EMPTY_HEADER; 4])
                        .parse(it.as_bytes())
                        .is_ok()
                })
                .count()
        })
    }),
    ("indexmap/insert", || {
        on(numbers(100_000), |it| {
            indexmap::IndexSet::<u64>::from_iter(it.iter().copied()).len()
        })
    }),
    ("indexmap/sort", || {
        on(
            indexmap::IndexSet::<u64>::from_iter(numbers(50_000)),
            |it| it.clone().sorted_by(u64::cmp).next(),
        )
    }),
    ("libm/sin", || {
        on(floats(100_000), |it| {
            it.iter().map(|it| libm::sin(*it)).sum::<f64>()
        })
    }),
    ("libm/pow", || {
        on(floats(40_000), |it| {
            it.iter().map(|it| libm::pow(*it, 1.7)).sum::<f64>()
        })
    }),
    ("lz4_flex/compress", || {
        on(json(1_000_000), |it| {
            lz4_flex::compress_prepend_size(it.as_bytes())
        })
    }),
    ("lz4_flex/decompress", || {
        on(
            lz4_flex::compress_prepend_size(json(2_000_000).as_bytes()),
            |it| lz4_flex::decompress_size_prepended(it),
        )
    }),
    ("ryu/format", || {
        on(floats(50_000), |it| {
            it.iter()
                .map(|it| ryu::Buffer::new().format(*it).len())
                .sum::<usize>()
        })
    }),
    ("slab/scattered", || {
        let slab = slab::Slab::from_iter(numbers(2_000_000).into_iter().enumerate());
        on(numbers(200_000), move |it| {
            it.iter()
                .fold(0, |sum, it| sum ^ slab[*it as usize % 2_000_000])
        })
    }),
    ("textwrap/fill", || {
        on(markdown(200_000), |it| textwrap::fill(it, 60))
    }),
    ("unicode-segmentation/words", || {
        on(markdown(100_000), |it| it.unicode_words().count())
    }),
];

fn on<I: 'static, T>(input: I, mut run: impl FnMut(&I) -> T + 'static) -> Work {
    work(move || run(black_box(&input)))
}

fn shared(name: &str) -> Work {
    work(Workload::named(name).unwrap().prepare(Size::Large))
}

fn look_up(keys: usize) -> Work {
    let keys = numbers(keys);
    let set = hashbrown::HashSet::<u64>::from_iter(keys.iter().copied());
    let sought = Vec::from_iter(
        numbers(100_000)
            .iter()
            .map(|it| keys[*it as usize % keys.len()]),
    );
    on(sought, move |it| {
        it.iter().filter(|it| set.contains(*it)).count()
    })
}

pub fn numbers(count: usize) -> Vec<u64> {
    let mut random = Rng::with_seed(7);
    (0..count).map(|_| random.u64(..)).collect()
}

fn floats(count: usize) -> Vec<f64> {
    numbers(count)
        .iter()
        .map(|it| (it >> 11) as f64 / 1e14)
        .collect()
}

fn bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    Rng::with_seed(7).fill(&mut bytes);
    bytes
}

fn lines(line: impl Fn(&mut Rng) -> String) -> String {
    let mut random = Rng::with_seed(7);
    (0..20_000).map(|_| line(&mut random) + "\n").collect()
}
