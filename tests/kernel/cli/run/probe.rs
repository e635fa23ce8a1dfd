//! A command for the tests of `pmcount run`, which compile it with rustc. It prints random values.

use std::collections::HashSet;
use std::ffi::{c_char, c_int, c_void};
use std::os::unix::fs::FileTypeExt;
use std::{env, mem, ptr, thread};

unsafe extern "C" {
    fn getrandom(buffer: *mut u8, length: usize, flags: u32) -> isize;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn close(descriptor: c_int) -> c_int;
    fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn siginterrupt(number: c_int, interrupts: c_int) -> c_int;
    fn ualarm(first: u32, period: u32) -> u32;
    fn getauxval(key: usize) -> usize;
    fn prctl(option: c_int, ...) -> c_int;
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn mmap(at: usize, length: usize, access: u32, flags: u32, fd: c_int, offset: i64) -> *mut u32;
}

fn order() -> Vec<u32> {
    (0..20).collect::<HashSet<u32>>().into_iter().collect()
}

fn random(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    // SAFETY: the bytes are writable.
    assert_eq!(
        unsafe { getrandom(bytes.as_mut_ptr(), length, 0) },
        length as isize
    );
    bytes
}

/// Calls the vDSO as glibc 2.41 does, or the libc if the kernel has no such function.
fn through_vdso(length: usize) -> Vec<u8> {
    type Function = unsafe extern "C" fn(*mut u8, usize, u32, *mut u32, usize) -> isize;
    let (mut bytes, mut wanted) = (vec![0; length], [0_u32; 16]);
    // SAFETY: the function has that type, and gets the state that it asks for.
    unsafe {
        let function = dlsym(
            dlopen(c"linux-vdso.so.1".as_ptr(), 1),
            c"__vdso_getrandom".as_ptr(),
        );
        let Some(function) = mem::transmute::<*mut c_void, Option<Function>>(function) else {
            return random(length);
        };
        assert_eq!(function(ptr::null_mut(), 0, 0, wanted.as_mut_ptr(), !0), 0);
        let state = mmap(0, 4096, wanted[1], wanted[2], -1, 0);
        assert_eq!(
            function(bytes.as_mut_ptr(), length, 0, state, wanted[0] as usize),
            length as isize
        );
    }
    bytes
}

fn main() {
    match env::args().nth(1).unwrap().as_str() {
        "order" => println!("{:?}", order()),
        // Whichever thread goes first, and whatever it has asked for before.
        "threads" => {
            let work = |at: u32| {
                if at == std::process::id() % 8 {
                    thread::sleep(std::time::Duration::from_millis(2));
                    random(8);
                }
                [thread::spawn(order).join().unwrap(), order()]
            };
            let threads: Vec<_> = (0..8).map(|at| thread::spawn(move || work(at))).collect();
            for (at, thread) in threads.into_iter().enumerate() {
                for order in thread.join().unwrap() {
                    println!("{at} {order:?}");
                }
            }
        }
        // SAFETY: the kernel has put 16 bytes at the address that AT_RANDOM gives.
        "start" => println!("{:?}", unsafe { *(getauxval(25) as *const [u8; 16]) }),
        "opening" => {
            const SIGALRM: c_int = 14;
            extern "C" fn tick(_: c_int) {}
            // SAFETY: the handler does nothing, and the path is a C string.
            let failures = unsafe {
                signal(SIGALRM, tick);
                siginterrupt(SIGALRM, 1);
                ualarm(200, 200);
                (0..20_000).filter(|_| close(open(c"/dev/null".as_ptr(), 0)) != 0).count()
            };
            let device = std::fs::File::open("/dev/urandom").unwrap().metadata().unwrap();
            println!("{failures} failed, device: {}", device.file_type().is_char_device());
        }
        "distinct" => println!(
            "{}",
            (0..500).map(|_| random(8)).collect::<HashSet<_>>().len()
        ),
        "long" => println!(
            "{}",
            random(1 << 20).chunks(8).collect::<HashSet<_>>().len()
        ),
        // SAFETY: the kernel checks the pointer and the flags.
        "invalid" => println!("{:?}", unsafe {
            [
                getrandom(ptr::dangling_mut(), 8, 0),
                getrandom([0].as_mut_ptr(), 1, 64),
            ]
        }),
        "libc" => println!("{:?}", [16, 32].map(random)),
        "vdso" => println!("{:?}", [16, 32].map(through_vdso)),
        "undumpable" => {
            // SAFETY: PR_SET_DUMPABLE takes no pointer.
            unsafe { prctl(4, 0_usize) };
            println!("{:?}", order());
        }
        other => panic!("no mode {other}"),
    }
}
