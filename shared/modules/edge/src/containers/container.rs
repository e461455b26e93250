//! The `docker_container` states.

use pinch_runtime::files::Digest;
use pinch_runtime::{Args, Cx, Doing, Error, Extra, OneOrMany, Report, Result, Step, fail, states};
use pinch_sls::compile::is_engine_argument;
use pinch_system::source::Scratch;
use pinch_value::{Map, Value, map};

use super::options::Spec;
use super::{engine, field, image, inspect, run};

/// The label that holds a digest of what a container was made from.
const LABEL: &str = "pinch.spec";

states! {
    /// Keeps the container `name` running from `image`, which is pulled if it is missing.
    ///
    /// Further arguments are Salt's, such as `command`, `environment`, `binds`, `port_bindings`,
    /// `devices`, `networks` and `restart_policy`. The container is replaced when they or the image
    /// change, or with `force`; if the new one does not start, the old one is put back. When a
    /// watched state changes it is replaced too, unless `watch_action` names a signal to send.
    #[lacks = "skip_translate"]
    #[ignores = "client_timeout ignore_collisions validate_ip_addrs"]
    #[refuses = unknown_option]
    "docker_container.running" fn running(
        step, name: String, image: String, force: bool = false,
        watch_action: String = "force".into(), start: bool = true,
        shutdown_timeout: Option<u32> = None, kwargs: Extra,
    ) {
        let _ = watch_action;
        let container = Container { step, name: &name, patience: shutdown_timeout };
        container.converge(&image, &Spec::new(kwargs.0)?, force, start)
    }

    /// Stops the container `name`, or `containers`.
    #[ignores = "*"]
    "docker_container.stopped" fn stopped(
        step, name: String, containers: OneOrMany<String> = OneOrMany::default(),
        shutdown_timeout: Option<u32> = None, unpause: bool = false, error_on_absent: bool = true,
    ) {
        let mut changes = Map::new();
        for name in if containers.0.is_empty() { vec![name] } else { containers.0 } {
            let container = Container { step, name: &name, patience: shutdown_timeout };
            let old = inspect(step, "container", &name)?.map(|it| state(&it));
            match old {
                None if error_on_absent && !step.test => fail!("The container {name} is absent"),
                None | Some("stopped") => continue,
                Some("paused") if !unpause => fail!("The container {name} is paused; set 'unpause: True' to stop it"),
                _ if step.test => {}
                _ => container.stop(old == Some("paused"))?,
            }
            changes.insert(name, map! { "state" => map! { "old" => old, "new" => "stopped" } });
        }
        Ok(match (changes.is_empty(), step.test) {
            (true, _) => Report::unchanged("All specified containers are not running"),
            (false, true) => Report::pending("The containers will be stopped", changes),
            (false, false) => Report::changed("The containers were stopped", changes),
        })
    }

    /// Removes the container `name`; one that runs, only with `force`.
    "docker_container.absent" fn absent(step, name: String, force: bool = false) {
        let Some(old) = inspect(step, "container", &name)? else {
            return Ok(Report::unchanged(format!("Container '{name}' does not exist")));
        };
        if state(&old) != "stopped" && !force {
            fail!("Container is running, set force to True to forcibly remove it");
        }
        let changes = map! { "removed" => vec![field(&old, &["Id"])] };
        if step.test {
            return Ok(Report::pending(format!("Container '{name}' will be removed"), changes));
        }
        run(step, &["rm", "--force", &name])?;
        Ok(Report::changed(format!("Removed container '{name}'"), changes))
    }

    /// Replaces or signals a container because a state that it watches has changed.
    "docker_container.mod_watch" fn mod_watch(
        step, name: String, sfun: String = "running".into(), watch_action: String = "force".into(),
        kwargs: Extra,
    ) {
        if sfun != "running" || watch_action == "force" {
            let mut named = kwargs.0;
            named.extend(map! { "name" => name });
            named.extend((sfun == "running").then_some(("force", true)));
            return step.run_state(&format!("docker_container.{sfun}"), Args::named(named));
        }
        let changes = map! { "signal" => &watch_action };
        if step.test {
            return Ok(Report::pending(format!("Signal {watch_action} would be sent"), changes));
        }
        run(step, &["kill", &format!("--signal={watch_action}"), "--", &name])?;
        Ok(Report::changed(format!("Sent signal {watch_action} to container"), changes))
    }
}

/// Why the further arguments make no container, so that it is known before the state runs.
fn unknown_option(_: &Cx, given: &Map) -> Option<String> {
    let own = "image force watch_action start shutdown_timeout skip_translate client_timeout \
        ignore_collisions validate_ip_addrs";
    let is_further = |key: &str| !is_engine_argument(key) && !own.split(' ').any(|it| it == key);
    let further = given.iter().filter(|(key, _)| key.as_str().is_some_and(is_further));
    Spec::new(further.collect()).err().map(|error| error.into_message())
}

fn state(about: &Value) -> &'static str {
    match &*field(about, &["State", "Status"]) {
        "running" => "running",
        "paused" => "paused",
        "restarting" => "restarting",
        _ => "stopped",
    }
}

struct Container<'a> {
    step: &'a Step<'a>,
    name: &'a str,
    /// Seconds from asking it to stop to killing it.
    patience: Option<u32>,
}

