//! The stored and wire form of a value: a run of blocks, each holding whole tokens.
//!
//! A block is a varint, `length << 2 | form`, and that many bytes. Form 0 is postcard tokens and
//! form 1 is the same deflated; 2 and 3 are reserved. Blocks are compressed one by one, so a
//! stream resumes at any offset and nobody on the way holds more than a block.

use std::io::{self, Write};

use miniz_oxide::deflate::core::{
    CompressorOxide, TDEFLFlush, TDEFLStatus, compress, create_comp_flags_from_zip_params,
};
use miniz_oxide::inflate::decompress_to_vec_with_limit;

use crate::limits::{BLOCK_BYTES, PIECE_BYTES};
use crate::token::invalid;
use crate::{Builder, Grammar, Sink, Token, Value};

const PLAIN: u32 = 0;
const DEFLATED: u32 = 1;
/// Room kept before a block's bytes for its varint.
const HEADER_BYTES: usize = 3;
/// A token's tag and length, at most.
const TOKEN_OVERHEAD: usize = 11;
/// Below this, the compressor's tables cost more than the bytes saved.
const COMPRESS_FROM_BYTES: usize = 512;
/// Blocks left plain after compression fails to pay; it grows fourfold up to this.
const LONGEST_REST: u32 = 1024;
/// Blocks compressed thoroughly. Small returns gain most from it, and bulk needs the speed.
const THOROUGH_BLOCKS: u32 = 16;

/// Writes one value's tokens as blocks; each `write_all` on `W` is one whole block.
pub struct Packer<W> {
    writer: W,
    grammar: Grammar,
    block: Vec<u8>,
    squeezer: Squeezer,
}

impl<W: Write> Packer<W> {
    pub fn new(writer: W) -> Self {
        let block = vec![0; HEADER_BYTES];
        Self { writer, grammar: Grammar::default(), block, squeezer: Squeezer::default() }
    }

    pub fn writer(&mut self) -> &mut W {
        &mut self.writer
    }

    pub fn grammar(&self) -> &Grammar {
        &self.grammar
    }

    /// Ends the current block early, so that its tokens can be read now.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.block.len() == HEADER_BYTES {
            return Ok(());
        }
        let (block, form) = match self.squeezer.squeeze(&self.block[HEADER_BYTES..]) {
            Some(smaller) => (smaller, DEFLATED),
            None => (&mut self.block[..], PLAIN),
        };
        let mut header = [0; HEADER_BYTES];
        let code = ((block.len() - HEADER_BYTES) as u32) << 2 | form;
        let header = postcard::to_slice(&code, &mut header).map_err(io::Error::other)?;
        let block = &mut block[HEADER_BYTES - header.len()..];
        block[..header.len()].copy_from_slice(header);
        let written = self.writer.write_all(block);
        self.block.truncate(HEADER_BYTES);
        written
    }

    /// Ends the value, closing whatever is still open, and writes the last block.
    pub fn finish(&mut self) -> io::Result<()> {
        while let Some(token) = self.grammar.closer() {
            self.token(token)?;
        }
        self.flush()
    }
}

impl<W: Write> Sink for Packer<W> {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        let length = match token {
            Token::Piece(bytes) | Token::Text(bytes) | Token::Bytes(bytes) => bytes.len(),
            _ => 0,
        };
        if length > PIECE_BYTES {
            return Err(invalid(format!("a piece of a string is over {PIECE_BYTES} bytes")));
        }
        self.grammar.accept(&token)?;
        if self.block.len() - HEADER_BYTES + length + TOKEN_OVERHEAD > BLOCK_BYTES {
            self.flush()?;
        }
        postcard::serialize_with_flavor(&token, Append(&mut self.block)).map_err(io::Error::other)
    }
}

/// Lets postcard append to a vector a slice at a time.
pub struct Append<'a>(pub &'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// Compresses blocks while that saves a third, and tries ever more rarely while it does not.
#[derive(Default)]
struct Squeezer {
    compressor: Option<Box<CompressorOxide>>,
    out: Vec<u8>,
    tried: u32,
    rest: u32,
    last_rest: u32,
}

impl Squeezer {
    /// The deflated block behind room for its header, if that is worth sending.
    fn squeeze(&mut self, plain: &[u8]) -> Option<&mut [u8]> {
        if plain.len() < COMPRESS_FROM_BYTES {
            return None;
        }
        if self.rest > 0 {
            self.rest -= 1;
            return None;
        }
        self.tried = self.tried.saturating_add(1);
        if self.tried == 1 || self.tried == THOROUGH_BLOCKS {
            let level = if self.tried == 1 { 4 } else { 1 };
            let flags = create_comp_flags_from_zip_params(level, -15, 0);
            self.compressor = Some(Box::new(CompressorOxide::new(flags)));
        } else {
            self.compressor.as_mut()?.reset();
        }
        let compressor = self.compressor.as_mut()?;
        self.out.resize(HEADER_BYTES + plain.len() * 2 / 3, 0);
        let (status, _, length) =
            compress(compressor, plain, &mut self.out[HEADER_BYTES..], TDEFLFlush::Finish);
        if status == TDEFLStatus::Done {
            self.last_rest = 0;
            return Some(&mut self.out[..HEADER_BYTES + length]);
        }
        self.last_rest = (self.last_rest * 4).clamp(1, LONGEST_REST);
        self.rest = self.last_rest;
        None
    }
}

