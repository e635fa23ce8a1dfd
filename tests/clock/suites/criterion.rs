mod spin;

fn suite(criterion: &mut criterion::Criterion) {
    criterion.bench_function("spin", |bencher| bencher.iter(spin::spin));
}

criterion::criterion_group!(all, suite);
criterion::criterion_main!(all);
