//! Functions that read, search and write a file's contents.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use pinch_os::place::{Follow, Place};
use pinch_runtime::{Doing, Error, OneOrMany, Rest, Result, TextStream, args, functions};
use pinch_value::limits::PIECE_BYTES;
use pinch_value::{Token, Value};
use rustix::fs::OFlags;

use crate::disk::path::{UserPath, expand, follow, found};
use crate::disk::replace::{Access, Draft};
use crate::edit::pattern::{Flags, Pattern};
use crate::edit::replace::{self, BufferSize};
use crate::limits::BUFFER_BYTES;
use crate::text::{Save, TextFile, open_regular};

functions! {
    /// Returns a file's contents, of any size: as text, or with `binary` as bytes.
    Volatile "file.read" fn read([_cx, out], path: UserPath, binary: bool = false) {
        let mut file = open_regular(&path).doing("read", path.display())?;
        let mut piece = vec![0; PIECE_BYTES];
        if binary {
            while let count @ 1.. = file.read(&mut piece).doing("read", path.display())? {
                out.token(Token::Piece(&piece[..count]))?;
            }
            return Ok(out.token(Token::Bytes(b""))?);
        }
        let mut text = TextStream::new(out);
        while let count @ 1.. = file.read(&mut piece).doing("read", path.display())? {
            text.write_all(&piece[..count])?;
        }
        Ok(text.finish()?)
    }

    /// Replaces a file's contents with these lines. It also writes to devices and to /proc and
    /// /sys.
    #[ignores = "*"]
    Durable "file.write" fn write(
        _cx, path: UserPath, lines: Rest, args: OneOrMany<Value> = OneOrMany::default(),
    ) -> String {
        let (text, count) = join(lines, args, "\n");
        let (target, metadata) = follow(&path)?;
        if metadata.is_some_and(|metadata| !metadata.is_file() || is_kernel_setting(&target)) {
            add_to(&target, text.as_bytes(), false).doing("write", path.display())?;
        } else {
            let mut draft = Draft::new(&target)?;
            draft.file().write_all(text.as_bytes()).doing("write", path.display())?;
            draft.commit(Access::default())?;
        }
        Ok(format!("Wrote {count} lines to \"{}\"", path.display()))
    }

    /// Adds lines to the end of a file. This is done in place, so a log can stay open.
    #[ignores = "*"]
    Durable "file.append" fn append(
        _cx, path: UserPath, lines: Rest, args: OneOrMany<Value> = OneOrMany::default(),
    ) -> String {
        let is_stored = path.is_file() && !is_kernel_setting(&path);
        let line_end = if is_stored { TextFile::open(&path)?.line_end() } else { "\n" };
        let (mut text, count) = join(lines, args, line_end);
        if is_stored && last_byte(&path)?.is_some_and(|byte| byte != b'\n') {
            text.insert_str(0, line_end);
        }
        add_to(&path, text.as_bytes(), is_stored).doing("write", path.display())?;
        Ok(format!("Wrote {count} lines to \"{}\"", path.display()))
    }

    /// Adds lines to the start of a file.
    #[ignores = "*"]
    Durable "file.prepend" fn prepend(
        _cx, path: UserPath, lines: Rest, args: OneOrMany<Value> = OneOrMany::default(),
    ) -> String {
        let (file, (text, count)) = (TextFile::open(&path)?, join(lines, args, "\n"));
        if count > 0 {
            file.edit(&Save::default(), &|out| {
                out.add(&text)?;
                out.keep_all(file.lines())
            })?;
        }
        Ok(format!("Prepended {count} lines to \"{}\"", path.display()))
    }

    /// Returns whether a file exists and has this text in it.
    Volatile "file.contains" fn contains(_cx, path: UserPath, text: String) -> bool {
        let file = found(open_regular(&path)).doing("read", path.display())?;
        file.map_or(Ok(false), |file| has_bytes(file, text.trim().as_bytes()))
            .doing("read", path.display())
    }

    /// Returns whether a file exists and has a line that matches a regular expression, after any
    /// of the characters in `lchar` are taken from its start.
    Volatile "file.contains_regex" fn contains_regex(
        _cx, path: UserPath, regex: String, lchar: String = String::new(),
    ) -> bool {
        let pattern = Pattern::new(&regex, Flags::NONE)?;
        TextFile::open(&path)?.any_line(&mut |line| {
            pattern.is_found(&format!("{}\n", line.trim_start_matches(|c| lchar.contains(c))))
        })
    }

    /// Returns whether a regular expression matches anywhere in a file. `flags` is a list of names
    /// from Python's `re`, or their sum. As in Salt, `bufsize` never changes the result.
    Volatile "file.search" fn search(
        _cx, path: UserPath, pattern: String, flags: Flags = Flags(8),
        bufsize: BufferSize = 1.into(), ignore_if_missing: bool = false,
        multiline: bool = false,
    ) -> bool {
        let BufferSize = bufsize;
        if ignore_if_missing && !path.exists() {
            return Ok(false);
        }
        let flags = if multiline { Flags(flags.0 | Flags::MULTILINE.0) } else { flags };
        replace::search(&TextFile::existing(&path)?, &pattern, flags)
    }

    /// Runs `grep` on the files that match a path, with one option in each further argument.
    /// Returns what `cmd.run_all` does.
    Volatile "file.grep" fn grep([cx, out], path: UserPath, pattern: String, opts: Rest) {
        let mut command = vec![Value::from("grep")];
        for option in opts.0.iter().map(|option| option.to_string().trim().to_owned()) {
            if option.contains(char::is_whitespace) {
                return Err(Error::invalid(format!("pass '{option}' as separate arguments")));
            }
            command.push(option.into());
        }
        command.extend(["-e".into(), pattern.into(), "--".into()]);
        match expand(&path).as_slice() {
            [] => command.push((&*path).into()),
            paths => {
                for path in paths {
                    Place::new(path, Follow::ToRead).doing("read", path.display())?;
                    command.push(path.as_path().into());
                }
            }
        }
        cx.run("cmd.run_all", args![command; python_shell = false], out)
    }
}

