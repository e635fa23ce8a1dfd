//! What happens when translated code cannot go on by itself.
//!
//! The program may be anywhere: inside `malloc`, holding any lock, or on a thread whose
//! thread-locals do not exist yet. So nothing that is reached from here allocates, takes a lock that
//! the program can hold, touches a thread-local or sets `errno`.

use std::sync::atomic::Ordering::Relaxed;

use super::cache::Need;
use super::ending::go_native;
use super::pool::translator::Translator;
use super::syscalls;
use crate::translate::fragment::Exit;
use crate::translate::routines::{MISSED, SPAWNED};

/// Decides where the thread goes on.
pub(super) extern "C" fn dispatch(translator: &'static Translator) {
    let context = &translator.context;
    translator.make_room_in_trace();
    let go_to = |address, need| {
        let copy = translator.held.cache.borrow_mut().provide(address, need);
        copy.unwrap_or_else(|stop| go_native(translator, address, Some(stop)))
    };
    let index = context.exit.load(Relaxed);
    let exit = translator.held.cache.borrow().exit(index);
    context.resume_at.set(match exit {
        Some(Exit::Branch { target, site }) => go_to(target, Need::Link(site)),
        Some(Exit::Stale { address, copy }) => go_to(address, Need::Replacement(copy)),
        Some(Exit::Syscall { address, next }) => syscalls::prepare(translator, address, next),
        None if index == SPAWNED => syscalls::finish_spawn(translator),
        None => {
            debug_assert_eq!(index, MISSED);
            go_to(context.missed_target.get(), Need::Landing)
        }
    });
}
