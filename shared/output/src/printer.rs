//! Holds returns while they are small, and hands each to its outputter.

use std::io::{self, BufWriter, Write};

use pinch_value::json::{self, Style};
use pinch_value::{Grammar, Sink, Sort, Token, Value, map};

use crate::layout::Layout;
use crate::limits::{BUFFER_BYTES, COLLECTED_BYTES};
use crate::nested::Nested;
use crate::tape::Tape;
use crate::txt::Txt;
use crate::{Format, Onto, Options, Render, harmless, highstate, key, yaml};

/// Prints returns, one at a time: [`begin`](Self::begin), its tokens, [`end`](Self::end).
pub struct Printer {
    page: Page,
    current: Option<Current>,
    /// Ended returns that wait to be put in order of id, and the memory they take.
    waiting: Vec<Return>,
    waiting_bytes: usize,
}

struct Return {
    /// The agent's. A runner's return has none.
    id: Option<String>,
    format: Format,
    failed: bool,
    tape: Tape,
}

struct Current {
    held: Return,
    grammar: Grammar,
    /// Once set, tokens are printed as they come.
    stream: Option<Stream>,
}

/// The outputter of a return that is being printed.
enum Stream {
    Json,
    Quiet,
    Other(Box<dyn Render>),
}

/// Where returns are printed. The JSON writer owns the output, since under `one_document` it
/// outlives each return.
struct Page {
    options: Options,
    json: json::Writer<BufWriter<Box<dyn Write>>>,
    in_json_document: bool,
    layout: Option<Box<dyn Layout>>,
}

impl Printer {
    pub fn new(out: Box<dyn Write>, options: Options) -> Self {
        let indent = usize::try_from(options.indent.unwrap_or(4)).ok();
        let out = BufWriter::with_capacity(BUFFER_BYTES, out);
        let json = json::Writer::new(out, &Style { indent, ..Style::default() });
        let page = Page { options, json, in_json_document: false, layout: None };
        Self { page, current: None, waiting: Vec::new(), waiting_bytes: 0 }
    }

    /// From now on returns go to `layout`, and are printed by [`finish`](Self::finish).
    pub fn lay_out(&mut self, layout: Box<dyn Layout>) {
        (self.page.options.format, self.page.options.one_document) = (Some(Format::Nested), false);
        self.page.layout = Some(layout);
    }

    pub fn has_layout(&self) -> bool {
        self.page.layout.is_some()
    }

    pub fn options(&self) -> &Options {
        &self.page.options
    }

    /// The outputter for a return that names `suited` as its own.
    pub fn format(&self, suited: Option<&str>) -> Format {
        self.page.options.format.or_else(|| suited?.parse().ok()).unwrap_or_default()
    }

    /// Starts a return, which is printed under `id` if it has one.
    pub fn begin(&mut self, id: Option<&str>, suited: Option<&str>) {
        let (id, format) = (id.map(str::to_owned), self.format(suited));
        let held = Return { id, format, failed: false, tape: Tape::default() };
        self.current = Some(Current { held, grammar: Grammar::default(), stream: None });
    }

    /// Names the outputter of a return that has begun, if none of it is printed yet.
    pub fn suit(&mut self, suited: &str) {
        let format = self.format(Some(suited));
        if let Some(Current { held, stream: None, .. }) = &mut self.current {
            held.format = format;
        }
    }

    /// Prints what has arrived of this return, and the rest as it comes.
    pub fn show_now(&mut self) -> io::Result<()> {
        self.start_streaming()?;
        self.page.out().flush()
    }

    /// Ends the return, closing whatever a cut left open, so that the output still parses.
    pub fn end(&mut self, failed: bool) -> io::Result<()> {
        while let Some(token) = self.current.as_ref().and_then(|it| it.grammar.closer()) {
            self.token(token)?;
        }
        let Some(Current { mut held, stream, .. }) = self.current.take() else { return Ok(()) };
        held.failed = failed;
        match stream {
            Some(stream) => self.page.close(stream, &held)?,
            None if self.page.options.one_document && held.id.is_some() => {
                self.waiting_bytes += held.tape.size() + size_of::<Return>();
                self.waiting.push(held);
            }
            None => self.page.print(held)?,
        }
        self.page.out().flush()
    }

    /// Prints a whole return.
    pub fn print(
        &mut self,
        id: Option<&str>,
        suited: Option<&str>,
        value: &Value,
        failed: bool,
    ) -> io::Result<()> {
        self.begin(id, suited);
        value.emit(self)?;
        self.end(failed)
    }

