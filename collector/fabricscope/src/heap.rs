//! Makes glibc give freed memory back. Left alone, it keeps the peak of every burst, such as sealing a segment, in
//! each thread's arena, and the process grows in steps while what it uses stays level.

#![allow(unsafe_code, reason = "glibc's allocator is tuned only through C calls")]

use std::time::Duration;

/// Blocks of this size get their own mapping. Setting it stops glibc from raising it, up to 32 MiB, at each free.
const MAPPED_FROM_BYTES: i32 = 256 << 10;
/// With an arena for each thread, what one thread has freed is of no use to the next.
const ARENAS: i32 = 2;
const TRIM_EVERY: Duration = Duration::from_secs(30);

/// Tunes the allocator for a long run, and trims it from then on.
pub fn keep_lean() {
    for (parameter, value) in [(libc::M_MMAP_THRESHOLD, MAPPED_FROM_BYTES), (libc::M_ARENA_MAX, ARENAS)] {
        // SAFETY: it takes no pointer, and glibc allows it at any time.
        unsafe { libc::mallopt(parameter, value) };
    }
    let trim = || {
        loop {
            std::thread::sleep(TRIM_EVERY);
            // SAFETY: it takes no pointer, and touches only free memory, under the allocator's own locks.
            unsafe { libc::malloc_trim(0) };
        }
    };
    if let Err(error) = std::thread::Builder::new().name("trimmer".into()).spawn(trim) {
        tracing::warn!("freed memory will not be given back: {error}");
    }
}