/// A line such as `a=b` can only be given in `args`, since it would look like a named argument.
fn join(lines: Rest, args: OneOrMany<Value>, line_end: &str) -> (String, usize) {
    let lines = if args.0.is_empty() { lines.0 } else { args.0 };
    (lines.iter().map(|line| line.to_string() + line_end).collect(), lines.len())
}

/// Files in /proc, /sys and their kin cannot be replaced, only written to.
fn is_kernel_setting(path: &Path) -> bool {
    // From linux/magic.h: proc, sysfs, configfs, debugfs, tracefs, cgroup and cgroup2.
    const KINDS: [u32; 7] =
        [0x9fa0, 0x6265_6572, 0x6265_6570, 0x6462_6720, 0x7472_6163, 0x27_e0eb, 0x6367_7270];
    rustix::fs::statfs(path).is_ok_and(|system| KINDS.contains(&(system.f_type as u32)))
}

fn last_byte(path: &Path) -> Result<Option<u8>> {
    let file = open_regular(path).doing("read", path.display())?;
    let Some(at) = file.metadata()?.len().checked_sub(1) else { return Ok(None) };
    let mut byte = [0];
    file.read_exact_at(&mut byte, at).doing("read", path.display())?;
    Ok(Some(byte[0]))
}

/// Does not wait for a pipe that nobody reads.
fn add_to(path: &Path, bytes: &[u8], sync: bool) -> io::Result<()> {
    let mut file = Place::new(path, Follow::ToChange)?.open(OFlags::WRONLY | OFlags::APPEND, 0)?;
    file.write_all(bytes)?;
    if sync { file.sync_data() } else { Ok(()) }
}

fn has_bytes(file: File, sought: &[u8]) -> io::Result<bool> {
    let mut window = Vec::new();
    loop {
        let count = (&file).take(BUFFER_BYTES as u64).read_to_end(&mut window)?;
        if sought.is_empty() || window.windows(sought.len()).any(|part| part == sought) {
            return Ok(true);
        }
        if count == 0 {
            return Ok(false);
        }
        window.drain(..window.len().saturating_sub(sought.len() - 1));
    }
}