impl Container<'_> {
    fn converge(&self, image: &str, spec: &Spec, force: bool, start: bool) -> Result<Report> {
        let Self { step, name, .. } = *self;
        let mut changes = Map::new();
        if image::id(step, image)?.is_none() && !step.test {
            run(step, &["pull", "--quiet", image])?;
        }
        let (wanted, old) = (image::id(step, image)?, inspect(step, "container", name)?);
        let parts = [&spec.options, &spec.environment, &spec.command, &spec.networks.concat()];
        let digest = Digest::of(parts.map(|it| it.join("\0")).join("\0\0").as_bytes()).to_string();
        let was = old.as_ref().map(state);
        if let Some(old) = &old {
            let had = field(old, &["Image"]);
            changes.extend(
                (wanted.as_ref() != Some(&had))
                    .then(|| ("image", map! { "old" => had, "new" => wanted })),
            );
            changes.extend(
                (field(old, &["Config", "Labels", LABEL]) != digest)
                    .then_some(("container", "settings changed")),
            );
            changes.extend(force.then_some(("forced", true)));
        }
        let is_replaced = old.is_none() || !changes.is_empty();
        let starts = start && was != Some("running");
        changes.extend((starts || old.is_none()).then(|| {
            ("state", map! { "old" => was, "new" => if start { "running" } else { "stopped" } })
        }));
        let verb = match (&old, is_replaced) {
            _ if changes.is_empty() => {
                return Ok(Report::unchanged(format!(
                    "Container '{name}' is already configured as specified"
                )));
            }
            (None, _) => "created",
            (_, true) => "replaced",
            (_, false) => "started",
        };
        if step.test {
            return Ok(Report::pending(format!("Container '{name}' would be {verb}"), changes));
        }
        if is_replaced {
            let id = self.replace(image, spec, &digest, was, start)?;
            let removed = old.map(|old| field(&old, &["Id"]));
            changes.insert("container_id", map! { "removed" => removed, "added" => id });
        } else {
            self.start(was == Some("paused"))?;
        }
        Ok(Report::changed(format!("Container '{name}' was {verb}"), changes))
    }

    /// The old container is touched only once the new one is made, and removed once that runs.
    fn replace(
        &self,
        image: &str,
        spec: &Spec,
        digest: &str,
        was: Option<&str>,
        start: bool,
    ) -> Result<String> {
        let Self { step, name, .. } = *self;
        let [new, aside] = ["new", "old"].map(|it| format!("{name}-pinch-{it}"));
        // An interrupted run may have left either.
        let discard = |name: &str| drop(run(step, &["rm", "--force", name]));
        discard(&new);
        discard(&aside);
        let id = create(step, &new, image, spec, digest).inspect_err(|_| discard(&new))?;
        if was.is_some_and(|it| it != "stopped") {
            self.stop(was == Some("paused")).inspect_err(|_| discard(&new))?;
        }
        // With `auto_remove`, it has gone as it stopped.
        let is_aside = was.is_some() && run(step, &["rename", name, &aside]).is_ok();
        let started = run(step, &["rename", &new, name])
            .and_then(|()| if start { self.start(false) } else { Ok(()) });
        match started {
            Ok(()) if is_aside => discard(&aside),
            Ok(()) => {}
            Err(error) if !is_aside => return Err(error),
            Err(error) => {
                discard(&id);
                run(step, &["rename", &aside, name])?;
                let restarted = if was == Some("stopped") { Ok(()) } else { self.start(false) };
                restarted.or_else(|too| {
                    fail!("{error}\nThe old container did not start again: {too}")
                })?;
                fail!("{error}\nThe old container was put back");
            }
        }
        Ok(id)
    }

    fn start(&self, is_paused: bool) -> Result<()> {
        let Self { step, name, .. } = *self;
        run(step, &[if is_paused { "unpause" } else { "start" }, name])?;
        match inspect(step, "container", name)? {
            Some(now) if state(&now) != "running" => {
                fail!(
                    "Container '{name}' ended at once, with code {}",
                    field(&now, &["State", "ExitCode"])
                )
            }
            _ => Ok(()),
        }
    }

    fn stop(&self, is_paused: bool) -> Result<()> {
        if is_paused {
            run(self.step, &["unpause", self.name])?;
        }
        let patience = self.patience.map(|it| it.to_string());
        engine(self.step, &["stop"])
            .option("-t", patience.as_deref())
            .arg(self.name)
            .run()
            .map(drop)
    }
}

/// Gives its id.
fn create(cx: &Cx, name: &str, image: &str, spec: &Spec, digest: &str) -> Result<String> {
    let mut tool = engine(cx, &["create", "--name", name, &format!("--label={LABEL}={digest}")]);
    // Variables go by a file, since `ps` shows a command line. One of several lines cannot.
    let (folder, mut lines) = (Scratch::new()?, String::new());
    for variable in &spec.environment {
        match variable.split_once('=') {
            Some((key, value)) if value.contains(['\n', '\r']) => {
                tool.env(key, value).arg(&format!("--env={key}"));
            }
            Some(_) => lines += &format!("{variable}\n"),
            None => {
                return Err(Error::invalid(
                    "each variable of 'environment' needs a name and a value",
                ));
            }
        }
    }
    let file = folder.path().join("environment");
    std::fs::write(&file, lines).doing("write", file.display())?;
    tool.arg("--env-file").path(&file).strings(&spec.options).arg(image).strings(&spec.command);
    let id = tool.run()?.trim().into();
    for network in &spec.networks {
        engine(cx, &["network", "connect"]).strings(network).arg(name).run()?;
    }
    Ok(id)
}
