//! What is wrong with a tree, and where the user wrote it.

use std::fmt::Display;
use std::rc::Rc;

use pinch_jinja::{Error, ErrorKind};

use crate::limits::FAULTS;

/// Gives `FILE:LINE` for a path of keys in one file, such as `["nginx", "pkg.installed"]`. Lines
/// are looked up only for a fault, so a sound tree pays nothing for them.
pub type Locate = Rc<dyn Fn(&[&str]) -> String>;

/// Messages of the form `FILE:LINE: what is wrong`, in the order they were found.
#[derive(Debug, Default, PartialEq)]
pub struct Faults(Vec<Fault>);

#[derive(Debug, PartialEq)]
pub struct Fault {
    /// `ENVIRONMENT:SLS`, if that file's rendering met it.
    rendering: Option<String>,
    pub kind: ErrorKind,
    /// It reads the same whichever SLS imports the template that is at fault.
    pub cause: String,
}

impl Faults {
    pub fn add(&mut self, message: impl Display) {
        self.push(Fault { rendering: None, kind: ErrorKind::Invalid, cause: message.to_string() });
    }

    pub(super) fn unrendered(&mut self, saltenv: &str, sls: &str, error: &Error) {
        let rendering = Some(format!("{saltenv}:{sls}"));
        self.push(Fault { rendering, kind: error.kind, cause: error.to_string() });
    }

    fn push(&mut self, fault: Fault) {
        if self.0.len() < FAULTS {
            self.0.push(fault);
        } else if !self.is_full() {
            let cause = format!("more than {FAULTS} errors; the others are not shown");
            self.0.push(Fault { rendering: None, kind: ErrorKind::Invalid, cause });
        }
    }

    pub fn at(&mut self, place: &str, message: impl Display) {
        self.add(format_args!("{place}: {message}"));
    }

    /// Whether further faults are dropped, so that a costly search for them can stop.
    pub fn is_full(&self) -> bool {
        self.0.len() > FAULTS
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn into_messages(self) -> Vec<String> {
        let message = |Fault { rendering, cause, .. }| match rendering {
            Some(sls) => format!("Rendering SLS '{sls}' failed: {cause}"),
            None => cause,
        };
        self.0.into_iter().map(message).collect()
    }

    pub fn into_vec(self) -> Vec<Fault> {
        self.0
    }
}

/// Where a state, or an extension of one, is written.
#[derive(Clone)]
pub(super) struct Site {
    pub locate: Locate,
    pub in_extend: bool,
    pub id: String,
    /// As written: `file` or `file.managed`.
    pub key: String,
}

impl Site {
    pub fn place(&self, argument: Option<&str>) -> String {
        let head = self.in_extend.then_some("extend");
        let path: Vec<&str> =
            head.into_iter().chain([&*self.id, &*self.key]).chain(argument).collect();
        (self.locate)(&path)
    }
}