    /// Prints a line of plain text between returns.
    pub fn line(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.page.out(), "{}", harmless(text))?;
        self.page.out().flush()
    }

    /// Prints text that is harmless already, between returns.
    pub fn verbatim(&mut self, text: &[u8]) -> io::Result<()> {
        self.page.out().write_all(text)?;
        self.page.out().flush()
    }

    /// Prints whatever still waits, and ends the document.
    pub fn finish(&mut self) -> io::Result<()> {
        self.end(true)?;
        self.print_waiting()?;
        let Page { options, json, layout, .. } = &mut self.page;
        if let Some(layout) = layout {
            layout.finish(json.writer(), options)?;
        }
        if options.one_document && options.format == Some(Format::Json) {
            self.page.open_json_document()?;
            self.page.close_json_document()?;
        }
        self.page.out().flush()
    }

    fn print_waiting(&mut self) -> io::Result<()> {
        self.waiting_bytes = 0;
        self.waiting.order_by(|a, b| a.id.cmp(&b.id));
        self.waiting.drain(..).try_for_each(|held| self.page.print(held))
    }

    fn start_streaming(&mut self) -> io::Result<()> {
        self.print_waiting()?;
        if let Some(Current { held, stream: stream @ None, .. }) = &mut self.current {
            *stream = Some(self.page.open(held)?);
        }
        Ok(())
    }
}

impl Sink for Printer {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        let current =
            self.current.as_mut().ok_or_else(|| io::Error::other("no return has begun"))?;
        current.grammar.accept(&token)?;
        if let Some(stream) = &mut current.stream {
            return self.page.token(stream, token);
        }
        current.held.tape.push(token);
        let room = self.page.layout.as_ref().map(|layout| layout.room());
        let (room, may_stream) = room.unwrap_or((COLLECTED_BYTES, true));
        match current.held.tape.size() {
            size if size > room && may_stream => self.start_streaming(),
            size if size > room => Err(io::Error::other("a return is too large for a table")),
            size if size + self.waiting_bytes > COLLECTED_BYTES => self.print_waiting(),
            _ => Ok(()),
        }
    }
}

impl Page {
    fn out(&mut self) -> &mut dyn Write {
        self.json.writer()
    }

    /// Prints a return that is held whole.
    fn print(&mut self, mut held: Return) -> io::Result<()> {
        if matches!(held.format, Format::Json | Format::Quiet) {
            let stream = self.open(&mut held)?;
            return self.close(stream, &held);
        }
        let value = held.tape.into_value()?;
        if let Some(layout) = &mut self.layout {
            // A return that is no device's is all that there will be.
            let (out, is_alone) = (self.json.writer(), held.id.is_none());
            layout.take(out, &self.options, held.id, value, held.failed)?;
            return if is_alone { layout.finish(out, &self.options) } else { Ok(()) };
        }
        let document = match held.id {
            Some(id) => map! { id => value }.into(),
            None => value,
        };
        let (options, out) = (&self.options, self.json.writer());
        match (held.format, document) {
            (Format::Yaml, document) => yaml::print(out, options, document),
            (format @ (Format::Txt | Format::Raw), document) => {
                document.emit(&mut Onto(&mut Txt::new(format == Format::Txt), out))
            }
            (Format::Key, Value::Map(map)) if key::suits(&map) => {
                key::print(out, options.palette, &map)
            }
            (Format::Highstate, Value::Map(map)) => {
                highstate::print(out, options, map, held.failed)
            }
            (_, document) => Nested::new(options.palette, held.failed, 0).print(out, document),
        }
    }

    /// Starts to print a return token by token, from those that are held.
    fn open(&mut self, held: &mut Return) -> io::Result<Stream> {
        let options = &self.options;
        let mut stream = match held.format {
            Format::Json => Stream::Json,
            Format::Quiet => Stream::Quiet,
            Format::Yaml => Stream::Other(Box::new(yaml::Flow::default())),
            Format::Txt | Format::Raw => {
                Stream::Other(Box::new(Txt::new(held.format == Format::Txt)))
            }
            Format::Highstate => Stream::Other(Box::new(highstate::Steps::new(options))),
            Format::Nested | Format::Key => {
                Stream::Other(Box::new(Nested::new(options.palette, false, 0)))
            }
        };
        if let Some(id) = &held.id {
            match stream {
                Stream::Json => self.open_json_document()?,
                _ => self.token(&mut stream, Token::Map)?,
            }
            self.token(&mut stream, Token::Text(id.as_bytes()))?;
        }
        std::mem::take(&mut held.tape).play(&mut |token| self.token(&mut stream, token))?;
        Ok(stream)
    }

    fn token(&mut self, stream: &mut Stream, token: Token<'_>) -> io::Result<()> {
        match stream {
            Stream::Json => self.json.token(token),
            Stream::Quiet => Ok(()),
            Stream::Other(render) => render.token(self.out(), token),
        }
    }

    fn close(&mut self, mut stream: Stream, held: &Return) -> io::Result<()> {
        match (&stream, &held.id) {
            (Stream::Json, None) => self.out().write_all(b"\n"),
            (Stream::Json, Some(_)) if self.options.one_document => Ok(()),
            (Stream::Json, Some(_)) => self.close_json_document(),
            (_, Some(_)) => self.token(&mut stream, Token::End),
            (_, None) => Ok(()),
        }
    }

    fn open_json_document(&mut self) -> io::Result<()> {
        let was_open = std::mem::replace(&mut self.in_json_document, true);
        if was_open { Ok(()) } else { self.json.token(Token::Map) }
    }

    fn close_json_document(&mut self) -> io::Result<()> {
        self.in_json_document = false;
        self.json.token(Token::End)?;
        self.out().write_all(b"\n")
    }
}
