//! Where output goes: standard output, or `--out-file`.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;

pub struct Destination {
    file: File,
    name: String,
}

impl Destination {
    pub fn open(path: Option<&Path>, append: bool) -> io::Result<Self> {
        let name = path.map_or("the output".into(), |path| path.display().to_string());
        let file = match path {
            Some(path) => {
                File::options().create(true).write(true).append(append).truncate(!append).open(path)
            }
            // `Stdout` itself would search every write for line breaks.
            None => io::stdout().as_fd().try_clone_to_owned().map(File::from),
        };
        Ok(Self { file: file.map_err(|error| blame(&name, error))?, name })
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }
}

fn blame(name: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {name}: {error}"))
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| blame(&self.name, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
