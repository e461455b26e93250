//! Any bytes are refused or are a value that packs again. Cut anywhere, and closed where they
//! break, they print as JSON that parses.

#![no_main]

use libfuzzer_sys::fuzz_target;
use pinch_value::json::{self, Style, Writer};
use pinch_value::pack::{Unpacker, pack, unpack};

const MEMORY_BYTES: usize = 1 << 20;

fn print(bytes: &[u8], piece_bytes: usize) -> Vec<u8> {
    let (mut unpacker, mut writer) = (Unpacker::new(), Writer::new(Vec::new(), &Style::default()));
    let _ = bytes.chunks(piece_bytes).try_for_each(|piece| unpacker.feed(piece, &mut writer));
    unpacker.close(&mut writer).expect("a value that was cut short can be closed");
    writer.into_inner()
}

fuzz_target!(|input: &[u8]| {
    let [cut, bytes @ ..] = input else { return };
    if let Ok(value) = unpack(bytes, MEMORY_BYTES) {
        let packed = pack(&value).expect("what was unpacked packs");
        let again = unpack(&packed, 4 * MEMORY_BYTES).expect("what was packed unpacks");
        assert_eq!(pack(&again).expect("it packs again"), packed);
    }
    let printed = print(bytes, usize::MAX);
    assert_eq!(print(bytes, 1 + usize::from(*cut)), printed);
    let text = String::from_utf8(printed).expect("JSON is UTF-8");
    json::parse(&text).unwrap_or_else(|error| panic!("{text}: {}", error.message));
});
