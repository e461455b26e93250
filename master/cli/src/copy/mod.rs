//! `pinch-cp`: sends files of any size to agents, or [`pull`]s them.
//!
//! Files to send are staged on the master, and one job has each agent fetch them. The master keeps
//! them until both this command and that job have ended.

mod pull;
mod unpack;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueHint};
use pinch_client::{Master, Result, Stop};
use pinch_config::parse_duration;
use pinch_proto::control::ToMaster;
use pinch_value::{Map, Value, map};

use crate::exit;
use crate::flags::{Call, Logged, OutputFlags, RolloutFlags, TargetFlags, given, seconds};
use crate::limits::{COPIED_ENTRIES, STAGED_PART_BYTES};
use crate::shell::Process;
use crate::watch;

const EXAMPLES: &str = "\
Examples:
  pinch-cp '*' motd /etc/motd
  pinch-cp -G role:kiosk firmware.img assets /var/lib/kiosk/ -b 10
  pinch-cp --pull kiosk-7 /var/log/syslog /etc/kiosk .

With several sources, a folder among them, or a DEST that is a folder or ends in a slash, the
sources go into DEST. Folders are copied with all that they hold. A pull whose TARGET is more than
a plain id puts each device's files into DEST/ID/.";

/// Sends files of any size to agents, or pulls files from them
#[derive(Parser)]
#[command(name = "pinch-cp", version, after_help = EXAMPLES, args_override_self = true)]
#[command(override_usage = "pinch-cp [OPTIONS] TARGET SOURCE... DEST")]
pub(crate) struct Flags {
    /// Which agents; quote a glob, so that the shell leaves it alone
    #[arg(required_unless_present = "completions")]
    target: Option<String>,
    /// Files and folders here, then an absolute path on the agents
    #[arg(value_name = "SOURCE... DEST", value_hint = ValueHint::AnyPath)]
    paths: Vec<PathBuf>,
    /// Copy the other way: the sources are absolute paths on the agents, and DEST is here
    #[arg(long, conflicts_with_all = ["timeout", "chunked", "subset", "RolloutFlags", "OutputFlags"])]
    pull: bool,
    /// Check on a target that has been silent this long
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Give a file that is already there the source's mode, as Salt's chunked copy does
    #[arg(short = 'C', long)]
    chunked: bool,
    #[command(flatten)]
    general: Logged,
    #[command(flatten)]
    targets: TargetFlags,
    /// An expression: 'G@os:Debian and not web1'
    #[arg(long, conflicts_with = "TargetKind")]
    compound: bool,
    #[command(flatten)]
    rollout: RolloutFlags,
    #[command(flatten)]
    output: OutputFlags,
}

pub fn main() -> ExitCode {
    exit::main("pinch-cp", run)
}

fn run(flags: Flags) -> Result<u8> {
    let (Some(target), [sources @ .., dest], 2..) =
        (&flags.target, &*flags.paths, flags.paths.len())
    else {
        return Err(Stop::usage("name a target, at least one source and a destination"));
    };
    if flags.pull {
        return fetch(&flags, target, sources, dest);
    } else if !dest.is_absolute() {
        return Err(Stop::Usage(format!("{} is not an absolute path", dest.display())));
    }
    let entries = gather(sources)?;
    let (config, mut master) = flags.general.connect()?;
    let mut printer = flags.output.printer(&config, |options| {
        options.one_document = true;
        Ok(())
    })?;
    let mut request = flags.targets.request(target, flags.compound);
    // A mistyped target should not cost an upload.
    if !master.targets(request.clone())?.truthy() {
        printer.finish()?;
        return Err(Stop::no_match());
    }
    let staged = entries.iter().map(|entry| entry.stage(&mut master)).collect::<Result<Value>>()?;
    let arguments = vec![staged, dest.as_path().into(), flags.chunked.into()];
    request.extend(Call::new("cp.receive", arguments).request());
    request.extend(flags.rollout.request());
    request.extend(given(map! { "timeout" => seconds(flags.timeout) }));
    watch::run(&mut master, request, printer, flags.output.view())
}

fn fetch(flags: &Flags, target: &str, sources: &[PathBuf], dest: &Path) -> Result<u8> {
    pull::check(sources)?;
    let process = Process::start("pinch-cp", flags.general.general.clone(), false)?;
    let request = flags.targets.request(target, flags.compound);
    let only = target.parse().ok().filter(|_| request.str("tgt_type") == Some("glob"));
    let by_id = only.is_none();
    let ids = match only {
        Some(id) => vec![id],
        None => {
            let ids = process.connect()?.targets(request)?;
            let ids = ids.as_list().unwrap_or_default().iter();
            ids.filter_map(|id| id.as_str()?.parse().ok()).collect()
        }
    };
    if ids.is_empty() {
        return Err(Stop::no_match());
    }
    process.finish(Ok(pull::run(&process, &ids, by_id, sources, dest)))
}

