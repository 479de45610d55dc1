//! Gives all threads one heap, and has it keep a scrape's buffers for the next scrape. Left alone, glibc keeps a set of
//! them for each thread; made to give them back, it costs a tenth of the agent's CPU in page faults.

#![allow(unsafe_code, reason = "glibc's allocator is tuned only through C calls")]

/// Freed memory up to this size is kept. It has room for the compressor and the chunks of one scrape.
const KEPT_BYTES: i32 = 1 << 20;

/// Call it before the first thread starts.
pub fn keep_small() {
    let settings =
        [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, KEPT_BYTES), (libc::M_TRIM_THRESHOLD, KEPT_BYTES)];
    for (setting, value) in settings {
        // SAFETY: it takes no pointer, and glibc allows it at any time.
        unsafe { libc::mallopt(setting, value) };
    }
}
