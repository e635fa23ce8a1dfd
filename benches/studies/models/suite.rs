//! The benchmarks whose layout the study changes. Each has about as much data as a cache holds, or as many
//! branches as a predictor does, since those are the ones that layout moves most.

#![feature(test)]
extern crate test;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::hint::black_box;

use test::Bencher;

#[inline(never)]
fn numbers(count: usize) -> Vec<u64> {
    // Set-up
    let next = |it: &u64| Some(it.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    let numbers = std::iter::successors(Some(7), next);
    numbers.map(|it| it >> 20).take(count).collect()
}

// Benchmarks
#[bench]
fn sort(b: &mut Bencher) {
    let numbers = numbers(150);
    b.iter(|| black_box(numbers.clone()).sort());
}

#[bench]
fn tree(b: &mut Bencher) {
    let numbers = numbers(2000);
    let tree = BTreeMap::from_iter(numbers.iter().map(|it| (*it, 1)));
    b.iter(|| numbers.iter().step_by(20).map(|it| tree[it]).sum::<u64>());
}

#[bench]
fn map(b: &mut Bencher) {
    let numbers = numbers(60);
    b.iter(|| HashMap::<_, _>::from_iter(numbers.iter().map(|it| (*it, Box::new(*it)))));
}

#[bench]
fn format(b: &mut Bencher) {
    let numbers = numbers(20);
    b.iter(|| {
        let mut text = String::new();
        (numbers.iter()).for_each(|it| write!(text, "{:.3} {it:x}", *it as f64 / 7.0).unwrap());
        text
    });
}

#[bench]
fn transpose(b: &mut Bencher) {
    let (from, mut to) = (numbers(45 * 45), numbers(45 * 45));
    b.iter(|| (0..45 * 45).for_each(|at| black_box(&mut to)[at] = from[at % 45 * 45 + at / 45]));
}

#[bench]
fn tiny(b: &mut Bencher) {
    let text = numbers(1)[0].to_string();
    b.iter(|| black_box(&text).parse::<u64>());
}