/// A file or a folder to send.
struct Entry {
    path: PathBuf,
    /// Its path below the destination.
    name: PathBuf,
    is_folder: bool,
    mode: u32,
}

fn unreadable(path: &Path, error: io::Error) -> Stop {
    Stop::Failed(format!("cannot read {}: {error}", path.display()))
}

/// The sources and all that is in them, each folder before what it holds. Links are followed.
fn gather(sources: &[PathBuf]) -> Result<Vec<Entry>> {
    let (mut entries, mut names) = (Vec::new(), HashSet::new());
    for source in sources {
        let name = source.file_name().unwrap_or_default();
        if !name.is_empty() && !names.insert(name) {
            return Err(Stop::Usage(format!("two sources are named {}", name.display())));
        }
        walk(source, name.as_ref(), &mut Vec::new(), &mut entries)?;
    }
    Ok(entries)
}

/// `above` identifies the folders that lead here.
fn walk(
    path: &Path,
    name: &Path,
    above: &mut Vec<(u64, u64)>,
    entries: &mut Vec<Entry>,
) -> Result<()> {
    if entries.len() == COPIED_ENTRIES {
        return Err(Stop::Failed(format!("over {COPIED_ENTRIES} files; send an archive of them")));
    }
    let metadata = fs::metadata(path).map_err(|error| unreadable(path, error))?;
    let (is_folder, identity) = (metadata.is_dir(), (metadata.dev(), metadata.ino()));
    if above.contains(&identity) {
        return Err(Stop::Failed(format!("{} links to a folder that holds it", path.display())));
    }
    // A pipe may be named as a source, but one met in a folder would be waited on for ever.
    if !is_folder && !metadata.is_file() && !above.is_empty() {
        return Err(Stop::Failed(format!("{} is not a regular file", path.display())));
    }
    let mode = metadata.permissions().mode() & 0o777;
    entries.push(Entry { path: path.into(), name: name.into(), is_folder, mode });
    if is_folder {
        let list = |folder: fs::ReadDir| folder.map(|entry| Ok(entry?.file_name())).collect();
        let mut children: Vec<_> =
            fs::read_dir(path).and_then(list).map_err(|error| unreadable(path, error))?;
        children.sort_unstable();
        above.push(identity);
        for child in children {
            walk(&path.join(&child), &name.join(&child), above, entries)?;
        }
        above.pop();
    }
    Ok(())
}

impl Entry {
    /// Gives a file's bytes to the master, and describes the entry for the agents.
    fn stage(&self, master: &mut Master) -> Result<Map> {
        let mut described = map! { "name" => self.name.as_path(), "mode" => self.mode };
        if self.is_folder {
            return Ok(described);
        }
        let mut file = File::open(&self.path).map_err(|error| unreadable(&self.path, error))?;
        master.request("stage", Map::new())?;
        let mut part = vec![0; STAGED_PART_BYTES];
        while let length @ 1.. = file.read(&mut part).map_err(|it| unreadable(&self.path, it))? {
            master.send(&ToMaster::Bytes, &part[..length])?;
        }
        master.send(&ToMaster::End, &[])?;
        described.extend(master.answer()?.into_map().unwrap_or_default());
        Ok(described)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_walked_in_order_and_a_loop_is_refused() {
        let root = tempfile::tempdir().unwrap();
        let top = root.path().join("top");
        fs::create_dir_all(top.join("a/empty")).unwrap();
        fs::write(top.join("b"), "").unwrap();
        let sources = [top.clone()];
        let names: Vec<_> = gather(&sources).unwrap().into_iter().map(|it| it.name).collect();
        assert_eq!(names, ["top", "top/a", "top/a/empty", "top/b"].map(PathBuf::from));

        std::os::unix::fs::symlink(&top, top.join("a/back")).unwrap();
        assert!(gather(&sources).err().unwrap().to_string().contains("links to a folder"));
    }

    #[test]
    fn the_number_of_entries_is_bounded() {
        let root = tempfile::tempdir().unwrap();
        let sources = [root.path().to_owned()];
        (1..COPIED_ENTRIES).for_each(|n| fs::write(root.path().join(n.to_string()), "").unwrap());
        assert_eq!(gather(&sources).unwrap().len(), COPIED_ENTRIES);
        fs::write(root.path().join("one more"), "").unwrap();
        assert!(gather(&sources).is_err());
    }
}
