//! The agent's allocator: the system's, and a pool of small blocks for a process that soon ends.
//!
//! A state run makes and frees hundreds of thousands of small values. The pool serves each from a
//! list for its size and never gives memory back, which suits a job's worker and not a daemon.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::limits::POOL_BYTES;

/// Blocks are multiples of this, and aligned to it.
const GRAIN: usize = 16;
const SIZES: usize = 40;
/// Asking for pages this many bytes at a time costs less than a fault for each.
const STRIDE: usize = 64 * 1024;

/// The address after the pool, or 0. It is set once, before any block is given out.
static END: AtomicUsize = AtomicUsize::new(0);

/// One thread cuts new blocks. Any thread keeps those that it frees, for its own use.
struct Pool {
    /// Each free block begins with the address of the next.
    free: [Cell<*mut u8>; SIZES],
    uncut: Cell<*mut u8>,
    /// The bytes from `uncut` on that have pages, and those after them that have none yet.
    ready: Cell<usize>,
    untouched: Cell<usize>,
}

thread_local! {
    static POOL: Pool = const {
        Pool {
            free: [const { Cell::new(null_mut()) }; SIZES],
            uncut: Cell::new(null_mut()),
            ready: Cell::new(0),
            untouched: Cell::new(0),
        }
    };
}

/// Has this thread's small values come from the pool. Only the first call in a process counts.
pub fn pool_small_blocks() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: it maps new pages, wherever the kernel likes.
        let start = unsafe { libc::mmap(null_mut(), POOL_BYTES, access, kind, -1, 0) };
        if start != libc::MAP_FAILED {
            // SAFETY: advice about those pages. A huge one would make the least job take 2 MiB.
            unsafe { libc::madvise(start, POOL_BYTES, libc::MADV_NOHUGEPAGE) };
            END.store(start.addr() + POOL_BYTES, Relaxed);
            POOL.with(|pool| {
                pool.uncut.set(start.cast());
                pool.untouched.set(POOL_BYTES);
            });
        }
    });
}

/// The list for blocks of this many bytes, which is never 0.
fn list_for(bytes: usize) -> usize {
    (bytes - 1) / GRAIN
}

fn is_pooled(block: *mut u8) -> bool {
    END.load(Relaxed).checked_sub(block.addr() + 1).is_some_and(|before| before < POOL_BYTES)
}

impl Pool {
    fn take(&self, layout: Layout) -> Option<*mut u8> {
        let list = list_for(layout.size());
        let first = self.free.get(list).filter(|_| layout.align() <= GRAIN)?;
        if !first.get().is_null() {
            // SAFETY: `give_back` wrote an address there, and nobody else has the block.
            return Some(first.replace(unsafe { first.get().cast::<*mut u8>().read() }));
        }
        let bytes = (list + 1) * GRAIN;
        if self.ready.get() < bytes {
            self.untouched.set(self.untouched.get().checked_sub(STRIDE)?);
            let pages = self.uncut.get().wrapping_add(self.ready.get());
            // SAFETY: they are the pool's. Before Linux 5.14 this fails, and each page faults in.
            unsafe { libc::madvise(pages.cast(), STRIDE, libc::MADV_POPULATE_WRITE) };
            self.ready.update(|ready| ready + STRIDE);
        }
        self.ready.update(|ready| ready - bytes);
        Some(self.uncut.replace(self.uncut.get().wrapping_add(bytes)))
    }

    /// # Safety
    /// `block` is the pool's, was taken for `bytes`, and is no longer used.
    unsafe fn give_back(&self, block: *mut u8, bytes: usize) {
        // SAFETY: every block has the room and the alignment for an address.
        unsafe { block.cast::<*mut u8>().write(self.free[list_for(bytes)].replace(block)) };
    }
}

pub struct Heap;

// SAFETY: a block of the pool is cut once and is on at most one list, which only its thread uses.
// All others are the system's, and `is_pooled` tells the two apart. A thread that is given a block
// has synchronised with the one that set `END`.
unsafe impl GlobalAlloc for Heap {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        POOL.with(|pool| pool.take(layout)).unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            if is_pooled(block) {
                POOL.with(|pool| pool.give_back(block, layout.size()));
            } else {
                System.dealloc(block, layout);
            }
        }
    }

    #[inline(never)]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above. The two blocks are distinct, and each has the bytes that are copied.
        unsafe {
            if !is_pooled(block) {
                return System.realloc(block, layout, bytes);
            }
            if list_for(bytes) == list_for(layout.size()) {
                return block;
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(bytes, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, bytes.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A block that is full of one byte.
    struct Held(*mut u8, Layout, u8);

    // SAFETY: it owns its block.
    unsafe impl Send for Held {}

    impl Held {
        fn fill(self) -> Self {
            assert_eq!(self.0.addr() % self.1.align(), 0);
            unsafe { self.0.write_bytes(self.2, self.1.size()) };
            self
        }

        fn check(&self, bytes: usize) {
            let kept = unsafe { std::slice::from_raw_parts(self.0, bytes) };
            assert!(kept.iter().all(|byte| *byte == self.2));
        }
    }

    /// Makes more blocks than it frees, and says how many of them were the pool's.
    fn churn(held: &mut Vec<Held>, seed: u64, steps: usize) -> usize {
        let (mut rng, mut pooled) = (fastrand::Rng::with_seed(seed), 0);
        for _ in 0..steps {
            let (bytes, what) = (rng.usize(1..SIZES * GRAIN + 100), rng.u8(..5));
            if what > 1 || held.is_empty() {
                let layout = Layout::from_size_align(bytes, 1 << rng.u8(..6)).unwrap();
                let block = unsafe { Heap.alloc(layout) };
                pooled += usize::from(is_pooled(block));
                held.push(Held(block, layout, rng.u8(..)).fill());
                continue;
            }
            let old = held.swap_remove(rng.usize(..held.len()));
            old.check(old.1.size());
            if what == 0 {
                unsafe { Heap.dealloc(old.0, old.1) };
            } else {
                let layout = Layout::from_size_align(bytes, old.1.align()).unwrap();
                let new = Held(unsafe { Heap.realloc(old.0, old.1, bytes) }, layout, old.2);
                new.check(bytes.min(old.1.size()));
                held.push(new.fill());
            }
        }
        pooled
    }

    #[test]
    fn blocks_keep_their_bytes_on_any_thread_and_past_the_end_of_the_pool() {
        let mut held = Vec::new();
        assert_eq!(churn(&mut held, 1, 500), 0);
        pool_small_blocks();
        assert!(churn(&mut held, 2, 2_000) > 500);
        std::thread::scope(|scope| scope.spawn(|| churn(&mut held, 3, 2_000)).join()).unwrap();
        churn(&mut held, 4, POOL_BYTES / 64);
        assert_eq!(POOL.with(|pool| pool.untouched.get()), 0);
        held.iter().for_each(|it| it.check(it.1.size()));
    }
}
