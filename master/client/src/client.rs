//! The master as a program sees it: whole values in the place of printed ones.
//!
//! This is how runners in the master's worker processes call back into it.

use pinch_config::Config;
use pinch_proto::control::ToCommand;
use pinch_proto::{AgentId, Jid, Outcome};
use pinch_value::{Builder, Map, Value};

use crate::limits::WHOLE_ANSWER_BYTES;
use crate::master::{Master, unexpected};
use crate::request::JobRequest;
use crate::stop::{Result, Stop};
use crate::value;

/// One connection, which serves one request at a time.
pub struct Client(Master);

/// How one target of a job ended.
pub struct Ended {
    pub agent: AgentId,
    pub outcome: Outcome,
    pub retcode: i32,
    pub note: String,
    /// `None` if it returned nothing; an error if what it returned cannot be read whole.
    pub value: Option<Result<Value, String>>,
}

/// A job that has been started, whose targets can be taken as they end.
pub struct Job {
    master: Master,
    pub jid: Jid,
}

impl Client {
    pub fn connect(config: &Config) -> Result<Self, String> {
        Master::connect(config, |_| {}).map(Self).map_err(words)
    }

    /// Makes a request that is answered with one value, and gives that and its return code.
    pub fn ask(&mut self, name: &str, request: Map) -> Result<(Value, i32), String> {
        self.0.request(name, request).map_err(words)?;
        let mut answer = Value::Null;
        loop {
            match next(&mut self.0).map_err(words)? {
                // The events that `state.event` prints are for a terminal.
                ToCommand::Outputter { .. } | ToCommand::Text => {}
                ToCommand::Done { retcode } => return Ok((answer, retcode)),
                // The job goes on when this connection closes.
                ToCommand::Job { jid, .. } => return Ok((jid.to_string().into(), 0)),
                first => answer = whole(&mut self.0, first).map_err(words)??,
            }
        }
    }

    /// Starts a job for the holder of a credential; `None` if its target matches nothing.
    pub fn start(self, request: JobRequest, credential: &str) -> Result<Option<Job>, String> {
        let (mut master, mut request) = (self.0, request.into_map());
        request.insert("credential", credential);
        match master.request("job", request).and_then(|()| next(&mut master)) {
            Ok(ToCommand::Job { jid, .. }) => Ok(Some(Job { master, jid })),
            Ok(other) => Err(words(unexpected(&other))),
            Err(Stop::NoMatch(_)) => Ok(None),
            Err(stop) => Err(words(stop)),
        }
    }
}

impl Job {
    /// Waits for the next target to end; `None` once all have.
    pub fn next_ended(&mut self) -> Result<Option<Ended>, String> {
        let master = &mut self.master;
        loop {
            match next(master).map_err(words)? {
                ToCommand::Started { .. } => {}
                ToCommand::Finished => return Ok(None),
                ToCommand::Ended { agent, outcome, retcode, note, has_return, .. } => {
                    let read = || master.receive().and_then(|first| whole(master, first));
                    let value = has_return.then(read).transpose().map_err(words)?;
                    return Ok(Some(Ended { agent, outcome, retcode, note, value }));
                }
                other => return Err(words(unexpected(&other))),
            }
        }
    }
}

fn words(stop: Stop) -> String {
    stop.to_string()
}

/// Passes over notices, which are for an operator who watches.
fn next(master: &mut Master) -> Result<ToCommand> {
    loop {
        match master.poll()? {
            None | Some(ToCommand::Notice { .. }) => {}
            Some(message) => return Ok(message),
        }
    }
}

/// The outer error ends the connection; after the inner one it is still in step.
fn whole(master: &mut Master, first: ToCommand) -> Result<Result<Value, String>> {
    let mut keeper = Keeper(Ok(Builder::new(WHOLE_ANSWER_BYTES)));
    let damage = value::read(master, first, &mut keeper)?;
    let value = keeper.0.and_then(Builder::finish).map_err(|error| error.to_string());
    Ok(damage.map_or(value, Err).map_err(|why| format!("the return cannot be read: {why}")))
}

/// Builds a value, and once that has failed lets the rest of it go by.
struct Keeper(std::io::Result<Builder>);

impl pinch_value::Sink for Keeper {
    fn token(&mut self, token: pinch_value::Token<'_>) -> std::io::Result<()> {
        if let Ok(builder) = &mut self.0
            && let Err(error) = builder.token(token)
        {
            self.0 = Err(error);
        }
        Ok(())
    }
}
