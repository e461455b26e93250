//! Turns the master's messages back into the tokens of a value.

use std::io::{self, ErrorKind};

use pinch_proto::control::ToCommand;
use pinch_value::pack::Unpacker;
use pinch_value::{Grammar, Sink, Token};

use crate::master::{Master, unexpected};
use crate::stop::Result;

/// Reads one value, from its `first` message on. Gives the first damage met, if any; the sink gets
/// one whole value all the same.
pub fn read(master: &mut Master, first: ToCommand, sink: &mut dyn Sink) -> Result<Option<String>> {
    let (mut message, mut depth, mut damage) = (first, 0_usize, None);
    let mut packed = Packed::default();
    loop {
        match &message {
            ToCommand::Bytes => packed.feed(master.payload(), sink)?,
            ToCommand::End => damage = damage.or(std::mem::take(&mut packed).close(sink)?),
            ToCommand::Key { name } if depth > 0 => sink.text(name)?,
            ToCommand::Open => {
                depth += 1;
                sink.token(Token::Map)?;
            }
            ToCommand::Close if depth > 0 => {
                depth -= 1;
                sink.token(Token::End)?;
            }
            other => return Err(unexpected(other)),
        }
        if depth == 0 && matches!(message, ToCommand::End | ToCommand::Close) {
            return Ok(damage);
        }
        message = master.receive()?;
    }
}

/// One packed return. It comes from a device, so whatever its bytes are, it makes exactly one value.
#[derive(Default)]
pub struct Packed {
    unpacker: Unpacker,
    /// What the sink has taken, which is less than was unpacked if it refused a token.
    taken: Grammar,
    has_bytes: bool,
    damage: Option<String>,
}

impl Packed {
    /// Fails only if the sink cannot write.
    pub fn feed(&mut self, bytes: &[u8], sink: &mut dyn Sink) -> io::Result<()> {
        if self.damage.is_some() {
            return Ok(());
        }
        self.has_bytes |= !bytes.is_empty();
        match self.unpacker.feed(bytes, &mut Counted { taken: &mut self.taken, sink }) {
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                self.damage = Some(error.to_string());
                Ok(())
            }
            other => other,
        }
    }

    /// Ends the value, and says what was wrong with it.
    pub fn close(mut self, sink: &mut dyn Sink) -> io::Result<Option<String>> {
        let cut = self.has_bytes && !self.unpacker.is_complete();
        while let Some(token) = self.taken.closer() {
            Counted { taken: &mut self.taken, sink }.token(token)?;
        }
        Ok(self.damage.or_else(|| cut.then(|| "it is cut short".into())))
    }
}

struct Counted<'a> {
    taken: &'a mut Grammar,
    sink: &'a mut dyn Sink,
}

impl Sink for Counted<'_> {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.sink.token(token)?;
        self.taken.accept(&token)
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::limits::DEPTH;
    use pinch_value::pack::pack;
    use pinch_value::{Builder, Value, map};

    use super::*;

    /// Reads `bytes` as the entry `a` of a map that has `b` after it.
    fn beside_a_neighbour(bytes: &[u8]) -> (Value, Option<String>) {
        let (mut builder, mut packed) = (Builder::new(1 << 20), Packed::default());
        builder.token(Token::Map).and_then(|()| builder.text("a")).unwrap();
        packed.feed(bytes, &mut builder).unwrap();
        let damage = packed.close(&mut builder).unwrap();
        for token in [Token::Text(b"b"), Token::Int(7), Token::End] {
            builder.token(token).unwrap();
        }
        (builder.finish().unwrap(), damage)
    }

    #[test]
    fn a_damaged_return_never_reaches_into_its_neighbour() {
        let good = pack(&map! { "k" => vec![map! { "b" => "text" }], "n" => 1.5 }.into()).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let mut bytes = good.clone();
            bytes[random.usize(..good.len())] = random.u8(..12);
            bytes.truncate(random.usize(..good.len() * 3));
            let (value, _) = beside_a_neighbour(&bytes);
            assert_eq!((value.as_map().unwrap().len(), value.get("b")), (2, Some(&7.into())));
        }
    }

    #[test]
    fn a_return_too_deep_for_its_place_is_reported() {
        let deep = (0..DEPTH).fold(Value::Null, |inner, _| Value::List(vec![inner]));
        let (value, damage) = beside_a_neighbour(&pack(&deep).unwrap());
        assert_eq!(value.get("b"), Some(&7.into()));
        assert!(damage.unwrap().contains("deep"));
    }
}
