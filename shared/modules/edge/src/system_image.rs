//! Installs a whole system image into the other slot, through RAUC or Mender's client.
//!
//! The new slot is marked good only after it has booted and the master has answered. A file in
//! `state_dir` names the image on trial, so that a run which was cut short can finish the trial,
//! and one that failed is not installed again by every later run.

use std::path::PathBuf;
use std::time::Duration;

use pinch_lifecycle::master_answers;
use pinch_modules::grains::boot_id;
use pinch_runtime::{Args, Cx, Doing, Error, Report, Result, Step, args, fail, states};
use pinch_system::source::{self, Scratch};
use pinch_system::tool::{self, Tool};
use pinch_system::{check, machine};
use pinch_value::{Map, map};

states! {
    /// Keeps the device on the image `name`: a RAUC bundle's version, or a Mender artifact's name.
    ///
    /// It installs `source`, reboots, and goes on with the run after the boot. If the master does
    /// not answer within `reboot_timeout`, the device goes back to the old image, and only `force`
    /// installs this one again. `tool` is rauc, mender or mender-update, or its path; by default,
    /// whichever is there. `state_dir` must be on a partition that both slots mount.
    "system_image.installed" fn installed(
        step, name: String, source: String, tool: Option<String> = None, force: bool = false,
    ) {
        let updater = Updater::find(step, tool.as_deref().map(|it| check::line("tool", it)).transpose()?)?;
        let (running, name) = (updater.running()?, check::line("name", &name)?);
        let trial = Trial::read(step)?.filter(|it| it.image == name);
        let boot = boot_id(step.config())?;
        match trial {
            Some(trial) if !trial.is_failed() && trial.boot != boot => return trial.conclude(step),
            Some(trial) if !force && trial.is_failed() => {
                fail!("The image {name} has failed on this device; set 'force: True' to try it again");
            }
            None if running == name => {
                return Ok(Report::unchanged(format!("The image {name} is running")));
            }
            _ => {}
        }
        let changes = map! { "image" => map! { "old" => &running, "new" => name } };
        if step.test {
            return Ok(Report::pending(format!("The image {name} would be installed and booted"), changes));
        }
        // The slot on trial may be the one that runs, and the other one the last that is good.
        if Trial::read(step)?.is_some_and(|it| !it.is_failed() && it.image != name && it.boot != boot) {
            conclude_any(step)?;
        }
        // This only asks for the pause, and fails now if the device could not reboot.
        let reboot = Step { low: &Map::new(), ..*step }.run_state("system.reboot", Args::default())?;
        if Trial::read(step)?.is_none_or(|it| it.image != name || it.is_failed()) {
            updater.install(name, &source, step.saltenv)?;
            Trial { image: name.into(), old: running, tool: updater.program.into(), boot }.write(step)?;
        }
        Ok(Report { changes, ..reboot })
    }

    /// Marks the image good, or goes back, after the boot that `system_image.installed` asked for.
    "system_image.mod_booted" fn mod_booted(step) {
        conclude_any(step)
    }
}

fn conclude_any(step: &Step) -> Result<Report> {
    let why = "no image is on trial; is state_dir on a partition that both slots mount?";
    Trial::read(step)?.ok_or_else(|| Error::failed(why))?.conclude(step)
}

struct Trial {
    image: String,
    old: String,
    tool: String,
    /// The boot in which it was installed; empty once it has failed.
    boot: String,
}

impl Trial {
    fn file(cx: &Cx) -> PathBuf {
        cx.config().state_dir().join("image-on-trial")
    }

    fn read(cx: &Cx) -> Result<Option<Self>> {
        let fields = <[String; 4]>::try_from(machine::read_lines(&Self::file(cx))?).ok();
        Ok(fields.map(|[image, old, tool, boot]| Self { image, old, tool, boot }))
    }

    fn write(self, cx: &Cx) -> Result<()> {
        machine::write_lines(&Self::file(cx), &[self.image, self.old, self.tool, self.boot])
    }

    fn is_failed(&self) -> bool {
        self.boot.is_empty()
    }

