//! Giving freed memory back.

/// glibc by itself returns only what is free at the top of the heap.
#[expect(unsafe_code, reason = "nothing wraps it")]
pub fn trim() {
    // SAFETY: it takes no pointer, and may be called at any time.
    unsafe { libc::malloc_trim(0) };
}
