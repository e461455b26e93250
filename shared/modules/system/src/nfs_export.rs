//! The NFS server's table of exports. Lines for other folders stay as they are.

use pinch_runtime::{Error, FromArg, OneOrMany, Report, Result, Step, fail, states};
use pinch_value::{Map, Value, map};

use crate::tool::Tool;
use crate::{check, machine};

states! {
    /// Exports the folder `name` to `hosts` with `options`, or else to each of `clients`, which
    /// are mappings of those two. If `exportfs` refuses the table, the old one is put back.
    "nfs_export.present" fn present(
        step, name: String, clients: Vec<Map> = Vec::new(), hosts: Value = Value::Null,
        options: Value = Value::Null, exports: String = "/etc/exports".into(),
    ) {
        let one = [map! { "hosts" => hosts, "options" => options }];
        let mut line = field(&name)?;
        for client in if clients.is_empty() { &one[..] } else { &clients } {
            let words = |key| OneOrMany::<String>::from_arg(client.get(key)?.clone()).map(|it| it.0);
            let options = words("options").unwrap_or_default().join(",");
            let hosts = words("hosts").filter(|hosts| !hosts.is_empty());
            for host in hosts.ok_or_else(|| Error::invalid("each client needs hosts"))? {
                line += &format!(" {}", check::word_without("hosts", &host, "()#\\\"")?);
                if !options.is_empty() {
                    line += &format!("({})", check::word_without("options", &options, "()#\\\"")?);
                }
            }
        }
        set(step, &name, Some(line), &exports)
    }

    /// Stops exporting a folder.
    "nfs_export.absent" fn absent(step, name: String, exports: String = "/etc/exports".into()) {
        set(step, &name, None, &exports)
    }
}

/// A folder as the table spells it.
fn field(folder: &str) -> Result<String> {
    if check::absolute("name", folder)?.contains(['"', '\\', '#']) {
        return Err(Error::invalid("name must not hold a quote, a backslash or '#'"));
    }
    Ok(if folder.contains([' ', '\t']) { format!("\"{folder}\"") } else { folder.into() })
}

fn folder_of(line: &str) -> Option<&str> {
    let folder = match line.trim_start().strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => line.split_whitespace().next(),
    };
    folder.map(|it| it.trim_end_matches('/'))
}

fn set(step: &Step<'_>, folder: &str, line: Option<String>, exports: &str) -> Result<Report> {
    let path = machine::path(step, check::absolute("exports", exports)?);
    let before = machine::read(&path)?;
    let mut lines = machine::lines(&before);
    let is_old = |it: &str| folder_of(it) == Some(folder.trim_end_matches('/'));
    let old: Vec<String> = lines.iter().filter(|it| is_old(it)).cloned().collect();
    if old.iter().map(|it| machine::words(it)).eq(line.iter().map(|it| machine::words(it))) {
        return Ok(Report::unchanged(format!("Export {folder} is as it should be")));
    } else if old.iter().any(|it| it.ends_with('\\')) {
        fail!("the entry for {folder} in {exports} goes on over several lines; join them");
    }
    let changes = map! { "old" => old, "new" => line.clone() };
    if step.test {
        return Ok(Report::pending(format!("Export {folder} would be changed"), changes));
    }
    machine::set_line(&mut lines, &is_old, line);
    machine::write_lines(&path, &lines)?;
    let reload = || Tool::new(step, "exportfs").arg("-r").run();
    if let Err(error) = reload() {
        machine::write(&path, &before)?;
        // It may have taken a part of the new table.
        let _ = reload();
        return Err(error);
    }
    Ok(Report::changed(format!("Export {folder} was changed"), changes))
}
