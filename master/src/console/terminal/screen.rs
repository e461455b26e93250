//! A terminal's screen, and what has changed on it. `assets/screen.js` draws the frames.

use std::collections::VecDeque;
use std::time::Instant;

use avt::{Color, Observation, Observer, Pen, Row, Terminal};
use pinch_session::record::Size;
use pinch_value::{Map, Rejoin, Value, map};

use crate::limits::{LOOK_TIME, SCREEN_SIDE};

/// Of the rows that have scrolled away since the last frame, the newest that it carries.
const SCROLLED_ROWS: usize = 500;

/// A few bytes can ask for thousands of rows, and those are let go of only between feeds.
const FED_BYTES: usize = 32;

pub(super) struct Screen {
    terminal: Terminal,
    rejoin: Rejoin,
    /// As of the last frame.
    rows: Vec<Value>,
    scrolled: Scrolled,
}

#[derive(Default)]
struct Scrolled(VecDeque<Row>);

impl Observer for Scrolled {
    type Output = ();

    fn evicted(&mut self, _: &mut Observation<'_>, row: &Row) {
        if self.0.len() == SCROLLED_ROWS {
            self.0.pop_front();
        }
        self.0.push_back(row.clone());
    }

    fn end(&mut self, _: &mut Observation<'_>) {}
}

pub(super) fn size_of(columns: Option<i64>, rows: Option<i64>) -> Size {
    let side =
        |given: Option<i64>, usual| given.unwrap_or(usual).clamp(2, SCREEN_SIDE.into()) as u16;
    Size { columns: side(columns, 80), rows: side(rows, 24) }
}

fn colour(colour: Option<Color>) -> Value {
    match colour {
        None => Value::Null,
        Some(Color::Indexed(number)) => u32::from(number).into(),
        Some(Color::RGB(it)) => format!("#{:02x}{:02x}{:02x}", it.r, it.g, it.b).into(),
    }
}

fn styles(pen: &Pen) -> String {
    let all = [
        (pen.is_bold(), "bold"),
        (pen.is_faint(), "faint"),
        (pen.is_italic(), "italic"),
        (pen.is_underline(), "underline"),
        (pen.is_strikethrough(), "struck"),
        (pen.is_inverse(), "inverse"),
    ];
    Vec::from_iter(all.into_iter().filter_map(|(is_on, name)| is_on.then_some(name))).join(" ")
}

/// A list of spans. Each is its text and, unless it is plain, its styles and its two colours.
fn spans(row: &Row, cursor: Option<usize>) -> Value {
    let cells =
        Vec::from_iter(row.cells().iter().enumerate().map(|(at, cell)| (cell, Some(at) == cursor)));
    let is_blank = |(cell, is_cursor): &&(&avt::Cell, bool)| {
        cell.char() == ' ' && cell.pen().is_default() && !is_cursor
    };
    let cells = &cells[..cells.len() - cells.iter().rev().take_while(is_blank).count()];
    let span = |run: &[(&avt::Cell, bool)]| {
        let text: String =
            run.iter().filter(|(cell, _)| cell.width() > 0).map(|(cell, _)| cell.char()).collect();
        let (pen, is_cursor) = (run[0].0.pen(), run[0].1);
        let styles = styles(pen) + if is_cursor { " cursor" } else { "" };
        match pen.is_default() && !is_cursor {
            true => vec![Value::from(text)],
            false => {
                vec![text.into(), styles.into(), colour(pen.foreground()), colour(pen.background())]
            }
        }
    };
    cells
        .chunk_by(|one, other| (one.0.pen(), one.1) == (other.0.pen(), other.1))
        .map(span)
        .collect()
}

impl Screen {
    pub fn new(Size { columns, rows }: Size) -> Self {
        let terminal =
            Terminal::new(columns.max(1).into(), rows.max(1).into()).expect("neither side is 0");
        Self {
            terminal,
            rejoin: Rejoin::default(),
            rows: Vec::new(),
            scrolled: Scrolled::default(),
        }
    }

