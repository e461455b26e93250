//! Keeps grains within what every master takes. One that is sent more closes the link.

use std::io;

use pinch_value::pack::pack;
use pinch_value::{Grammar, Map, Sink, Sort, Token, Value, map};

use crate::limits::{GRAINS_BYTES, UNPACKED_GRAINS_BYTES};

/// What a master counts for each token. It is twice what a value takes on a 32-bit device.
const TOKEN_BYTES: usize = 32;

/// The memory that a master will need for a value.
#[derive(Default)]
struct Weight {
    grammar: Grammar,
    bytes: usize,
}

impl Sink for Weight {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.bytes += match token {
            Token::Piece(bytes) => bytes.len(),
            Token::Text(bytes) | Token::Bytes(bytes) => bytes.len() + TOKEN_BYTES,
            _ => TOKEN_BYTES,
        };
        self.grammar.accept(&token)
    }
}

/// Size, on a scale where both limits are at [`UNPACKED_GRAINS_BYTES`].
fn cost(grains: Map) -> usize {
    let (grains, mut weight) = (Value::from(grains), Weight::default());
    let scale = UNPACKED_GRAINS_BYTES / GRAINS_BYTES;
    match grains.emit(&mut weight) {
        // Packing never makes them larger, so everyday grains are spared it.
        Ok(()) if weight.bytes <= GRAINS_BYTES => weight.bytes,
        _ => {
            pack(&grains).map_or(usize::MAX, |it| weight.bytes.max(it.len().saturating_mul(scale)))
        }
    }
}

/// `base` with as many of `more` as fit, and the names of the others, which are the largest.
pub(super) fn extend(base: &Map, more: Map) -> (Map, Vec<Value>) {
    let mut all = base.clone();
    all.extend(&more);
    if cost(all.clone()) <= UNPACKED_GRAINS_BYTES {
        return (all, Vec::new());
    }
    let sized = |(name, value)| (cost(map! { &name => &value }), name, value);
    let mut more: Vec<(usize, Value, Value)> = more.into_iter().map(sized).collect();
    more.order_by_key(|grain| grain.0);
    let with_first = |count: usize| {
        let mut grains = base.clone();
        grains.extend(more[..count].iter().map(|(_, name, value)| (name, value)));
        grains
    };
    let (mut fitting, mut too_many) = (0, more.len());
    while fitting + 1 < too_many {
        let count = fitting.midpoint(too_many);
        if cost(with_first(count)) <= UNPACKED_GRAINS_BYTES {
            fitting = count;
        } else {
            too_many = count;
        }
    }
    (with_first(fitting), more[fitting..].iter().rev().map(|grain| grain.1.clone()).collect())
}

/// Says which grains do not fit.
pub(super) fn excess(names: &[Value]) -> String {
    let first: String =
        names.iter().take(5).map(|name| format!(" {:.40}", name.to_string())).collect();
    format!(
        "grains may take {} KiB compressed and {} MiB in memory, which leaves no room for {} of them:{first}",
        GRAINS_BYTES >> 10,
        UNPACKED_GRAINS_BYTES >> 20,
        names.len()
    )
}

#[cfg(test)]
mod tests {
    use pinch_value::pack::unpack;

    use super::*;

    #[test]
    fn what_is_kept_passes_the_masters_check_and_only_the_largest_are_left_out() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut noise = |length| (0..length).map(|_| random.char('!'..='~')).collect::<String>();
        let deep = (0..pinch_value::limits::DEPTH).fold(Value::Null, |inner, _| vec![inner].into());
        let large: [Value; 4] = [
            noise(GRAINS_BYTES).into(),
            "x".repeat(UNPACKED_GRAINS_BYTES).into(),
            vec![0; UNPACKED_GRAINS_BYTES / TOKEN_BYTES].into(),
            deep,
        ];
        for value in large {
            let more = map! { "large" => value, "role" => "kiosk", "fair" => noise(100_000) };
            let (kept, left_out) = extend(&map! { "id" => "pi" }, more);
            assert_eq!((kept.len(), left_out), (3, vec!["large".into()]));
            let packed = pack(&kept.into()).unwrap();
            assert!(packed.len() <= GRAINS_BYTES && unpack(&packed, 16 * GRAINS_BYTES).is_ok());
        }
    }
}
