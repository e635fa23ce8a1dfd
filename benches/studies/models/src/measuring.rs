//! The time, the instructions and the modelled cycles of some warm work.

use std::hint::black_box;

use pmcount::Counter;

pub type Work = Box<dyn FnMut()>;

pub fn work<T>(mut work: impl FnMut() -> T + 'static) -> Work {
    Box::new(move || drop(black_box(work())))
}

pub struct Figures {
    pub nanoseconds: f64,
    pub instructions: f64,
    pub cycles: f64,
}

impl Figures {
    /// The works are timed in turn, so that a busy moment spoils no more than a few tries of each.
    pub fn of_each(works: &mut [Work]) -> Vec<Self> {
        const ROUNDS: usize = 8;
        const TRIES: usize = 4;
        let mut least = vec![f64::INFINITY; works.len()];
        for _ in 0..ROUNDS {
            for (work, least) in works.iter_mut().zip(&mut least) {
                *least = (0..TRIES).map(|_| nanoseconds(work)).fold(*least, f64::min);
            }
        }
        let events = "instructions-translated:u,cycles-modelled:u";
        let readers = Counter::builder(events).group_reader().unwrap();
        let count = |(work, nanoseconds): (&mut Work, f64)| {
            let [.., counts] = [(); 3].map(|()| readers.measure(&mut *work).1);
            let [instructions, cycles] = [0, 1].map(|at| counts[at].value().unwrap() as f64);
            Self {
                nanoseconds,
                instructions,
                cycles,
            }
        };
        works.iter_mut().zip(least).map(count).collect()
    }
}

/// This thread's CPU time, the kernel's share included.
fn nanoseconds(work: &mut Work) -> f64 {
    let now = || {
        let mut time = libc::timespec::default();
        // SAFETY: `time` is writable.
        assert_eq!(
            unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) },
            0
        );
        time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
    };
    let start = now();
    work();
    now() - start
}
