//! `pinch-key`'s actions on enrolment tokens.

use std::io::{self, Write};
use std::net::IpAddr;
use std::time::Duration;

use clap::Args;
use pinch_client::Result;
use pinch_config::{Config, Machine, parse_duration};
use pinch_value::{Map, Value, map};

use super::Keys;
use crate::flags::Call;

#[derive(Args)]
#[command(next_help_heading = "For --create-token")]
pub(super) struct Terms {
    /// How long the token lasts, such as 12h or 30d; one day by default
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    expires: Option<Duration>,
    /// How many devices it lets in; one by default
    #[arg(long, value_name = "COUNT")]
    uses: Option<u32>,
    /// The ids that it lets in; any by default
    #[arg(long, value_name = "GLOB")]
    ids: Option<String>,
    /// A label for each device that it lets in; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("it must be such as site=lobby")?;
    Ok((name.into(), value.into()))
}

impl Terms {
    pub fn are_given(&self) -> bool {
        self.expires.is_some()
            || self.uses.is_some()
            || self.ids.is_some()
            || !self.label.is_empty()
    }
}

/// Where devices are likely to find this master.
fn address(config: &Config, port: Option<Value>) -> String {
    let host = match config.interface().parse::<IpAddr>() {
        Ok(ip) if ip.is_unspecified() => Machine::current().host_name,
        Ok(IpAddr::V6(ip)) => format!("[{ip}]"),
        _ => config.interface().into(),
    };
    format!("{host}:{}", port.unwrap_or(u32::from(config.ret_port()).into()))
}

impl Keys<'_> {
    pub(super) fn create_token(&mut self, config: &Config) -> Result<()> {
        let Terms { expires, uses, ids, label } = &self.flags.token;
        let expires = expires.map(|time| time.as_secs_f64());
        let mut call = Call::new("token.create", Vec::new());
        call.named = map! { "expires" => expires, "uses" => *uses, "ids" => ids.as_deref() };
        call.named.retain(|_, value| !value.is_null());
        let labels: Map = label.iter().cloned().collect();
        call.named.extend((!labels.is_empty()).then_some(("labels", labels)));
        let mut made = self.master.ask("run", call.request())?.into_map().unwrap_or_default();
        let master = address(config, made.remove("ret_port"));
        let [token, name, finger, expires, uses, ids] =
            ["token", "name", "master_finger", "expires", "uses", "ids"]
                .map(|key| made.get(key).map(Value::to_string).unwrap_or_default());
        let command = format!("pinch-agent --join '{master}' --finger {finger} --token {token}");
        if self.wants_document() {
            made.extend(map! { "master" => master, "command" => command });
            return Ok(self.printer.print(None, None, &made.into(), false)?);
        }
        // The settings have no indent, so that a line can be added below them.
        let text = format!(
            "Token {name} lets in {uses} device(s) whose id matches '{ids}', until {expires}.\n\
             It is shown only now. On a device, with an address by which it reaches this master:\n\n  \
             {command}\n\n\
             Or save this as pinch.conf on its boot partition:\n\n\
             master: '{master}'\nmaster_finger: '{finger}'\nenrol_token: {token}"
        );
        // With --quiet the token must still be shown, or it is lost.
        let shown = if self.flags.quiet { &token } else { &text };
        Ok(writeln!(io::stdout(), "{shown}")?)
    }

    pub(super) fn list_tokens(&mut self) -> Result<()> {
        let tokens = self.call("token.list", None)?;
        Ok(self.printer.print(None, None, &tokens.into(), false)?)
    }

    pub(super) fn delete_token(&mut self, name: &str) -> Result<()> {
        self.call("token.delete", Some(name.into()))?;
        Ok(self.conversation().line("The token is deleted.")?)
    }
}
