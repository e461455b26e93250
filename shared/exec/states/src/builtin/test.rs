//! States that change nothing, for trying out a tree and for checking its pillar.

use pinch_runtime::{Error, Extra, OneOrMany, Report, Result, Step, states};
use pinch_value::{Map, Value, map, traverse};

states! {
    /// Does nothing and succeeds. It takes any argument, so it can stand in for any state.
    "test.nop" fn nop(_step, _kwargs: Extra) {
        Ok(Report::unchanged("Success!"))
    }

    /// Succeeds, and reports no changes.
    "test.succeed_without_changes" fn succeed(_step, comment: String = "Success!".into(), _kwargs: Extra) {
        Ok(Report::unchanged(comment))
    }

    /// Fails, and reports no changes.
    "test.fail_without_changes" fn fail(_step, comment: String = "Failure!".into(), _kwargs: Extra) {
        Ok(Report::failed(comment))
    }

    /// Succeeds, and reports a change that it did not make.
    "test.succeed_with_changes" fn succeed_changing(step, comment: String = "Success!".into(), _kwargs: Extra) {
        Ok(Report::new((!step.test).then_some(true), comment, pretended()))
    }

    /// Fails, and reports a change that it did not make.
    "test.fail_with_changes" fn fail_changing(step, comment: String = "Failure!".into(), _kwargs: Extra) {
        Ok(Report::new((!step.test).then_some(false), comment, pretended()))
    }

    /// Reports what it is told to. `changes` and `result` are True, False or `Random`. A test run
    /// shows a failure only with `allow_test_mode_failure`.
    "test.configurable_test_state" fn configurable(
        step,
        changes: Value = true.into(),
        result: Value = true.into(),
        comment: String = String::new(),
        warnings: OneOrMany<String> = OneOrMany::default(),
        allow_test_mode_failure: bool = false,
    ) {
        let (changes, result) = (choose("changes", &changes)?, choose("result", &result)?);
        let result = if !step.test || allow_test_mode_failure && !result {
            Some(result)
        } else {
            (!changes).then_some(true)
        };
        let mut report = Report::new(result, comment, if changes { pretended() } else { Map::new() });
        if !warnings.0.is_empty() {
            report.extra.insert("warnings", warnings.0);
        }
        Ok(report)
    }

    /// Shows `text` as its comment.
    "test.show_notification" fn show_notification(_step, text: String, _kwargs: Extra) {
        Ok(Report::unchanged(text))
    }

    /// Fails unless each of these pillar keys is set, and is of the type it is listed under. With
    /// `verbose`, the keys that pass are named too.
    "test.check_pillar" fn check_pillar(
        step,
        present: OneOrMany<String> = OneOrMany::default(),
        boolean: OneOrMany<String> = OneOrMany::default(),
        integer: OneOrMany<String> = OneOrMany::default(),
        string: OneOrMany<String> = OneOrMany::default(),
        listing: OneOrMany<String> = OneOrMany::default(),
        dictionary: OneOrMany<String> = OneOrMany::default(),
        verbose: bool = false,
    ) {
        let like = |example: Value| Some(example.kind());
        let wanted = [
            (present.0, None),
            (boolean.0, like(true.into())),
            (integer.0, like(0.into())),
            (string.0, like("".into())),
            (listing.0, like(Value::List(Vec::new()))),
            (dictionary.0, like(Map::new().into())),
        ];
        check_keys(step, &wanted, verbose)
    }

    /// Reports which of the watched states changed, or else what it is told to.
    "test.mod_watch" fn mod_watch(
        step,
        result: Option<bool> = Some(true),
        comment: String = "Watch statement fired.".into(),
        changes: Value = Value::Null,
    ) {
        let watched = step.low.get("__reqs__").and_then(|it| it.get("watch")?.as_list());
        let name = |it: &Value| Some(format!("{}: {}", it.get("state")?, it.get("__id__")?));
        let names: Value = watched.unwrap_or_default().iter().filter_map(name).collect();
        let changes = match changes {
            Value::Map(changes) => changes,
            Value::Bool(false) => Map::new(),
            _ => map! { "Requisites with changes" => names },
        };
        Ok(Report::new(result, comment, changes))
    }
}

fn pretended() -> Map {
    map! { "testing" => map! { "old" => "Unchanged", "new" => "Something pretended to change" } }
}

fn choose(name: &str, given: &Value) -> Result<bool> {
    match given {
        Value::Bool(choice) => Ok(*choice),
        Value::Str(word) if word.eq_ignore_ascii_case("random") => Ok(fastrand::bool()),
        _ => Err(Error::invalid(format!("argument '{name}' must be True, False or Random"))),
    }
}

fn check_keys(
    step: &Step<'_>,
    wanted: &[(Vec<String>, Option<&str>)],
    verbose: bool,
) -> Result<Report> {
    if wanted.iter().all(|(keys, _)| keys.is_empty()) {
        return Err(Error::invalid("no pillar key is given to check"));
    }
    let pillar = step.pillar()?;
    let (mut faults, mut passed) = (String::new(), String::new());
    for (keys, kind) in wanted {
        for key in keys {
            match (traverse(&pillar, key, ":"), kind) {
                (None | Some(Value::Null), _) => {
                    faults += &format!("Pillar key \"{key}\" is missing.\n")
                }
                (Some(found), Some(kind)) if found.kind() != *kind => {
                    faults += &format!("Pillar key \"{key}\" is not {kind}.\n");
                }
                _ if verbose => passed += &format!("Pillar key \"{key}\" is as it should be.\n"),
                _ => {}
            }
        }
    }
    Ok(Report::new(Some(faults.is_empty()), faults + &passed, Map::new()))
}