/// Reads blocks, cut anywhere, back into checked tokens.
#[derive(Default)]
pub struct Unpacker {
    grammar: Grammar,
    /// The start of a block whose end has not arrived.
    partial: Vec<u8>,
}

impl Unpacker {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn feed(&mut self, mut bytes: &[u8], sink: &mut dyn Sink) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.partial.is_empty()
                && let Some(header) = Header::read(bytes)?
                && let Some((block, rest)) = bytes.split_at_checked(header.end)
            {
                header.decode(block, &mut self.grammar, sink)?;
                bytes = rest;
                continue;
            }
            let wanted = Header::read(&self.partial)?.map_or(1, |it| it.end - self.partial.len());
            let taken;
            (taken, bytes) = bytes.split_at(wanted.min(bytes.len()));
            self.partial.extend_from_slice(taken);
            if let Some(header) = Header::read(&self.partial)?
                && header.end == self.partial.len()
            {
                header.decode(&self.partial, &mut self.grammar, sink)?;
                self.partial.clear();
            }
        }
        Ok(())
    }

    /// Whether one whole value has been read.
    pub fn is_complete(&self) -> bool {
        self.grammar.is_complete() && self.partial.is_empty()
    }

    /// Gives `sink` the tokens that end a value which was cut short.
    pub fn close(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        while let Some(token) = self.grammar.closer() {
            self.grammar.accept(&token)?;
            sink.token(token)?;
        }
        Ok(())
    }
}

struct Header {
    form: u32,
    start: usize,
    end: usize,
}

impl Header {
    fn read(bytes: &[u8]) -> io::Result<Option<Self>> {
        let (code, rest) = match postcard::take_from_bytes::<u32>(bytes) {
            Ok(taken) => taken,
            Err(postcard::Error::DeserializeUnexpectedEnd) => return Ok(None),
            Err(_) => return Err(invalid("a block has a damaged header")),
        };
        let (length, start) = ((code >> 2) as usize, bytes.len() - rest.len());
        if length == 0 || length > BLOCK_BYTES {
            return Err(invalid(format!("a block of {length} bytes; the limit is {BLOCK_BYTES}")));
        }
        Ok(Some(Self { form: code & 3, start, end: start + length }))
    }

    fn decode(&self, block: &[u8], grammar: &mut Grammar, sink: &mut dyn Sink) -> io::Result<()> {
        let inflated;
        let mut tokens = match self.form {
            PLAIN => &block[self.start..],
            DEFLATED => {
                inflated = decompress_to_vec_with_limit(&block[self.start..], BLOCK_BYTES)
                    .map_err(|_| invalid("a compressed block is damaged or too large"))?;
                &inflated
            }
            form => return Err(invalid(format!("a block of form {form} needs a newer pinch"))),
        };
        while !tokens.is_empty() {
            let token;
            (token, tokens) =
                postcard::take_from_bytes(tokens).map_err(|_| invalid("a token is damaged"))?;
            grammar.accept(&token)?;
            sink.token(token)?;
        }
        Ok(())
    }
}

/// A whole value, packed. Fails if the value is nested too deep.
pub fn pack(value: &Value) -> io::Result<Vec<u8>> {
    let mut packer = Packer::new(Vec::new());
    value.emit(&mut packer)?;
    packer.finish()?;
    Ok(packer.writer)
}

/// A deflated block of six bytes, of which the first two are a whole and empty deflate stream.
const SEAL: [u8; 3] = [6 << 2 | DEFLATED as u8, 3, 0];

/// The length of a [`seal`].
pub const SEAL_BYTES: usize = SEAL.len() + 4;

/// A block with the checksum of `packed`, to store before it. It holds no token, so a reader that
/// knows nothing of seals passes over it.
pub fn seal(packed: &[u8]) -> Vec<u8> {
    [&SEAL[..], &crc32fast::hash(packed).to_le_bytes()].concat()
}

/// The packed value that follows a [`seal`], or `None` if they disagree. Bytes with no seal are
/// taken as they are.
pub fn unseal(stored: &[u8]) -> Option<&[u8]> {
    let Some(sealed) = stored.strip_prefix(&SEAL) else { return Some(stored) };
    let (sum, packed) = sealed.split_first_chunk()?;
    (crc32fast::hash(packed).to_le_bytes() == *sum).then_some(packed)
}

/// A whole value that takes at most `limit_bytes` of memory.
pub fn unpack(bytes: &[u8], limit_bytes: usize) -> io::Result<Value> {
    let (mut unpacker, mut builder) = (Unpacker::new(), Builder::new(limit_bytes));
    unpacker.feed(bytes, &mut builder)?;
    if !unpacker.partial.is_empty() {
        return Err(invalid("a block is cut short"));
    }
    builder.finish()
}
