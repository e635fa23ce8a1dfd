//! Putting glibc's heap into the same state before each sample.
//!
//! What `malloc` and `free` execute depends on the free chunks that earlier code left behind. With
//! all of those taken, every request is cut from fresh memory, whatever ran before.

use std::ffi::c_void;
use std::ptr;

/// Chunks beyond this many are left free, because a badly fragmented heap must not stall the benchmark.
const MAX_CHUNKS: usize = 1 << 16;
/// Requests that take large free chunks in few steps. Both are below the threshold for `mmap`.
const COARSE_SIZES: [usize; 2] = [64 << 10, 8 << 10];
/// The thread cache has a list for each of these sizes: 24, 40, … bytes.
const CACHED_SIZES: usize = 64;
const SMALLEST_SIZE: usize = 24;
const SIZE_STEP: usize = 16;
/// The heap's last chunk cannot shrink below 32 bytes, and a request has a header of 8.
const TOP_RESERVE: usize = 40;
/// Leaves the last chunk too small for `free` to think of trimming it.
const TRIM_MARGIN: usize = 32 << 10;

/// Until it is dropped, holds every free chunk of the main thread's heap, in a list that runs through the chunks.
pub(crate) struct HeapReservation {
    last: *mut c_void,
    chunks: usize,
}

impl HeapReservation {
    /// Holds nothing on another thread, or where `malloc` is not glibc's.
    pub fn take() -> Self {
        let mut reservation = Self {
            last: ptr::null_mut(),
            chunks: 0,
        };
        let Some((top, _)) = top_chunk() else {
            return reservation;
        };
        let cached = (0..CACHED_SIZES).map(|class| SMALLEST_SIZE + class * SIZE_STEP);
        for size in COARSE_SIZES.into_iter().chain(cached.rev()) {
            // The top is the last resort, so no free chunk of this size is left once it is used.
            while reservation.hold(size).is_some_and(|address| address < top) {}
        }
        // Use the top up and make it grow, so that it always has the same room and alignment.
        if let Some((_, room)) = top_chunk() {
            if room >= TOP_RESERVE + SMALLEST_SIZE {
                reservation.hold(room - TOP_RESERVE);
            }
            reservation.hold(TRIM_MARGIN);
        }
        reservation
    }

    /// The address of one more chunk, of at least a pointer's size.
    fn hold(&mut self, size: usize) -> Option<usize> {
        if self.chunks == MAX_CHUNKS {
            return None;
        }
        // SAFETY: `malloc` takes any size.
        let chunk = ptr::NonNull::new(unsafe { libc::malloc(size.max(SMALLEST_SIZE)) })?;
        // SAFETY: the chunk is ours, and is large enough and aligned for a pointer.
        unsafe { chunk.cast().write(self.last) };
        self.last = chunk.as_ptr();
        self.chunks += 1;
        Some(chunk.addr().get())
    }
}

impl Drop for HeapReservation {
    fn drop(&mut self) {
        while !self.last.is_null() {
            let chunk = self.last;
            // SAFETY: `hold` got the chunk from `malloc` and wrote the link; it is freed once.
            unsafe {
                self.last = chunk.cast::<*mut c_void>().read();
                libc::free(chunk);
            }
        }
    }
}

/// The address and size of the free memory at the end of this thread's heap.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn top_chunk() -> Option<(usize, usize)> {
    // SAFETY: none of the calls takes a pointer, and `sbrk(0)` changes nothing.
    let (is_main_thread, end, room) = unsafe {
        let is_main_thread = libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid());
        (is_main_thread, libc::sbrk(0), libc::mallinfo().keepcost)
    };
    let room = usize::try_from(room).ok().filter(|room| *room > 0)?;
    is_main_thread.then_some((end.addr().checked_sub(room)?, room))
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn top_chunk() -> Option<(usize, usize)> {
    None
}
