//! A recorded session: as frames for the page, and as the file that it is.

use std::io::{self, BufRead, BufReader, Read};
use std::time::Instant;

use pinch_http::limits::PIECE_BYTES;
use pinch_http::{Body, Problem, Response, Result, header};
use pinch_value::{Value, json};

use super::screen::{Screen, size_of};
use crate::console::Visit;
use crate::limits::LOOK_TIME;
use crate::operations::ReplayShell;

/// Output that comes within this many seconds is one frame.
const FRAME_SECONDS: f64 = 0.05;

type Cast = BufReader<Box<dyn Read + Send>>;

/// Turns an asciicast's lines into frames, each a line of JSON with its `time`.
struct Player {
    cast: Cast,
    screen: Option<Screen>,
    /// Output that there has been no time for yet.
    unfed: Vec<u8>,
    /// Of the first output that is in no frame.
    since: Option<f64>,
}

impl Player {
    fn end_frame(&mut self, out: &mut Vec<u8>) {
        if let (Some(time), Some(screen)) = (self.since.take(), &mut self.screen) {
            let mut frame = screen.frame();
            frame.insert("time", time);
            out.extend(
                json::to_string(&frame.into(), &json::Style::default()).bytes().chain(*b"\n"),
            );
        }
    }

    /// Says whether there is more.
    fn play(&mut self, out: &mut Vec<u8>) -> io::Result<bool> {
        let began = Instant::now();
        while out.len() < PIECE_BYTES && began.elapsed() < LOOK_TIME {
            if let Some(screen) = self.screen.as_mut().filter(|_| !self.unfed.is_empty()) {
                let taken = screen.feed(&self.unfed);
                self.unfed.drain(..taken);
                continue;
            }
            let mut line = String::new();
            if self.cast.read_line(&mut line)? == 0 {
                self.end_frame(out);
                return Ok(false);
            }
            // The last line of a session that is still open may not be whole.
            let line = json::parse(&line).unwrap_or_default();
            let Some([time, kind, text]) = line.as_list() else {
                let side = |name| line.get(name).and_then(Value::as_int);
                self.screen
                    .get_or_insert_with(|| Screen::new(size_of(side("width"), side("height"))));
                continue;
            };
            let (time, text) =
                (time.as_float().unwrap_or_default(), text.as_str().unwrap_or_default());
            if self.since.is_some_and(|since| time > since + FRAME_SECONDS) {
                self.end_frame(out);
            }
            self.since.get_or_insert(time);
            match (kind.as_str(), text.split_once('x'), &mut self.screen) {
                (Some("o"), ..) => self.unfed = text.into(),
                (Some("r"), Some((columns, rows)), Some(screen)) => {
                    screen.resize(size_of(columns.parse().ok(), rows.parse().ok()))
                }
                _ => {}
            }
        }
        Ok(true)
    }
}

async fn open(visit: &Visit<'_>) -> Result<Cast> {
    let id = visit.parts[0].parse().map_err(Problem::not_found)?;
    Ok(BufReader::new(Box::new(visit.execute(ReplayShell(id)).await?)))
}

/// Each piece is made on another thread, when the browser has taken the last.
async fn stream<T: Send + 'static>(
    visit: &Visit<'_>,
    mut source: T,
    next: fn(&mut T, &mut Vec<u8>) -> io::Result<bool>,
) -> Result<Body> {
    let runtime = visit.console.runtime.clone();
    Body::produce(async move |outlet| {
        loop {
            let mut piece = Vec::new();
            let made = runtime
                .unblock(move || next(&mut source, &mut piece).map(|more| (source, piece, more)));
            let (rest, piece, has_more) = made.await.map_err(Problem::unavailable)?;
            outlet.send(piece).await;
            if !has_more {
                return Ok(());
            }
            source = rest;
        }
    })
    .await
}

pub(in crate::console) async fn frames(visit: &Visit<'_>) -> Result<Response> {
    let player = Player { cast: open(visit).await?, screen: None, unfed: Vec::new(), since: None };
    Ok(Response::new("application/x-ndjson", stream(visit, player, Player::play).await?))
}

pub(in crate::console) async fn download(visit: &Visit<'_>) -> Result<Response> {
    let next = |cast: &mut Cast, piece: &mut Vec<u8>| {
        Ok(cast.take(PIECE_BYTES as u64).read_to_end(piece)? > 0)
    };
    let response =
        Response::new("application/x-asciicast", stream(visit, open(visit).await?, next).await?);
    Ok(response.with(header::CONTENT_DISPOSITION, "attachment; filename=\"session.cast\""))
}
