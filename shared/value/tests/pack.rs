//! Seeded properties of the packed form.

use fastrand::Rng;
use pinch_value::limits::{DEPTH, WHOLE_BYTES};
use pinch_value::pack::{Unpacker, pack, unpack};
use pinch_value::{Builder, Value, map};

fn arbitrary(rng: &mut Rng, depth: usize) -> Value {
    let length = if rng.u8(..40) == 0 { rng.usize(..100_000) } else { rng.usize(..20) };
    match rng.u8(..if depth == 0 { 6 } else { 8 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => (rng.i64(..) >> rng.u8(..64)).into(),
        3 => f64::from_bits(rng.u64(..)).into(),
        4 => rng.char(..).to_string().repeat(length).into(),
        5 => Value::Bytes((0..length).map(|_| rng.u8(..)).collect()),
        6 => (0..rng.u8(..5)).map(|_| arbitrary(rng, depth - 1)).collect(),
        _ => Value::Map(
            (0..rng.u8(..5)).map(|_| (arbitrary(rng, 0), arbitrary(rng, depth - 1))).collect(),
        ),
    }
}

#[test]
fn a_value_survives_however_its_bytes_are_cut() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let value = arbitrary(&mut rng, 4);
        let (mut unpacker, mut builder) = (Unpacker::new(), Builder::new(WHOLE_BYTES));
        for piece in pack(&value).unwrap().chunks(1 << rng.u8(..18)) {
            assert!(!unpacker.is_complete(), "seed {seed}");
            unpacker.feed(piece, &mut builder).unwrap();
        }
        assert!(unpacker.is_complete(), "seed {seed}");
        assert_eq!(builder.finish().unwrap(), value, "seed {seed}");
    }
}

#[test]
fn a_value_cut_short_is_refused_and_can_be_closed() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let packed = pack(&arbitrary(&mut rng, 4)).unwrap();
        let start = &packed[..rng.usize(..packed.len())];
        assert!(unpack(start, WHOLE_BYTES).is_err(), "seed {seed}");
        let (mut unpacker, mut builder) = (Unpacker::new(), Builder::new(WHOLE_BYTES));
        unpacker.feed(start, &mut builder).unwrap();
        unpacker.close(&mut builder).unwrap();
        assert!(builder.finish().is_ok(), "seed {seed}");
    }
}

#[test]
fn depth_and_memory_are_bounded() {
    let nested = |depth| (0..depth).fold(Value::Null, |inner, _| vec![inner].into());
    assert!(unpack(&pack(&nested(DEPTH)).unwrap(), WHOLE_BYTES).is_ok());
    assert!(pack(&nested(DEPTH + 1)).unwrap_err().to_string().contains("deep"));

    let packed = pack(&"x".repeat(1 << 20).into()).unwrap();
    assert!(packed.len() < 10_000, "compressed to {}", packed.len());
    assert!(unpack(&packed, 1 << 19).unwrap_err().to_string().contains("memory"));
}

#[test]
fn the_packed_form_is_frozen() {
    let items = vec![Value::Null, true.into(), (-2).into(), 0.5.into(), Value::Bytes(vec![0xff])];
    let value = Value::from(map! { "k" => items });
    let golden =
        b"\x60\x08\x05\x01k\x07\x00\x01\x01\x02\x03\x03\0\0\0\0\0\0\xe0\x3f\x06\x01\xff\x09\x09";
    assert_eq!(pack(&value).unwrap(), golden);
}
