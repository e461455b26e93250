//! `pinch-cp --pull`: fetches files and folders from devices, each through a shell session.

use std::fs;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinch_client::{Result, Stop};
use pinch_proto::AgentId;
use pinch_session::limits::PIECE_BYTES;
use pinch_session::record::{Channel, Purpose};

use super::unpack::Unpacker;
use crate::exit::FAILED;
use crate::shell::Process;
use crate::shell::session::Session;

pub(super) fn check(sources: &[PathBuf]) -> Result<()> {
    for (at, source) in sources.iter().enumerate() {
        let Some(name) = source.file_name().filter(|_| source.is_absolute()) else {
            let source = source.display();
            return Err(Stop::Usage(format!(
                "{source} is not an absolute path that ends in a name"
            )));
        };
        if sources[..at].iter().any(|other| other.file_name() == Some(name)) {
            return Err(Stop::Usage(format!("two sources are named {}", name.display())));
        }
    }
    Ok(())
}

/// With `by_id`, each device's files go into a folder of its own. One that fails stops no other.
pub(super) fn run(
    process: &Process,
    ids: &[AgentId],
    by_id: bool,
    sources: &[PathBuf],
    dest: &Path,
) -> u8 {
    let mut code = 0;
    for id in ids {
        let mut complain = |problem: &str| {
            process.complain(problem);
            code = FAILED;
        };
        let dest = if by_id { dest.join(id.as_str()).join("") } else { dest.into() };
        let of_device = &mut |problem: &str| complain(&format!("{id}: {problem}"));
        if let Err(stop) = pull(process, id.as_str(), sources, &dest, of_device) {
            complain(&stop.to_string());
        }
    }
    code
}

fn pull(
    process: &Process,
    id: &str,
    sources: &[PathBuf],
    dest: &Path,
    complain: &mut dyn FnMut(&str),
) -> Result<()> {
    let paths = sources.iter().map(|path| path.as_os_str().as_bytes().into()).collect();
    let goes_into =
        sources.len() > 1 || dest.is_dir() || dest.as_os_str().as_bytes().ends_with(b"/");
    // Replacing it would ruin /dev/stdout, and one that an earlier pull made may lead anywhere.
    if !goes_into && dest.is_symlink() {
        let dest = dest.display();
        return Err(Stop::Failed(format!(
            "{dest} is a link; name the file itself, or for a stream use `pinch-shell ID cat FILE`"
        )));
    }
    let mut session = Session::open(process, id, &Purpose::Pull { paths })?;
    if goes_into {
        fs::create_dir_all(dest)
            .map_err(|error| Stop::Failed(format!("cannot make {}: {error}", dest.display())))?;
    }
    let names = sources.iter().filter_map(|source| source.file_name());
    let wanted =
        names.map(|name| (name.into(), if goes_into { dest.join(name) } else { dest.into() }));
    let (reader, sink) = io::pipe()?;
    rustix::io::ioctl_fionbio(sink.as_fd(), true).map_err(io::Error::from)?;
    session.pump.sinks[0] = Some(sink.into());
    session.pump.drop_sink(Channel::Errors);
    std::thread::scope(|scope| {
        let running = scope.spawn(move || session.run());
        let begin = |temporary: &Path, options: &_| process.begin_file(temporary, options);
        let unpacked = Unpacker::new(wanted.collect(), &begin, complain)
            .unpack(BufReader::with_capacity(PIECE_BYTES / 8, reader));
        // If the session has failed, that is why the files end early.
        match running.join().unwrap_or(Err(Stop::Interrupted)) {
            Ok(exit) if exit.code != 0 => Err(Stop::Failed(format!("{id}: {}", exit.problem))),
            Ok(_) | Err(Stop::ClosedPipe) => {
                unpacked.map_err(|it| Stop::Failed(format!("{id}: {it}")))
            }
            Err(stop) => Err(stop),
        }
    })
}
