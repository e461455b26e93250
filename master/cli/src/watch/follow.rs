//! `--follow`: prints returns while they are being written.
//!
//! Where the output is meant for a program or a file, the live text goes to stderr and each return
//! is also printed whole once it ends.

use std::collections::HashMap;
use std::io::{self, BufWriter, IsTerminal, Write};

use pinch_client::value::Packed;
use pinch_client::{Master, Result, unexpected};
use pinch_output::{Color, Format, Options, Outline, Printer};
use pinch_proto::control::ToCommand;
use pinch_proto::{AgentId, Outcome};

use super::outlined::Outlined;
use super::spool::{Extent, Spool};
use super::tagged::Shared;
use super::{Ended, Job, View};

/// The functions whose return is a state run. A return names its outputter only when it ends.
const STATE_RUNS: [&str; 8] =
    ["apply", "highstate", "sls", "sls_id", "single", "test", "top", "high"];

pub(super) struct Follow {
    screen: Shared,
    options: Options,
    /// With one target there is no need to tag its lines.
    alone: bool,
    spool: Option<Spool>,
    agents: HashMap<AgentId, Live>,
}

struct Live {
    printer: Printer,
    packed: Packed,
    outline: Outline,
    spooled: Vec<Extent>,
}

impl Follow {
    pub(super) fn new(job: &Job, printer: &Printer, view: View) -> Self {
        let is_run = job.function.strip_prefix("state.").is_some_and(|it| STATE_RUNS.contains(&it));
        let mut options = printer.options().clone();
        let format = printer.format(is_run.then_some("highstate"));
        let aside = view.to_file
            || options.one_document
            || printer.has_layout()
            || !matches!(format, Format::Nested | Format::Highstate);
        let out: Box<dyn Write> = if aside {
            options.palette.enabled &= io::stderr().is_terminal();
            options.format = Some(if is_run { Format::Highstate } else { Format::Nested });
            Box::new(BufWriter::new(io::stderr()))
        } else {
            options.format = Some(format);
            Box::new(BufWriter::new(io::stdout()))
        };
        options.one_document = false;
        Self {
            screen: Shared::new(out, options.palette.end()),
            options,
            alone: job.targets == 1,
            spool: aside.then(Spool::default),
            agents: HashMap::new(),
        }
    }

    fn start(&self, agent: &AgentId) -> Live {
        let tag = self.options.palette.paint(Color::Cyan, agent.as_str()) + ": ";
        let out = self.screen.writer(if self.alone { "" } else { &tag });
        let mut printer = Printer::new(Box::new(out), self.options.clone());
        let headed = self.alone || self.options.format == Some(Format::Highstate);
        printer.begin(headed.then_some(agent.as_str()), None);
        Live {
            printer,
            packed: Packed::default(),
            outline: Outline::default(),
            spooled: Vec::new(),
        }
    }

    fn take(&mut self, agent: &AgentId) -> Live {
        self.agents.remove(agent).unwrap_or_else(|| self.start(agent))
    }

    fn feed(&mut self, live: &mut Live, bytes: &[u8]) -> io::Result<()> {
        if let Some(spool) = &mut self.spool {
            live.spooled.push(spool.keep(bytes)?);
        }
        live.packed.feed(bytes, &mut Outlined(&mut live.printer, &mut live.outline))
    }

    pub(super) fn output(&mut self, agent: &AgentId, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if offset == 0 && self.agents.contains_key(agent) {
            self.forget(agent)?;
        }
        let mut live = self.take(agent);
        self.feed(&mut live, bytes)?;
        live.printer.show_now()?;
        self.agents.insert(agent.clone(), live);
        Ok(())
    }

    /// Reads the rest of a return. Gives its damage, if any.
    pub(super) fn finish(
        &mut self,
        master: &mut Master,
        ended: &Ended,
        whole: &mut Printer,
        outline: &mut Outline,
    ) -> Result<Option<String>> {
        let mut live = self.take(&ended.agent);
        loop {
            match master.receive()? {
                ToCommand::Bytes => self.feed(&mut live, master.payload())?,
                ToCommand::End => break,
                other => return Err(unexpected(&other)),
            }
        }
        let failed = ended.outcome != Outcome::Succeeded;
        let damage = live.packed.close(&mut live.printer)?;
        live.printer.end(failed)?;
        *outline = live.outline;
        self.screen.end_line()?;
        if let Some(spool) = &mut self.spool {
            whole.begin(Some(ended.agent.as_str()), Some(&ended.outputter));
            let mut packed = Packed::default();
            for extent in &live.spooled {
                packed.feed(&spool.read(extent)?, whole)?;
            }
            packed.close(whole)?;
            whole.end(failed)?;
        }
        Ok(damage)
    }

    /// Drops a return that will not be finished. It gets no summary, which would read as an end.
    pub(super) fn forget(&mut self, agent: &AgentId) -> io::Result<()> {
        self.agents.remove(agent);
        self.screen.end_line()
    }

    /// Makes way for a notice. A stream that cannot be written shows at its next write.
    pub(super) fn end_line(&self) {
        let _ = self.screen.end_line();
    }
}
