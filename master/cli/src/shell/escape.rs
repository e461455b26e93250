//! The escape key, which counts at the start of a line, as ssh's does.

use std::str::FromStr;

const CONTROL_Z: u8 = 0x1a;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    Leave,
    Suspend,
    Help,
}

/// Sifts what is typed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Escape {
    key: Option<u8>,
    starts_line: bool,
    is_pending: bool,
}

impl FromStr for Escape {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = match text.as_bytes() {
            b"none" => None,
            [key] => Some(*key),
            [b'^', letter @ b'@'..=b'z'] => Some(letter & 0x1f),
            _ => return Err("it must be one character, ^ and a letter, or none"),
        };
        Ok(Self { key, starts_line: true, is_pending: false })
    }
}

impl Escape {
    /// Adds to `passed` what is meant for the device.
    pub fn take(&mut self, byte: u8, passed: &mut Vec<u8>) -> Option<Order> {
        let is_key = self.key == Some(byte);
        match (std::mem::take(&mut self.is_pending), byte) {
            (true, _) if is_key => {}
            (true, b'.') => return Some(Order::Leave),
            (true, CONTROL_Z) => return Some(Order::Suspend),
            (true, b'?') => return Some(Order::Help),
            (true, _) => passed.extend(self.key),
            (false, _) if is_key && self.starts_line => {
                self.is_pending = true;
                return None;
            }
            (false, _) => {}
        }
        passed.push(byte);
        self.starts_line = matches!(byte, b'\r' | b'\n');
        None
    }

    pub fn help(&self) -> String {
        let key = match self.key.unwrap_or_default() {
            key @ ..b' ' => format!("^{}", char::from(key + b'@')),
            key => char::from(key).into(),
        };
        format!("after Enter, {key}. leaves, {key}^Z suspends, and {key}{key} sends {key}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sift(key: &str, typed: &str) -> (String, Vec<Order>) {
        let (mut escape, mut passed) = (key.parse::<Escape>().unwrap(), Vec::new());
        let orders = typed.bytes().filter_map(|byte| escape.take(byte, &mut passed)).collect();
        (String::from_utf8(passed).unwrap(), orders)
    }

    #[test]
    fn the_key_counts_only_at_the_start_of_a_line_and_nothing_else_is_lost() {
        for plain in ["cd ~.", "~/bin/x\r~a", "\r~\r"] {
            assert_eq!(sift("~", plain), (plain.into(), vec![]));
        }
        assert_eq!(sift("~", "~~.\r"), ("~.\r".into(), vec![]));
        assert_eq!(
            sift("~", "ls\r~?~\x1a~."),
            ("ls\r".into(), vec![Order::Help, Order::Suspend, Order::Leave])
        );
        assert_eq!(sift("^]", "~.\r\x1d."), ("~.\r".into(), vec![Order::Leave]));
        assert_eq!(sift("none", "~."), ("~.".into(), vec![]));
        assert!("é".parse::<Escape>().is_err());
    }
}
