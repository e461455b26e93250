//! The flags that make a command use a master on another machine, through its API.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use pinch_client::{Master, Result, Stop};

const HEADING: &str = "A master elsewhere";

#[derive(Args, Clone)]
pub(crate) struct RemoteFlags {
    /// The URL of its API; also $PINCH_URL
    #[arg(long, help_heading = HEADING, value_name = "URL", value_hint = ValueHint::Url)]
    url: Option<String>,
    /// A file that holds the token; or put the token in $PINCH_TOKEN
    #[arg(long, help_heading = HEADING, value_name = "FILE", value_hint = ValueHint::FilePath)]
    token_file: Option<PathBuf>,
    /// Trust the certificates in this file, not the system's; also $PINCH_CA_FILE
    #[arg(long, help_heading = HEADING, value_name = "FILE", value_hint = ValueHint::FilePath)]
    ca_file: Option<PathBuf>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl RemoteFlags {
    /// A config folder that is named outweighs the variable, so that a script stays on its master.
    pub fn url(&self, has_config_dir: bool) -> Result<Option<String>> {
        match self.url.clone().or(variable("PINCH_URL").filter(|_| !has_config_dir)) {
            None if self.token_file.is_some() || self.ca_file.is_some() => {
                Err(Stop::usage("--token-file and --ca-file need --url"))
            }
            url => Ok(url),
        }
    }

    /// Gives the connection, and the master's host.
    #[cfg(feature = "http")]
    pub fn connect(&self, url: &str) -> Result<(Master, String)> {
        let token = match &self.token_file {
            Some(file) if file.exists() => pinch_config::read_text(file).map_err(Stop::failed)?,
            Some(file) => return Err(Stop::Failed(format!("there is no file {}", file.display()))),
            None => variable("PINCH_TOKEN").ok_or_else(|| {
                Stop::usage("with a URL, put a token in $PINCH_TOKEN or name --token-file")
            })?,
        };
        let trusted = self.ca_file.clone().or(variable("PINCH_CA_FILE").map(Into::into));
        let remote = pinch_http::remote::Remote::new(url, &token, trusted.as_deref());
        let remote = remote.map_err(Stop::Usage)?;
        let host = remote.host().into();
        let dial = move || match remote.connect() {
            Ok(socket) => Ok(pinch_link::local::Client::new(socket)),
            Err(why) if why.is_refusal => Err(Stop::Refused(why.reason)),
            Err(why) => Err(Stop::Failed(why.reason)),
        };
        Ok((Master::by(std::sync::Arc::new(dial), crate::exit::notice)?.resuming(), host))
    }

    #[cfg(not(feature = "http"))]
    pub fn connect(&self, _: &str) -> Result<(Master, String)> {
        Err(Stop::usage("this build has no `http` feature, so it cannot use a URL"))
    }
}