    fn conclude(self, step: &Step) -> Result<Report> {
        let image = self.image.clone();
        let changes = map! { "image" => map! { "old" => &self.old, "new" => &image } };
        if step.test {
            return Ok(Report::pending(
                format!("The trial of the image {image} would be concluded"),
                changes,
            ));
        }
        if let Err(error) = self.judge(step) {
            Self { boot: String::new(), ..self }.write(step)?;
            return Err(error);
        }
        std::fs::remove_file(Self::file(step)).doing("remove", Self::file(step).display())?;
        Ok(Report::changed(format!("The image {image} is running, and is marked good"), changes))
    }

    fn judge(&self, cx: &Cx) -> Result<()> {
        let (updater, image) = (Updater::find(cx, Some(&self.tool))?, &self.image);
        let went_back =
            || fail!("The device is not running the image {image}; it may not have booted");
        // Mender names the new image only after the commit, which fails on the old slot.
        if updater.is_rauc() && updater.running()? != *image {
            return went_back();
        }
        if !master_answers(cx, Duration::ZERO, Duration::ZERO) {
            updater.tool(&["status", "mark-bad", "booted"], &["rollback"]).run()?;
            cx.call("system.reboot", args![])?;
            fail!(
                "The master did not answer from the image {image}, so the device goes back to the old one"
            );
        }
        updater.tool(&["status", "mark-good", "booted"], &["commit"]).run()?;
        if updater.running()? == *image { Ok(()) } else { went_back() }
    }
}

struct Updater<'a> {
    cx: &'a Cx,
    program: &'a str,
}

impl<'a> Updater<'a> {
    fn find(cx: &'a Cx, named: Option<&'a str>) -> Result<Self> {
        let known = ["rauc", "mender-update", "mender"];
        match named.or_else(|| known.into_iter().find(|it| tool::exists(cx, it))) {
            Some(program) if known.iter().any(|it| program.ends_with(it)) => {
                Ok(Self { cx, program })
            }
            _ => fail!("this needs rauc, mender-update or mender"),
        }
    }

    fn is_rauc(&self) -> bool {
        self.program.ends_with("rauc")
    }

    fn tool(&self, rauc: &[&str], mender: &[&str]) -> Tool {
        let mut tool = Tool::new(self.cx, self.program);
        tool.args(if self.is_rauc() { rauc } else { mender });
        tool
    }

    /// Empty for a slot that RAUC has never written.
    fn running(&self) -> Result<String> {
        let said = self
            .tool(&["status", "--detailed", "--output-format=shell"], &["show-artifact"])
            .run()?;
        if !self.is_rauc() {
            return Ok(said.trim().into());
        }
        // The root file system may be the child of the slot that was booted, which makes it active.
        let slots = machine::words(variable(&said, "RAUC_SLOTS"));
        let of = |key: &str, slot: &String| variable(&said, &format!("RAUC_SLOT_{key}_{slot}"));
        let version = |state| {
            let mut versions = slots
                .iter()
                .filter(|it| of("STATE", it) == state)
                .map(|it| of("STATUS_BUNDLE_VERSION", it));
            versions.find(|it| !it.is_empty() && *it != "(null)")
        };
        Ok(version("booted").or_else(|| version("active")).unwrap_or_default().into())
    }

    fn install(&self, name: &str, source: &str, saltenv: &str) -> Result<()> {
        let folder = Scratch::new()?;
        // Both tools stream from the web, but `ps` would show an address with a secret in it.
        let location = if source::is_web(source) && !source.contains(['@', '?']) {
            source.into()
        } else {
            let link =
                folder.path().join(if self.is_rauc() { "image.raucb" } else { "image.mender" });
            std::os::unix::fs::symlink(source::fetch(self.cx, source, saltenv)?, &link)
                .doing("create", link.display())?;
            link.display().to_string()
        };
        if self.is_rauc() {
            let about = self.tool(&["info", "--output-format=shell", &location], &[]).run()?;
            let version = variable(&about, "RAUC_MF_VERSION");
            if version != name {
                fail!("The bundle's version is {version:?}, not {name:?}");
            }
        }
        self.tool(&["install", &location], &["install", &location]).run().map(drop)
    }
}

/// The value of `NAME='value'` in RAUC's output.
fn variable<'t>(text: &'t str, name: &str) -> &'t str {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_default().trim_matches('\'')
}
