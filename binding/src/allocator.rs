//! Gives each large allocation of the addon a mapping of its own, which goes back to the system when
//! it is freed.
//!
//! glibc does that only until the first one is freed. It then serves up to 32 MiB from each thread's
//! heap and keeps the pages, so every long reply or request would leave the host larger for good.
//! Its settings are the host's, and not ours to change.

#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

use rustix::mm::{MapFlags, MremapFlags, ProtFlags, mmap_anonymous, mremap, munmap};

/// Above what a usual turn or request allocates at once, so that those cost no system call.
const LARGE: usize = 512 << 10;
/// A mapping is aligned to a page, and none is smaller than this.
const PAGE: usize = 4096;

#[global_allocator]
static ALLOCATOR: MapsLarge = MapsLarge;

struct MapsLarge;

fn is_mapped(layout: Layout) -> bool {
    layout.size() >= LARGE && layout.align() <= PAGE
}

// SAFETY: a block's layout alone decides whether it is a mapping or the system's, so each block is
// resized and freed by the one that made it.
unsafe impl GlobalAlloc for MapsLarge {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !is_mapped(layout) {
            // SAFETY: the caller's promises are the ones that `System` asks for.
            return unsafe { System.alloc(layout) };
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the system chooses the address, so nothing is overwritten.
        let block = unsafe { mmap_anonymous(null_mut(), layout.size(), access, MapFlags::PRIVATE) };
        block.map_or(null_mut(), <*mut _>::cast)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `block` was made with `layout`, and is not used again.
        unsafe {
            if is_mapped(layout) {
                let _ = munmap(block.cast(), layout.size());
            } else {
                System.dealloc(block, layout);
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: `block` was made with `old`, and the caller promises that `size` suits its alignment.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            match (is_mapped(old), is_mapped(new)) {
                (false, false) => System.realloc(block, old, size),
                (true, true) => mremap(block.cast(), old.size(), size, MremapFlags::MAYMOVE)
                    .map_or(null_mut(), <*mut _>::cast),
                _ => {
                    let moved = self.alloc(new);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, old.size().min(size));
                        self.dealloc(block, old);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_bytes_as_it_grows_and_shrinks_across_the_limit() {
        let mut block = Vec::new();
        for size in [100, LARGE - 1, LARGE, 8 * LARGE + 1, 2 * LARGE, LARGE - 1, 1] {
            let pattern = || (0..251_u8).cycle().take(size);
            block.reserve_exact(size.saturating_sub(block.len()));
            block.extend(pattern().skip(block.len()));
            block.truncate(size);
            block.shrink_to_fit();
            assert!(block.iter().copied().eq(pattern()), "{size}");
        }
    }
}
