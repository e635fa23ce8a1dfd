#![feature(test)]

extern crate test;

mod work;

use std::time::Instant;

use test::Bencher;
use work::spin;

#[bench]
fn set_up_1000(b: &mut Bencher) {
    let start = Instant::now();
    spin(1_000_000);
    start.elapsed();
    b.iter(|| spin(1000));
}

#[bench]
fn reads_inside_100000(b: &mut Bencher) {
    b.iter(|| (spin(50_000), Instant::now().elapsed(), spin(50_000)));
}

#[bench]
fn long_300000000(b: &mut Bencher) {
    b.iter(|| spin(300_000_000));
}

#[bench]
#[ignore]
fn ignored(_: &mut Bencher) {}

#[test]
fn no_benchmark() {}
