//! Carries a function's return to the outputter.

use std::io;

use pinch_output::{Format, Printer};
use pinch_runtime::Output;
use pinch_value::{Map, Sink, Token, Value};

pub(super) struct Screen {
    printer: Printer,
    on_terminal: bool,
    /// For `--metadata`: what stands before the return, which then gets a map around it.
    metadata: Option<Map>,
    outputter: Option<&'static str>,
    begun: bool,
    retcode: i32,
    /// The first write that failed during a state run.
    trouble: Option<io::Error>,
}

impl Screen {
    pub(super) fn new(printer: Printer, on_terminal: bool, metadata: Option<Map>) -> Self {
        let (outputter, trouble) = (None, None);
        Self { printer, on_terminal, metadata, outputter, begun: false, retcode: 0, trouble }
    }

    pub(super) fn retcode(&self) -> i32 {
        self.retcode
    }

    /// Ends the return. A function that failed before it wrote anything prints nothing.
    pub(super) fn finish(&mut self, complete: bool) -> io::Result<()> {
        if let Some(error) = self.trouble.take() {
            return Err(error);
        }
        if complete {
            if !self.begun {
                self.token(Token::Null)?;
            }
            if self.metadata.is_some() {
                self.printer.text("retcode")?;
                self.printer.token(Token::Int(self.retcode.into()))?;
            }
        }
        self.printer.end(self.retcode != 0 || !complete)
    }

    fn begin(&mut self) -> io::Result<()> {
        self.begun = true;
        self.printer.begin(Some("local"), self.outputter);
        let Some(metadata) = &self.metadata else { return Ok(()) };
        self.printer.token(Token::Map)?;
        for (key, value) in metadata {
            key.emit(&mut self.printer)?;
            value.emit(&mut self.printer)?;
        }
        self.printer.text("return")
    }

    /// A state run is not left half done because its report cannot be written.
    fn write(&mut self, write: impl FnOnce(&mut Printer) -> io::Result<()>) -> io::Result<()> {
        if !self.begun {
            self.begin()?;
        }
        if self.outputter != Some("highstate") {
            return write(&mut self.printer);
        }
        if self.trouble.is_none() {
            self.trouble = write(&mut self.printer).err();
        }
        Ok(())
    }
}

impl Sink for Screen {
    fn token(&mut self, token: Token<'_>) -> io::Result<()> {
        self.write(|printer| printer.token(token))
    }
}

impl Output for Screen {
    fn value(&mut self, value: Value) -> io::Result<()> {
        if !self.begun && self.retcode == 0 && crate::worker::task::reports_failure(&value) {
            self.retcode = 1;
        }
        value.emit(self)
    }

    fn set_retcode(&mut self, retcode: i32) {
        self.retcode = retcode;
    }

    fn set_outputter(&mut self, name: &'static str) {
        if self.metadata.is_none() {
            self.outputter = Some(name);
            self.printer.suit(name);
        }
    }

    fn show_progress(&mut self) -> io::Result<()> {
        let is_report = self.printer.format(self.outputter) == Format::Highstate;
        if self.on_terminal && is_report { self.write(Printer::show_now) } else { Ok(()) }
    }

    fn has_room(&mut self, _bytes: usize) -> bool {
        true
    }
}
