//! Salt's colours.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Color {
    Red,
    Green,
    Blue,
    Magenta,
    Cyan,
    LightRed,
    LightGreen,
    LightYellow,
    LightBlue,
    LightMagenta,
}

/// Gives escape sequences, or nothing when colour is off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Palette {
    pub enabled: bool,
}

impl Palette {
    pub fn start(self, color: Color) -> &'static str {
        match color {
            _ if !self.enabled => "",
            Color::Red => "\x1b[0;31m",
            Color::Green => "\x1b[0;32m",
            Color::Blue => "\x1b[0;34m",
            Color::Magenta => "\x1b[0;35m",
            Color::Cyan => "\x1b[0;36m",
            Color::LightRed => "\x1b[0;1;31m",
            Color::LightGreen => "\x1b[0;1;32m",
            Color::LightYellow => "\x1b[0;1;33m",
            Color::LightBlue => "\x1b[0;1;34m",
            Color::LightMagenta => "\x1b[0;1;35m",
        }
    }

    pub fn end(self) -> &'static str {
        if self.enabled { "\x1b[0;0m" } else { "" }
    }

    pub fn paint(self, color: Color, text: &str) -> String {
        [self.start(color), text, self.end()].concat()
    }
}
