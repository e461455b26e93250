//! Lets a daemon that has gone idle hold only the memory that it works with.

#![allow(unsafe_code)]

use std::ops::Range;

/// Gives the kernel back free heap, and unmaps the program's code and constants.
///
/// Starting up touches most of the program, 64 KiB at a time, and an idle daemon
/// needs little of that. What it does need is mapped again from the page cache, or from the file.
pub fn shed() {
    // musl gives free pages back by itself.
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer.
    unsafe {
        libc::malloc_trim(0);
    }
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    // All are found first: the code that reads them would be mapped again, and stay.
    let ranges: Vec<_> = maps.lines().filter_map(unchanged_file_pages).collect();
    drop(maps);
    for range in &ranges {
        // SAFETY: these pages are a file's and have never been writable, so dropping them changes
        // nothing that is read through them afterwards.
        unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_DONTNEED) };
    }
}

/// The addresses of a line of /proc/self/maps, if it is a file's code or its read-only start. A
/// later read-only part may have been written by the loader.
fn unchanged_file_pages(line: &str) -> Option<Range<usize>> {
    let mut fields = line.split_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let (mode, offset, inode) = (fields.next()?, fields.next()?, fields.nth(1)?);
    let is_unchanged =
        mode == "r-xp" || mode == "r--p" && offset.bytes().all(|digit| digit == b'0');
    let address = |hex| usize::from_str_radix(hex, 16).ok();
    (is_unchanged && inode != "0").then_some(address(start)?..address(end)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pages_that_a_file_can_give_back_are_dropped() {
        for (line, dropped) in [
            ("1000-3000 r--p 00000000 fe:00 77 /usr/bin/pinch-agent", true),
            ("1000-3000 r-xp 000fb000 fe:00 77 /usr/bin/pinch-agent", true),
            ("1000-3000 r--p 0041e000 fe:00 77 /usr/bin/pinch-agent", false),
            ("1000-3000 rw-p 00000000 fe:00 77 /usr/bin/pinch-agent", false),
            ("1000-3000 r-xp 00000000 00:00 0  [vdso]", false),
        ] {
            assert_eq!(unchanged_file_pages(line), dropped.then_some(0x1000..0x3000), "{line}");
        }
    }
}