    pub fn resize(&mut self, Size { columns, rows }: Size) {
        self.terminal.resize_with(columns.into(), rows.into(), &mut self.scrolled);
    }

    /// Takes as many of the bytes as it has time for, and says how many. It may block.
    pub fn feed(&mut self, bytes: &[u8]) -> usize {
        let (began, mut taken) = (Instant::now(), 0);
        for piece in bytes.chunks(FED_BYTES) {
            let _ = self.rejoin.feed(piece, false, &mut |part| {
                self.terminal.feed_with(&*String::from_utf8_lossy(part), &mut self.scrolled);
                Ok(())
            });
            taken += piece.len();
            if began.elapsed() > LOOK_TIME {
                break;
            }
        }
        taken
    }

    /// What has changed since the last one.
    pub fn frame(&mut self) -> Map {
        let (cursor, (width, height)) = (self.terminal.cursor(), self.terminal.size());
        let rows = self.terminal.screen().visible_rows().enumerate().map(|(at, row)| {
            spans(row, (cursor.visible && at == cursor.row).then_some(cursor.col.min(width - 1)))
        });
        let before = std::mem::replace(&mut self.rows, rows.collect());
        let changed = self.rows.iter().enumerate().filter(|(at, row)| before.get(*at) != Some(row));
        map! {
            "height" => height,
            "rows" => changed.map(|(at, row)| vec![at.into(), row.clone()]).collect::<Value>(),
            "scrolled" => self.scrolled.0.drain(..).map(|row| spans(&row, None)).collect::<Value>(),
            "applicationKeys" => self.terminal.cursor_key_app_mode(),
            "bracketedPaste" => self.terminal.bracketed_paste_mode(),
        }
    }
}

#[cfg(test)]
mod tests {
    use pinch_value::json::{Style, to_string};

    use super::*;

    fn part(frame: &Map, key: &str) -> String {
        to_string(frame.get(key).unwrap(), &Style::default()).replace(' ', "")
    }

    #[test]
    fn a_frame_has_only_what_has_changed_and_no_escape() {
        let mut screen = Screen::new(size_of(Some(10), Some(2)));
        screen.feed(b"\x1b[?25l\x1b]0;title\x07a\x1b[1;31m\xc3");
        screen.feed(b"\xa9\x1b[m\r\nb");
        assert_eq!(
            part(&screen.frame(), "rows"),
            r#"[[0,[["a"],["é","bold",1,null]]],[1,[["b"]]]]"#
        );
        screen.feed(b"c");
        assert_eq!(part(&screen.frame(), "rows"), r#"[[1,[["bc"]]]]"#);
        screen.feed(b"\r\n\r\n");
        assert_eq!(part(&screen.frame(), "scrolled"), r#"[[["a"],["é","bold",1,null]],[["bc"]]]"#);
    }

    #[test]
    fn any_bytes_leave_a_screen_of_its_size_with_no_control_character() {
        let mut random = fastrand::Rng::with_seed(3);
        let pieces: [&[u8]; 12] = [
            b"\x1b[",
            b"\x1b]",
            b"999",
            b";",
            b"b",
            b"S",
            b"H",
            b"\n",
            "界".as_bytes(),
            b"\xff",
            b"?1049h",
            b"\x1b[8;9999;9999t",
        ];
        let mut screen = Screen::new(size_of(Some(i64::MAX), Some(-4)));
        for _ in 0..300 {
            let size = size_of(Some(random.i64(0..30)), Some(random.i64(0..9)));
            screen.resize(size);
            screen.feed(
                &Vec::from_iter((0..20).map(|_| pieces[random.usize(..pieces.len())])).concat(),
            );
            let frame = screen.frame();
            assert_eq!(frame.get("height").and_then(Value::as_int), Some(size.rows.into()));
            assert!(!part(&frame, "rows").contains("\\u00"), "{frame:?}");
            assert!(frame.get("scrolled").unwrap().as_list().unwrap().len() <= SCROLLED_ROWS);
        }
    }
}
