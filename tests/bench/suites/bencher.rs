mod work;

use bencher::{Bencher, benchmark_group, benchmark_main};
use work::spin;

/// Its name is part of one that runs earlier, so no filter selects it alone.
fn spin_200(b: &mut Bencher) {
    b.iter(|| spin(200));
}

fn a_spin_2000(b: &mut Bencher) {
    b.iter(|| spin(2000));
}

mod inner {
    pub fn set_up_1000(b: &mut super::Bencher) {
        super::spin(1_000_000);
        b.iter(|| super::spin(1000));
    }
}

benchmark_group!(benches, spin_200, a_spin_2000, inner::set_up_1000);
benchmark_main!(benches);
