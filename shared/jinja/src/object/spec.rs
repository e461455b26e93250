//! One field of `%` or `str.format`: its width, padding and style of number.

use pinch_value::float_repr;

use super::Object;
use crate::budget;
use crate::error::{Result, fault, refuse};
use crate::limits::FORMAT_DIGITS;

#[derive(Default)]
pub struct Spec {
    pub fill: Option<char>,
    pub align: Option<char>,
    pub sign: Option<char>,
    pub alternate: bool,
    pub zero: bool,
    pub width: usize,
    pub grouping: Option<char>,
    pub precision: Option<usize>,
    pub style: Option<char>,
}

/// Takes the first character of `text` if it is one of `choices`.
pub fn take_one_of(text: &mut &str, choices: &str) -> Option<char> {
    let first = text.chars().next().filter(|c| choices.contains(*c))?;
    *text = &text[first.len_utf8()..];
    Some(first)
}

pub fn take_number(text: &mut &str) -> Option<usize> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
}

impl Spec {
    /// What follows the colon in `{:>8.2f}`.
    pub fn parse(whole: &str) -> Result<Self> {
        let (mut spec, mut chars) = (Self::default(), whole.chars());
        let first = chars.next();
        let mut text = whole;
        if chars.as_str().starts_with(['<', '>', '^', '=']) {
            (spec.fill, text) = (first, chars.as_str());
        }
        spec.align = take_one_of(&mut text, "<>^=");
        spec.sign = take_one_of(&mut text, "+- ");
        spec.alternate = take_one_of(&mut text, "#").is_some();
        spec.zero = take_one_of(&mut text, "0").is_some();
        spec.width = take_number(&mut text).unwrap_or(0);
        spec.grouping = take_one_of(&mut text, ",_");
        spec.precision = take_one_of(&mut text, ".").and_then(|_| take_number(&mut text));
        spec.style = take_one_of(&mut text, "sdnbcoxXeEfFgG%");
        if !text.is_empty() {
            refuse!("'{whole}' is not a format");
        }
        Ok(spec)
    }

    pub fn format(&self, value: &Object) -> Result<String> {
        match (self.style, value) {
            (Some('d' | 'n' | 'b' | 'o' | 'x' | 'X'), _) | (None, Object::Int(_)) => {
                self.integer(value.int()?)
            }
            (Some('c'), Object::Str(text)) => self.text(text),
            (Some('c'), _) => {
                let c = u32::try_from(value.int()?).ok().and_then(char::from_u32);
                self.text(&c.ok_or_else(|| fault!("that number is no character"))?.to_string())
            }
            (None, Object::Float(number)) => self.float(*number),
            (None | Some('s'), _) => self.text(&value.to_text()?),
            _ => self.float(value.float()?),
        }
    }

    pub fn text(&self, text: &str) -> Result<String> {
        let end = self.precision.and_then(|count| text.char_indices().nth(count));
        self.pad("", &text[..end.map_or(text.len(), |(end, _)| end)], '<')
    }

    fn integer(&self, number: i64) -> Result<String> {
        let size = number.unsigned_abs();
        let (prefix, mut digits) = match self.style {
            Some('b') => ("0b", format!("{size:b}")),
            Some('o') => ("0o", format!("{size:o}")),
            Some('x') => ("0x", format!("{size:x}")),
            Some('X') => ("0X", format!("{size:X}")),
            _ => ("", size.to_string()),
        };
        let zeros = self.digits(0)?.saturating_sub(digits.len());
        digits.insert_str(0, &"0".repeat(zeros));
        let group = if prefix.is_empty() { 3 } else { 4 };
        self.number(number < 0, if self.alternate { prefix } else { "" }, digits, group)
    }

    fn digits(&self, default: usize) -> Result<usize> {
        let digits = self.precision.unwrap_or(default);
        if digits > FORMAT_DIGITS {
            refuse!("a format asks for more than {FORMAT_DIGITS} digits");
        }
        Ok(digits)
    }

    fn float(&self, number: f64) -> Result<String> {
        let (size, digits) = (number.abs(), self.digits(6)?);
        let mut text = match self.style.map(|style| style.to_ascii_lowercase()) {
            _ if !size.is_finite() => float_repr(size),
            None if self.precision.is_none() => float_repr(size),
            Some('f') => format!("{size:.digits$}"),
            Some('%') => format!("{:.digits$}%", size * 100.0),
            Some('e') => with_exponent(scientific(size, digits)),
            _ => general(size, digits.max(1), self.style.is_none()),
        };
        if self.style.is_some_and(|style| style.is_ascii_uppercase()) {
            text.make_ascii_uppercase();
        }
        self.number(number.is_sign_negative() && !number.is_nan(), "", text, 3)
    }

    /// Zeros that pad the number to `width` are grouped with it.
    fn group(&self, text: &mut String, size: usize, width: usize) {
        let Some(separator) = self.grouping else { return };
        let radix = if size == 3 { 10 } else { 16 };
        let mut end = text.chars().take_while(|c| c.is_digit(radix)).count();
        while self.zero && end > 0 && text.len() + (end - 1) / size < width.min(FORMAT_DIGITS) {
            text.insert(0, '0');
            end += 1;
        }
        while end > size {
            end -= size;
            text.insert(end, separator);
        }
    }

    fn number(
        &self,
        negative: bool,
        prefix: &str,
        mut digits: String,
        group: usize,
    ) -> Result<String> {
        let sign = if negative { Some('-') } else { self.sign.filter(|sign| *sign != '-') };
        let head: String = sign.into_iter().chain(prefix.chars()).collect();
        self.group(&mut digits, group, self.width.saturating_sub(head.len()));
        self.pad(&head, &digits, if self.zero { '=' } else { '>' })
    }

    pub fn pad(&self, head: &str, body: &str, default_align: char) -> Result<String> {
        let fill = self.fill.unwrap_or(if self.zero { '0' } else { ' ' });
        budget::allow_text(self.width.saturating_mul(fill.len_utf8()))?;
        let gap = self.width.saturating_sub(head.len() + body.chars().count());
        let fill = |count| fill.to_string().repeat(count);
        Ok(match self.align.unwrap_or(default_align) {
            '<' => [head, body, &fill(gap)].concat(),
            '^' => [&fill(gap / 2), head, body, &fill(gap - gap / 2)].concat(),
            '=' => [head, &fill(gap), body].concat(),
            _ => [&fill(gap), head, body].concat(),
        })
    }
}

fn scientific(size: f64, decimals: usize) -> (String, i32) {
    let text = format!("{size:.decimals$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.to_owned(), exponent.parse().unwrap_or(0))
}

fn with_exponent((digits, exponent): (String, i32)) -> String {
    format!("{digits}e{exponent:+03}")
}

/// `%g`: so many significant digits, with an exponent only if the number is very large or small.
fn general(size: f64, significant: usize, keep_point: bool) -> String {
    let trim = |digits: &str| match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => digits.to_owned(),
    };
    let (digits, exponent) = scientific(size, significant - 1);
    let decimals = significant as i32 - 1 - exponent;
    if exponent < -4 || decimals < i32::from(keep_point) {
        return with_exponent((trim(&digits), exponent));
    }
    let text = trim(&format!("{size:.*}", decimals as usize));
    if keep_point && !text.contains('.') { text + ".0" } else { text }
}
