//! Gives freed memory back to the kernel.

/// By itself, glibc gives back only the free memory at the top of the heap.
#[expect(unsafe_code, reason = "nothing wraps it")]
pub fn trim() {
    // SAFETY: it takes no pointer, and may be called at any time.
    unsafe { libc::malloc_trim(0) };
}
