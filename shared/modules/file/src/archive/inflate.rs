//! Deflate and gzip as readers.

use std::io::{self, BufRead, Read};

use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZFlush, MZStatus};

use super::member::{damaged, fill, little_endian};

pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// One raw deflate stream. It takes no byte from its input past the stream's end.
pub struct Inflate<'a> {
    input: &'a mut dyn BufRead,
    state: Box<InflateState>,
    ended: bool,
}

impl<'a> Inflate<'a> {
    pub fn new(input: &'a mut dyn BufRead) -> Self {
        Self { input, state: InflateState::new_boxed(DataFormat::Raw), ended: false }
    }
}

impl Read for Inflate<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.ended && !buffer.is_empty() {
            let step = inflate(&mut self.state, self.input.fill_buf()?, buffer, MZFlush::None);
            self.input.consume(step.bytes_consumed);
            self.ended = step.status == Ok(MZStatus::StreamEnd);
            if step.bytes_written > 0 {
                return Ok(step.bytes_written);
            }
            if step.status.is_err() || (step.bytes_consumed == 0 && !self.ended) {
                return Err(damaged("its compressed data is wrong or cut short"));
            }
        }
        Ok(0)
    }
}

/// A gzip file, which may be several joined end to end. Each one's checksum is checked.
pub struct Gunzip<'a> {
    inflate: Inflate<'a>,
    crc: crc32fast::Hasher,
    ended: bool,
}

impl<'a> Gunzip<'a> {
    pub fn new(input: &'a mut dyn BufRead) -> io::Result<Self> {
        skip_header(input)?;
        Ok(Self { inflate: Inflate::new(input), crc: crc32fast::Hasher::new(), ended: false })
    }

    fn next_part(&mut self) -> io::Result<()> {
        let mut trailer = [0; 8];
        fill(self.inflate.input, &mut trailer)?;
        if little_endian(&trailer[..4]) != u64::from(std::mem::take(&mut self.crc).finalize()) {
            return Err(damaged("its checksum is wrong"));
        }
        // Anything else after the end, such as padding, is ignored, as gzip does.
        self.ended = self.inflate.input.fill_buf()?.first() != GZIP_MAGIC.first();
        if !self.ended {
            skip_header(self.inflate.input)?;
            self.inflate.state.reset(DataFormat::Raw);
            self.inflate.ended = false;
        }
        Ok(())
    }
}

impl Read for Gunzip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.ended && !buffer.is_empty() {
            let count = self.inflate.read(buffer)?;
            if count > 0 {
                self.crc.update(&buffer[..count]);
                return Ok(count);
            }
            self.next_part()?;
        }
        Ok(0)
    }
}

/// RFC 1952, section 2.3.
fn skip_header(input: &mut dyn BufRead) -> io::Result<()> {
    const HEADER_CRC: u8 = 2;
    const EXTRA: u8 = 4;
    const NAME: u8 = 8;
    const COMMENT: u8 = 16;
    let (mut fixed, mut pair) = ([0; 10], [0; 2]);
    fill(input, &mut fixed)?;
    if !fixed.starts_with(b"\x1f\x8b\x08") {
        return Err(damaged("its gzip header is wrong"));
    }
    let has = |flag: u8| fixed[3] & flag != 0;
    if has(EXTRA) {
        fill(input, &mut pair)?;
        io::copy(&mut input.take(little_endian(&pair)), &mut io::sink())?;
    }
    for _ in [NAME, COMMENT].into_iter().filter(|flag| has(*flag)) {
        input.skip_until(0)?;
    }
    if has(HEADER_CRC) { fill(input, &mut pair) } else { Ok(()) }
}
