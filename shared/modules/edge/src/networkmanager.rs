//! Wi-Fi, cellular and wired connections, through NetworkManager's `nmcli`.
//!
//! A change may cut the link that it came by. So it is made in memory first, and written to disk
//! only once the connection is up and the master has answered; otherwise it is undone.

use std::time::Duration;

use pinch_lifecycle::master_answers;
use pinch_runtime::{Cx, Error, OneOrMany, Report, Result, Step, fail, states};
use pinch_system::source::Scratch;
use pinch_system::tool::{self, Tool};
use pinch_system::{check, machine};
use pinch_value::{Map, Value, map};

/// The short names that nmcli takes, and the long ones that it prints.
const ALIASES: [(&str, &str); 4] = [
    ("wifi", "802-11-wireless"),
    ("wifi-sec", "802-11-wireless-security"),
    ("ethernet", "802-3-ethernet"),
    ("cellular", "gsm"),
];

/// Runs of the editor for one change of secrets, before the state fails, and readings of a
/// connection before it is believed to have none.
const SECRET_TRIES: u32 = 5;

states! {
    /// Keeps the connection `name`, of the `type` wifi, gsm, ethernet or any other of nmcli's.
    ///
    /// Wi-Fi has `ssid`, by default the name, and `psk`; gsm has `apn`, `username`, `password` and
    /// `pin`. `addresses` are IPv4 with their prefix, in the place of DHCP. `settings` holds any
    /// other property, such as `wifi.hidden`. What is not given is left as it is.
    ///
    /// A connection that is in use is restarted after a change; with `up`, one that is not is
    /// started. If it or the master does not answer within `timeout` seconds, the change is undone.
    "networkmanager.present" fn present(
        step, name: String, r#type: String, interface: Option<String> = None,
        ssid: Option<String> = None, psk: Option<String> = None, apn: Option<String> = None,
        username: Option<String> = None, password: Option<String> = None, pin: Option<String> = None,
        addresses: OneOrMany<String> = OneOrMany::default(), gateway: Option<String> = None,
        dns: OneOrMany<String> = OneOrMany::default(), metric: Option<u32> = None,
        autoconnect: Option<bool> = None, priority: Option<i64> = None, settings: Map = Map::new(),
        up: bool = false, timeout: u32 = 90,
    ) {
        let kind = long_name(check::word("type", &r#type)?);
        let list = |it: Vec<String>| Some(it).filter(|it| !it.is_empty());
        let mut given = map! {
            "connection.interface-name" => interface, "connection.autoconnect" => autoconnect,
            "connection.autoconnect-priority" => priority,
            "wifi.ssid" => ssid.or((kind == "802-11-wireless").then(|| name.clone())),
            "wifi-sec.key-mgmt" => psk.as_ref().map(|_| "wpa-psk"), "wifi-sec.psk" => psk,
            "gsm.apn" => apn, "gsm.username" => username, "gsm.password" => password, "gsm.pin" => pin,
            "ipv4.method" => (!addresses.0.is_empty()).then_some("manual"),
            "ipv4.addresses" => list(addresses.0), "ipv4.gateway" => gateway, "ipv4.dns" => list(dns.0),
            "ipv4.route-metric" => metric,
        };
        given.retain(|_, value| !value.is_null());
        let mut wanted = Map::new();
        for (key, value) in given.iter().chain(&settings) {
            let key = key.to_string();
            let Some((group, property)) = check::word("setting", &key)?.split_once('.') else {
                return Err(Error::invalid(format!("{key} is not named as in nmcli, such as ipv4.method")));
            };
            wanted.insert(format!("{}.{property}", long_name(group)), check::line(&key, &spelled(value))?);
        }
        Connection { step, name: check::line("name", &name)?, timeout }.converge(kind, wanted, up)
    }

    /// Removes the connection `name`. One that is in use stays if the master does not answer
    /// within `timeout` seconds without it.
    "networkmanager.absent" fn absent(step, name: String, timeout: u32 = 90) {
        let connection = Connection { step, name: &name, timeout };
        let Some(old) = connection.read()? else {
            return Ok(Report::unchanged(format!("Connection {name} is absent")));
        };
        if step.test {
            return Ok(Report::pending(format!("Connection {name} would be removed"), Map::new()));
        }
        if is_active(&old) {
            let stopped = connection.keeping_link(&|| connection.command("down").run().map(drop));
            stopped.inspect_err(|_| drop(connection.command("up").run()))?;
        }
        connection.command("delete").run()?;
        Ok(Report::changed(format!("Removed connection {name}"), map! { "removed" => name }))
    }
}

fn long_name(name: &str) -> &str {
    ALIASES.iter().find(|it| it.0 == name).map_or(name, |it| it.1)
}

fn spelled(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        Value::List(items) => items.iter().map(spelled).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

fn is_secret(key: &str) -> bool {
    let property = key.rsplit('.').next().unwrap_or(key);
    matches!(property, "psk" | "pin" | "private-key" | "secrets")
        || property.ends_with("password")
        || property.starts_with("wep-key") && property.ends_with(char::is_numeric)
}

fn is_active(settings: &Map) -> bool {
    settings.contains("GENERAL.STATE")
}

fn nmcli(cx: &Cx) -> Tool {
    let mut tool = Tool::new(cx, "nmcli");
    // Its words for yes and no are translated.
    tool.env("LC_ALL", "C.UTF-8").env("LANGUAGE", "");
    tool
}

struct Connection<'a> {
    step: &'a Step<'a>,
    name: &'a str,
    timeout: u32,
}

impl Connection<'_> {
    fn command(&self, verb: &str) -> Tool {
        let mut tool = nmcli(self.step);
        tool.args(&[
            "--wait",
            &self.timeout.max(1).to_string(),
            "connection",
            verb,
            "id",
            self.name,
        ]);
        tool
    }

    /// Its properties, if it exists. In a test run, an earlier state may bring NetworkManager.
    fn read(&self) -> Result<Option<Map>> {
        if self.step.test && !tool::exists(self.step, "nmcli") {
            return Ok(None);
        }
        // About one time in a hundred, nmcli prints every secret as empty. Taken at its word, that
        // would restart a connection for nothing, and an undo would wipe its password.
        let may_have_lost_secrets = |all: &Map| {
            let mut secrets = all.iter().filter(|(key, _)| is_secret(&key.to_string())).peekable();
            secrets.peek().is_some() && secrets.all(|(_, value)| !value.truthy())
        };
        let mut read = self.show()?;
        for _ in 1..SECRET_TRIES {
            if read.as_ref().is_some_and(may_have_lost_secrets) {
                read = self.show()?;
            }
        }
        Ok(read)
    }

    fn show(&self) -> Result<Option<Map>> {
        let mut tool = nmcli(self.step);
        tool.args(&[
            "--terse",
            "--escape",
            "no",
            "--show-secrets",
            "connection",
            "show",
            "id",
            self.name,
        ]);
        let said = tool.output()?;
        match said.code {
            0 if said.stdout.matches("\nconnection.uuid:").count() > 1 => {
                fail!("NetworkManager has several connections named {}", self.name)
            }
            0 => Ok(Some(said.stdout.lines().filter_map(|line| line.split_once(':')).collect())),
            10 => Ok(None),
            _ => fail!("{}", said.stderr.trim()),
        }
    }

    fn converge(&self, kind: &str, mut wanted: Map, up: bool) -> Result<Report> {
        let (name, old) = (self.name, self.read()?);
        let before = old.clone().unwrap_or_default();
        if before.str("connection.type").is_some_and(|it| it != kind) {
            fail!("Connection {name} is of another type; remove it first");
        }
        let had = |key: &Value| before.get_key(key).map(Value::to_string).unwrap_or_default();
        let is_same = |key: &Value, new: &str| {
            had(key) == new
                || !is_secret(&key.to_string()) && machine::items(&had(key)) == machine::items(new)
        };
        wanted.retain(|key, new| !is_same(key, &new.to_string()));
        let mut changes = Map::new();
        for (key, new) in &wanted {
            let change = map! { "old" => had(key), "new" => new };
            changes.insert(
                key,
                if is_secret(&key.to_string()) { Value::from("(hidden)") } else { change.into() },
            );
        }
        changes.extend(old.is_none().then_some(("added", name)));
        let starts = up && before.str("GENERAL.STATE") != Some("activated");
        changes.extend(starts.then_some(("up", true)));
        let unchanged = Report::unchanged(format!("Connection {name} is in the correct state"));
        if changes.is_empty() {
            return Ok(unchanged);
        }
        if self.step.test {
            return Ok(Report::pending(format!("Connection {name} would be updated"), changes));
        }
        let mut is_idle = false;
        let applied = self.write(old.is_none().then_some(kind), &wanted).and_then(|now| {
            // nmcli may print a value in other words than it was given in.
            is_idle = old.is_some()
                && !starts
                && wanted.keys().all(|key| now.get_key(key) == before.get_key(key));
            match !is_idle && (starts || is_active(&before)) {
                true => self.keeping_link(&|| self.command("up").run().map(drop)),
                false => Ok(()),
            }
        });
        if let Err(error) = applied {
            self.undo(old.as_ref(), &wanted)
                .or_else(|too| fail!("{error}\nIt could not be undone: {too}"))?;
            fail!("{error}\nThe connection is as it was");
        }
        self.save()?;
        Ok(if is_idle {
            unchanged
        } else {
            Report::changed(format!("Connection {name} was updated"), changes)
        })
    }

    /// Does something to the network, after which a master that answered before must answer again.
    fn keeping_link(&self, work: &dyn Fn() -> Result<()>) -> Result<()> {
        let patience = Duration::from_secs(self.timeout.into());
        let was_linked = master_answers(self.step, Duration::ZERO, patience * 4);
        work()?;
        if was_linked && !master_answers(self.step, patience, Duration::ZERO) {
            fail!(
                "The master did not answer within {} seconds of the change to {}",
                self.timeout,
                self.name
            );
        }
        Ok(())
    }

    /// Changes it in memory, or adds it as a connection of a `kind`, and reads it back.
    fn write(&self, kind: Option<&str>, settings: &Map) -> Result<Map> {
        let (mut plain, mut script) = (Vec::new(), String::new());
        for (key, value) in settings.iter().map(|(key, value)| (key.to_string(), value.to_string()))
        {
            match is_secret(&key) && !value.is_empty() {
                true => script += &format!("set {key} {value}\n"),
                false => plain.extend([key, value]),
            }
        }
        let mut tool = nmcli(self.step);
        match kind {
            Some(kind) => {
                tool.args(&["connection", "add", "save", "no", "type", kind, "con-name", self.name])
            }
            None => tool.args(&["connection", "modify", "--temporary", "id", self.name]),
        };
        if kind.is_some() || !plain.is_empty() {
            tool.strings(&plain).run()?;
        }
        let mut tries = 0;
        loop {
            if !script.is_empty() {
                self.edit(&script)?;
            }
            let now = self.read()?.unwrap_or_default();
            let is_lost = |(key, value): &(&Value, &Value)| {
                is_secret(&key.to_string()) && value.truthy() && now.get_key(key) != Some(value)
            };
            tries += 1;
            match settings.iter().find(is_lost) {
                None => return Ok(now),
                // On a busy machine the editor now and then ends without its change having been made.
                Some(_) if tries < SECRET_TRIES => {}
                Some((key, _)) => fail!("NetworkManager does not take the value of {key}"),
            }
        }
    }

    /// Only nmcli's editor takes a secret that `ps` does not show.
    fn edit(&self, script: &str) -> Result<()> {
        // It keeps a history of commands.
        let history = Scratch::new()?;
        let mut editor = nmcli(self.step);
        editor.env("XDG_CACHE_HOME", &history.path().display().to_string());
        editor.env("HOME", &history.path().display().to_string());
        editor.stdin(
            format!("nmcli save-confirmation no\n{script}save temporary\nquit\n").as_bytes(),
        );
        // What it prints holds the secrets.
        editor.args(&["connection", "edit", "id", self.name]).output().map(drop)
    }

    /// Writes what is in memory to disk.
    fn save(&self) -> Result<()> {
        self.command("modify").args(&["connection.id", self.name]).run().map(drop)
    }

    fn undo(&self, old: Option<&Map>, changed: &Map) -> Result<()> {
        let Some(now) = self.read()? else { return Ok(()) };
        let Some(old) = old else { return self.command("delete").run().map(drop) };
        let moved = changed.keys().filter(|key| now.get_key(key) != old.get_key(key));
        let mut settings: Map =
            moved.map(|key| (key, old.get_key(key).cloned().unwrap_or("".into()))).collect();
        // Wi-Fi that was open has no such group at all, and an empty one is not valid.
        let security = long_name("wifi-sec");
        if settings.get(&format!("{security}.key-mgmt")).is_some_and(|it| !it.truthy()) {
            settings.retain(|key, _| !key.to_string().starts_with(security));
            settings.insert("remove", security);
        }
        self.write(None, &settings)?;
        self.save()?;
        match is_active(old) {
            true if settings.is_empty() && is_active(&now) => Ok(()),
            true => self.command("up").run().map(drop),
            false if is_active(&now) => self.command("down").run().map(drop),
            false => Ok(()),
        }
    }
}
