//! `loop.until_no_eval`: waiting until a function returns what is expected.

use std::cmp::Ordering;
use std::time::{Duration, Instant};

use pinch_runtime::{Args, Cx, Error, Report, Result, args, fail, states};
use pinch_target::{Known, Target};
use pinch_value::{Map, Value};

const OPERATORS: [&str; 10] =
    ["eq", "ne", "lt", "le", "gt", "ge", "is_", "is_not", "contains", "data.subdict_match"];

states! {
    /// Calls the function `name` every `period` seconds until its return and `expected` satisfy
    /// `compare_operator`: `eq`, `ne`, `lt`, `le`, `gt`, `ge`, `is_`, `is_not`, `contains`,
    /// `data.subdict_match`, or a function that takes the two. It fails after `timeout`.
    "loop.until_no_eval" fn until_no_eval(
        step,
        name: String,
        expected: Value,
        compare_operator: String = "eq".into(),
        timeout: Duration = Duration::from_secs(60),
        period: Duration = Duration::from_secs(1),
        init_wait: Duration = Duration::from_secs(0),
        args: Vec<Value> = Vec::new(),
        kwargs: Map = Map::new(),
    ) {
        if step.test {
            // An earlier state may be what brings the function.
            return Ok(Report::pending(format!("Would have waited for \"{name}\" to produce \"{expected}\"."), Map::new()));
        }
        if !OPERATORS.contains(&&*compare_operator) && !step.has_function(&compare_operator) {
            return Err(Error::invalid(format!("Invalid operator \"{compare_operator}\" supplied.")));
        }
        std::thread::sleep(init_wait);
        let (began, mut attempts) = (Instant::now(), 0_u64);
        loop {
            attempts += 1;
            let returned = step.permitting(&name)?.call(&name, Args { positional: args.clone(), named: kwargs.clone() })?;
            if holds(step, &compare_operator, &returned, &expected)? {
                return Ok(Report::unchanged(format!("Call provided the expected results in {attempts} attempts")));
            }
            if began.elapsed().saturating_add(period) >= timeout {
                return Ok(Report::failed(format!("Call did not produce the expected result after {attempts} attempts")));
            }
            std::thread::sleep(period);
        }
    }
}

/// As in Python, where `1`, `1.0` and `True` are equal.
fn order(left: &Value, right: &Value) -> Option<Ordering> {
    let number = |it: &Value| it.as_float().or(it.as_bool().map(|flag| f64::from(u8::from(flag))));
    match (left, right) {
        (Value::Str(left), Value::Str(right)) => Some(left.cmp(right)),
        _ if left == right => Some(Ordering::Equal),
        _ => number(left)?.partial_cmp(&number(right)?),
    }
}

fn holds(cx: &Cx, operator: &str, returned: &Value, expected: &Value) -> Result<bool> {
    let is_expected = |value: &Value| order(value, expected) == Some(Ordering::Equal);
    Ok(match (operator, returned, order(returned, expected)) {
        ("eq", ..) => is_expected(returned),
        ("ne", ..) => !is_expected(returned),
        ("is_", ..) => returned == expected,
        ("is_not", ..) => returned != expected,
        ("lt", _, Some(order)) => order.is_lt(),
        ("le", _, Some(order)) => order.is_le(),
        ("gt", _, Some(order)) => order.is_gt(),
        ("ge", _, Some(order)) => order.is_ge(),
        ("contains", Value::Str(text), _) => text.contains(&expected.to_string()),
        ("contains", Value::List(items), _) => items.iter().any(is_expected),
        ("contains", Value::Map(map), _) => map.get_key(expected).is_some(),
        // `key:pattern`, by the rules of a grain target.
        ("data.subdict_match", ..) => {
            let none = Map::new();
            let target = Target::parse(expected, "grain", &none, ":").map_err(Error::invalid)?;
            let data = Known { id: "", grains: returned.as_map().unwrap_or(&none), pillar: &none };
            target.matches(&data).map_err(Error::failed)?
        }
        _ if OPERATORS.contains(&operator) => {
            fail!("{operator} cannot compare {} with {}", returned.kind(), expected.kind())
        }
        _ => cx.permitting(operator)?.call(operator, args![returned, expected])?.truthy(),
    })
}
