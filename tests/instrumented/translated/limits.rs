//! Long regions, a full cache, and the two engines inside each other.

use std::{fs, thread};

use pmcount::Missing;
use support::assembly::nops;
use support::{Test, tests};
use support::{process, value};

use crate::code::{Code, chain, routine};
use crate::engine::{Engine, assert_healthy, branch_translator, translator};

pub fn tests() -> Vec<Test> {
    tests![
        a_region_may_run_over_four_billion_instructions_and_branches: Translator,
        a_full_cache_loses_no_count_and_grows_no_further: Translator,
        threads_that_end_leave_no_caches_behind: Translator,
        regions_nest_deeply: Translator,
        the_engines_nested_in_each_other_give_no_wrong_number: Translator,
    ]
}

const CACHE_BYTES: usize = 32 << 20;

fn a_region_may_run_over_four_billion_instructions_and_branches() {
    let (reader, code) = (
        branch_translator(),
        Code::in_text(routine!(
            "test rdi, rdi",
            "2: .rept 15",
            "jz 3f",
            ".endr",
            "dec rdi",
            "jnz 2b",
            "3: ret"
        )),
    );
    let extra = (1 << 28) + 5;
    let [short, long] = [1, 1 + extra].map(|turns| reader.measure(|| code.call(turns)).1);
    assert_eq!(
        [0, 1].map(|event| value(long[event]) - value(short[event])),
        [17 * extra, 16 * extra]
    );
}

fn executable_bytes() -> usize {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let length = |line: &str| {
        let mut fields = line.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).unwrap());
        fields.next()?.contains('x').then_some(end - start)
    };
    maps.lines().filter_map(length).sum()
}

fn a_full_cache_loses_no_count_and_grows_no_further() {
    let block = routine!(
        ".rept 20",
        "mov rcx, 0x1122334455667788",
        ".endr",
        "inc rax",
        "jnz 2f",
        "2:"
    );
    let blocks = (CACHE_BYTES + CACHE_BYTES / 8) / block.len();
    let huge = Code::copy_of(
        &[
            routine!("xor eax, eax"),
            &block.repeat(blocks),
            routine!("ret"),
        ]
        .concat(),
    );
    // The caller's own translation is thrown away while it waits for the return.
    let calls_twice = Code::in_text(routine!(
        "push rdi",
        "call rdi",
        "xchg rax, [rsp]",
        "call rax",
        "pop rcx",
        "add rax, rcx",
        "ret"
    ));
    let (before, blocks) = (executable_bytes(), blocks as u64);
    let reader = translator();
    assert_eq!(
        calls_twice.count(&reader, huge.0 as u64),
        (2 * blocks, 2 * (22 * blocks + 2) + 7)
    );
    let grown = executable_bytes() - before;
    assert!(grown <= CACHE_BYTES + (1 << 20), "{grown} bytes of code");
    assert_healthy(&reader);
}

fn threads_that_end_leave_no_caches_behind() {
    let code = chain(10);
    let in_threads = |threads| {
        for _ in 0..threads {
            assert_eq!(
                thread::spawn(move || code.count(&translator(), 0))
                    .join()
                    .unwrap(),
                (10, 22)
            );
        }
        process::mapped_pages()
    };
    let (few, many) = (in_threads(5), in_threads(200));
    assert!(many < few + 1000, "{few} pages grew to {many}");
}

fn regions_nest_deeply() {
    fn nest(reader: &pmcount::Reader, depth: u32, counts: &mut Vec<u64>) {
        if depth > 0 {
            let count = reader.measure(|| nest(reader, depth - 1, counts)).1;
            counts.push(value(count));
        }
    }
    let mut counts = Vec::with_capacity(200);
    nest(&translator(), 200, &mut counts);
    let steps: Vec<_> = counts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(steps, [steps[0]; 199]);
}

fn the_engines_nested_in_each_other_give_no_wrong_number() {
    let readers = [Engine::Stepped.reader(), translator()];
    for (outer, inner) in [(&readers[0], &readers[1]), (&readers[1], &readers[0])] {
        let code = chain(20);
        let run = |entry: Code| {
            let (((result, inside), exact), outside) =
                outer.measure(|| (entry.measure(inner, 0), inner.measure(nops::<9>).1));
            assert!(
                exact.value() == Some(9) || exact.missing() == Some(Missing::BadNesting),
                "{exact:?}"
            );
            (result, [inside, outside])
        };
        let ((all, long), (half, short)) = (run(code), run(code.at(50)));
        assert_eq!((all, half), (20, 10));
        for (long, short) in long.into_iter().zip(short) {
            match (long.value(), short.value()) {
                (Some(long), Some(short)) => assert_eq!(long - short, 20),
                _ => assert_eq!(
                    [long.missing(), short.missing()],
                    [Some(Missing::BadNesting); 2]
                ),
            }
        }
        readers.iter().for_each(assert_healthy);
    }
}
