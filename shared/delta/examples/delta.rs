//! Prints the size of the delta from one file to another: `delta OLD NEW`.

use std::fs::File;
use std::io;
use std::time::Instant;

use pinch_delta::{Effort, encode};

fn main() -> io::Result<()> {
    let [_, old, new] = &std::env::args_os().collect::<Vec<_>>()[..] else {
        return Err(io::Error::other("usage: delta OLD NEW"));
    };
    let (old, mut new, began) = (File::open(old)?, File::open(new)?, Instant::now());
    let mut delta = Vec::new();
    encode(&old, old.metadata()?.len(), &mut new, Effort::Thorough, &mut delta)?;
    println!("{} bytes, made in {:.1?}", delta.len(), began.elapsed());
    Ok(())
}
