//! Regions that run a library from `dlopen`, generated code, or a JIT that flips its pages' protection.

use std::ffi::{CString, c_int, c_void};
use std::hint::black_box;
use std::process::Command;
use std::sync::mpsc;
use std::{mem, ptr, thread};

use pmcount::{Counter, Reader};

use crate::clock::{least, seconds};
use crate::{INSTRUCTIONS, verdict};

const SEALED: c_int = libc::PROT_READ | libc::PROT_EXEC;
const BYTES: usize = 1 << 20;
const KERNEL: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../benches/commands/programs/kernel.c"
);

type Kernel = extern "C" fn(*mut u32, u32) -> u32;

/// The same as the library's function, for the program's own text.
extern "C" fn kernel(table: *mut u32, rounds: u32) -> u32 {
    // SAFETY: the caller gives a table of that length.
    let table = unsafe { &mut *table.cast::<[u32; 1024]>() };
    let (mut state, mut sum) = (1_u32, 0_u32);
    for round in 0..rounds as usize {
        state = state.wrapping_mul(1_103_515_245).wrapping_add(12345);
        table[round & 1023] = table[round & 1023].wrapping_add(state >> 16);
        if round % 8 == 0 {
            sum = sum.wrapping_add(table[state as usize >> 22]);
        }
    }
    sum
}

fn map() -> *mut c_void {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the kernel picks a free address.
    unsafe { libc::mmap(ptr::null_mut(), BYTES, libc::PROT_NONE, flags, -1, 0) }
}

/// # Safety
/// `memory` must be from [`map`], and the bytes must fit.
unsafe fn install(memory: *mut c_void, offset: usize, code: &[u8], protection: c_int) -> Kernel {
    // SAFETY: the caller's promise. All the code here follows the C calling convention.
    unsafe {
        libc::mprotect(memory, BYTES, libc::PROT_READ | libc::PROT_WRITE);
        (memory.add(offset)).copy_from(code.as_ptr().cast(), code.len());
        libc::mprotect(memory, BYTES, protection);
        mem::transmute::<*mut c_void, Kernel>(memory.add(offset))
    }
}

fn slowdown(reader: &Reader, mut work: impl FnMut()) -> f64 {
    let native = least(5, || seconds(&mut work));
    least(5, || {
        seconds(|| reader.measure(&mut work).1.value().unwrap())
    }) / native
}

fn flips() {
    let memory = map();
    for number in 0..1000 {
        let constant = format!("{:.1}", number as f64 * 0.7)
            .parse::<f64>()
            .unwrap() as u32;
        // This is `mov eax, constant` and `ret`.
        let code = [&[0xb8][..], &constant.to_le_bytes(), &[0xc3]].concat();
        // SAFETY: the functions fit.
        let function = unsafe { install(memory, 8 * number, &code, SEALED) };
        assert_eq!(function(ptr::null_mut(), 0), constant);
    }
}

pub fn report() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("libkernel.so");
    let built = Command::new("cc")
        .args(["-O2", "-shared", "-fPIC", KERNEL, "-o"])
        .arg(&path)
        .status();
    assert!(built.unwrap().success());
    let path = CString::new(path.into_os_string().into_encoded_bytes()).unwrap();
    // SAFETY: the library has that function, which is shorter than this and names no address.
    let kinds = unsafe {
        let loaded = libc::dlsym(
            libc::dlopen(path.as_ptr(), libc::RTLD_NOW),
            c"kernel".as_ptr(),
        );
        let code = std::slice::from_raw_parts(loaded.cast(), 256);
        [
            ("own text", kernel as Kernel),
            ("dlopen", mem::transmute::<*mut c_void, Kernel>(loaded)),
            ("sealed", install(map(), 0, code, SEALED)),
            (
                "writable",
                install(map(), 0, code, SEALED | libc::PROT_WRITE),
            ),
        ]
    };
    let reader = Counter::builder(INSTRUCTIONS).reader().unwrap();
    let all = || {
        let mut table = [0; 1024];
        let slowdowns = kinds.map(|(_, kernel)| {
            slowdown(&reader, || {
                (0..20_000).for_each(|_| _ = black_box(kernel)(table.as_mut_ptr(), 200))
            })
        });
        (
            slowdowns.map(|it| it / slowdowns[0]),
            slowdown(&reader, flips),
        )
    };
    let (alone, (done, wait)) = (all(), mpsc::channel::<()>());
    let other = thread::spawn(move || wait.recv());
    let beside = all();
    drop(done);
    other.join().unwrap().unwrap_err();

    println!("\nSlowdown over that of the own text (at most 1.2)  one thread  beside another");
    for (at, (name, _)) in kinds.iter().enumerate().skip(1) {
        let [alone, beside] = [alone.0[at], beside.0[at]];
        println!(
            "{name:<48} {alone:>11.2} {beside:>15.2}  {}",
            verdict(alone.max(beside) <= 1.2)
        );
    }
    let (name, is_met) = (
        "flips, over native (at most 10)",
        alone.1.max(beside.1) <= 10.0,
    );
    println!(
        "{name:<48} {:>11.2} {:>15.2}  {}",
        alone.1,
        beside.1,
        verdict(is_met)
    );
}
