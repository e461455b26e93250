//! The report of a state run: a block or a line for each step, then a summary.

mod step;
mod stream;
mod summary;

use std::io::{self, Write};

use pinch_value::{Map, Sort, Value, map};
pub(crate) use stream::Steps;

pub(crate) use self::step::Step;
use self::summary::Tally;
use crate::nested::Nested;
use crate::text::hanging;
use crate::{Color, Options, harmless};

/// Prints a map from ids to their state runs. Any other kind of return is printed as a tree.
pub(crate) fn print(
    out: &mut dyn Write,
    options: &Options,
    document: Map,
    failed: bool,
) -> io::Result<()> {
    for (id, run) in orchestrated(&document).unwrap_or(&document) {
        // In the job cache an orchestration is under the master's id once more.
        let own = run.as_map().and_then(orchestrated).and_then(|runs| runs.get_key(id));
        print_run(out, options, id, own.unwrap_or(run), failed)?;
    }
    Ok(())
}

/// The runs that an orchestration's return wraps.
fn orchestrated(returned: &Map) -> Option<&Map> {
    returned.get("data")?.as_map().filter(|_| returned.str("outputter") == Some("highstate"))
}

fn print_run(
    out: &mut dyn Write,
    options: &Options,
    id: &Value,
    run: &Value,
    failed: bool,
) -> io::Result<()> {
    let name = harmless(&id.to_string());
    if let Some(steps) = steps(run) {
        return print_steps(out, options, &name, &steps);
    }
    match run.as_list() {
        Some(errors) if errors.iter().all(|error| error.as_str().is_some()) => {
            print_errors(out, options, &name, errors)
        }
        _ => Nested::new(options.palette, failed, 0).print(out, map! { id => run }.into()),
    }
}

/// The steps in the order they ran, if that is all that the value holds.
pub(crate) fn steps(run: &Value) -> Option<Vec<Step<'_>>> {
    let steps: Option<Vec<_>> = run.as_map()?.iter().map(|(key, it)| Step::new(key, it)).collect();
    let mut steps = steps?;
    steps.order_by_key(Step::run_number);
    Some(steps)
}

fn print_steps(
    out: &mut dyn Write,
    options: &Options,
    name: &str,
    steps: &[Step<'_>],
) -> io::Result<()> {
    let color = match () {
        () if steps.iter().any(|step| step.result == Some(false)) => Color::Red,
        () if steps.iter().any(|step| step.result.is_none()) => Color::LightYellow,
        () => Color::Green,
    };
    print_heading(out, options, color, name)?;
    let mut tally = Tally::default();
    for step in steps {
        tally.count(step);
        step.print(out, options)?;
    }
    tally.print(out, options, name)
}

fn print_heading(
    out: &mut dyn Write,
    options: &Options,
    color: Color,
    name: &str,
) -> io::Result<()> {
    writeln!(out, "{}{name}:{}", options.palette.start(color), options.palette.end())
}

fn print_errors(
    out: &mut dyn Write,
    options: &Options,
    name: &str,
    errors: &[Value],
) -> io::Result<()> {
    let (red, end) = (options.palette.start(Color::LightRed), options.palette.end());
    print_heading(out, options, Color::LightRed, name)?;
    writeln!(out, "    {red}Data failed to compile:{end}")?;
    for error in errors {
        write!(out, "{red}----------\n    ")?;
        hanging(out, &error.to_string(), "")?;
        writeln!(out, "{end}")?;
    }
    Ok(())
}
