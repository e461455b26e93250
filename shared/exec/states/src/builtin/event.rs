//! Sends events to the master from a state run.

use pinch_runtime::{Args, Extra, Report, Result, Step, states};
use pinch_value::{Map, Value, map};

states! {
    /// Sends the event whose tag is `name`. Other arguments are those of the function `event.send`.
    "event.send" fn send(step, name: String, data: Value = Value::Null, show_changed: bool = true, kwargs: Extra) {
        fire(step, name, data, show_changed, kwargs.0)
    }

    /// Another name for `event.send`.
    "event.fire_master" fn fire_master(step, name: String, data: Value = Value::Null, show_changed: bool = true, kwargs: Extra) {
        fire(step, name, data, show_changed, kwargs.0)
    }

    /// Sends its event only when a state that it watches has changed.
    "event.wait" fn wait(_step, name: String, kwargs: Extra) {
        drop((name, kwargs));
        Ok(Report::unchanged(""))
    }

    /// Sends the event.
    "event.mod_watch" fn mod_watch(step, name: String, data: Value = Value::Null, show_changed: bool = true, kwargs: Extra) {
        let mut named = kwargs.0;
        named.remove("sfun");
        fire(step, name, data, show_changed, named)
    }
}

fn fire(
    step: &Step<'_>,
    tag: String,
    data: Value,
    show_changed: bool,
    named: Map,
) -> Result<Report> {
    let changes = if show_changed {
        map! { "tag" => &tag, "data" => &data }
    } else {
        Map::new()
    };
    if step.test {
        return Ok(Report::pending("Event would have been fired", changes));
    }
    step.call("event.send", Args { positional: vec![tag.into(), data], named })?;
    Ok(Report::changed("Event fired", changes))
}
