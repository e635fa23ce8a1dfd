//! What happens when translated code cannot go on by itself.
//!
//! The program may be anywhere: inside `malloc`, holding any lock, or on a thread whose
//! thread-locals do not exist yet. So nothing that is reached from here allocates, takes a lock that
//! the program can hold, touches a thread-local or sets `errno`.

use super::ending::go_native;
use super::pool::translator::Translator;
use super::{handlers, syscalls};
use crate::sys::missing::Missing;
use crate::translate::cache::{CodeRequest, Exit};
use crate::translate::host::NoCopy;
use crate::translate::layout::Slot;

/// Decides where the thread goes on.
pub(super) extern "C" fn dispatch(translator: &'static Translator) {
    let exit = translator.with_ledger(|ledger, data| {
        if data.get(Slot::TraceCursor) == data.layout.trace().end {
            ledger.settle_trace(data);
        }
        ledger.cache.exit(data)
    });
    let answer = match exit {
        Ok(Some(Exit::To(request))) => provide(translator, request),
        Ok(Some(Exit::Syscall(call))) => syscalls::prepare(translator, call),
        Ok(None) => syscalls::finish_spawn(translator),
        // A handler has forked while another thread held the ledger, which alone knew the way on.
        Err(_) => std::process::abort(),
    };
    translator.memory.data().set(Slot::Answer, answer);
}

fn provide(translator: &Translator, request: CodeRequest) -> u64 {
    match translator.source().is_outdated() {
        // The logs fill too often for any more system calls.
        _ if request.is_for_known_code() => {}
        true => handlers::wrap_all(),
        // A thread outside the region may have installed one for the code that is asked for.
        false => handlers::wrap_faults(),
    }
    let copy = translator.with_cache(|cache, host| cache.provide(host, request));
    let copy = copy.and_then(|copy| {
        copy.map_err(|reason| match reason {
            NoCopy::Unreadable => Missing::UnreadableCode,
            NoCopy::Untranslatable => Missing::Untranslatable,
            NoCopy::RestartableSequence => Missing::RestartableSequence,
            NoCopy::NoMemory => Missing::NoMemory,
        })
    });
    copy.unwrap_or_else(|stop| go_native(translator, request.address, Some(stop)))
}
