#![feature(test)]

extern crate test;

mod spin;

#[bench]
fn spin(bencher: &mut test::Bencher) {
    bencher.iter(spin::spin);
}
