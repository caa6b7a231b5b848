//! Gives freed memory back to the system. The allocators do so only while they are being used, so
//! an idle server would keep all that its last import needed.

/// By default it does without huge pages: clearing one stalls a reactor, and one live block would keep
/// all 2 MiB. With them the allocator is left as it is, which asks for them and keeps them whole.
pub(super) fn tune_allocator(huge_pages: bool, is_memory_tight: bool) {
    if is_memory_tight {
        // Freed pages are otherwise kept for a second, and an import frees about 50 MB a core in that time.
        // SAFETY: it stores a number, and is called before any other thread starts.
        unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_purge_delay, 0) }
    }
    if huge_pages {
        return;
    }
    rustix::thread::disable_transparent_huge_pages(true).ok();
    const PIECE_KIB: libc::c_long = 64;
    // SAFETY: as above.
    unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_arena_purge_min_size, PIECE_KIB) }
}

/// Hands this thread's emptied pages to the allocator's shared store. Quick enough for a reactor.
pub fn release_thread_memory() {
    // SAFETY: it takes no pointer, and any thread may call it at any time.
    unsafe { libmimalloc_sys::mi_collect(false) }
}

/// Returns what is free in the shared store, and in RocksDB's allocator. It can take milliseconds.
pub fn release_free_memory() {
    // SAFETY: as above.
    unsafe { libmimalloc_sys::mi_collect(true) };
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks each arena that it trims.
    unsafe {
        libc::malloc_trim(0);
    }
}
