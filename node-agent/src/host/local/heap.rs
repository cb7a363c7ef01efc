//! How glibc's heap grows and shrinks.

/// Otherwise a thread's heap grows a page at a time, and each time stalls the other threads' page faults.
#[expect(unsafe_code, reason = "nothing wraps it")]
pub fn grow_in_large_steps() {
    // SAFETY: it takes no pointer, and may be called at any time.
    unsafe { libc::mallopt(libc::M_TOP_PAD, 32 << 20) };
}

/// glibc by itself returns only what is free at the top of the heap.
#[expect(unsafe_code, reason = "nothing wraps it")]
pub fn trim() {
    // SAFETY: it takes no pointer, and may be called at any time.
    unsafe { libc::malloc_trim(0) };
}
