//! Starts a job. The form is posted as it is filled in, and comes back with the function's help, the
//! target's count and the command. Only its button posts `go`.

use maud::{Markup, html};
use pinch_client::request::JobRequest;
use pinch_http::{Problem, Result, StatusCode};
use pinch_roots::Digest;
use pinch_runtime::{Class, args};
use pinch_value::{Value, did_you_mean};

use super::job;
use super::run_form::Form;
use crate::console::choice::{self, Choice, Chosen};
use crate::console::layout::Page;
use crate::console::routes::Served;
use crate::console::ui::{self, Input, Tone};
use crate::console::{Fields, Visit, text};
use crate::operations::permissions::VIEWER_FUNCTIONS;
use crate::operations::{Action, StartOnce};
use crate::store::is_test_run;

/// Whether to ask first. Only what is known to change nothing goes without.
fn changes_many(request: &JobRequest, chosen: &Chosen) -> bool {
    let function = &*request.function;
    let is_instant =
        pinch_catalog::REGISTRY.function(function).is_some_and(|it| it.class == Class::Instant);
    let only_reads = is_instant
        || VIEWER_FUNCTIONS.contains(&function)
        || (crate::store::is_state_run(function) && is_test_run(function, &request.args));
    chosen.ids.len() > 1
        && (!only_reads
            || (request.options.health_check.is_some() && !is_test_run(function, &request.args)))
}

/// The fields that a link stands for.
async fn starting_fields(visit: &Visit<'_>) -> Result<Fields> {
    let Some(jid) = visit.fields.given("like").filter(|_| !visit.is_posted()) else {
        return Ok(visit.fields.clone());
    };
    let request = JobRequest::from_stored(job::find(visit, jid).await?.job.request())
        .map_err(Problem::bad_request)?;
    if let Some(release) = visit.fields.given("back_to") {
        let call = Form::like(request, false).only(&["fun", "more"]);
        let reached = call.and("tgt", "*").and("job", jid).and("outcome", choice::REACHED);
        return Ok(reached.and("release", release).and("batch", "25%"));
    }
    let target = match request.target.expression.as_str() {
        Some(text) if request.target.delimiter == ":" && request.options.subset.is_none() => {
            Choice(Fields::of([("tgt", text), ("tgt_type", &request.target.kind)])).exact()
        }
        _ => Fields::of([("tgt", "*"), ("job", jid)]),
    };
    let rest = Form::like(request, visit.fields.has("for_real"));
    Ok(rest.iter().fold(target, |all, (name, value)| all.and(name, value)))
}

fn help(form: &Form<'_>) -> Markup {
    let names = || pinch_catalog::REGISTRY.functions().map(|it| it.declaration.name);
    let Some(declaration) = form.declaration else {
        return match form.function {
            "" => ui::empty(
                "Choose a function",
                html! {
                    "Try " code { "test.ping" } ", " code { "cmd.run" } " or " code { "state.apply" } ". Its help shows here."
                },
            ),
            name => ui::empty(
                &format!("pinch has no {name:.100}{}", did_you_mean(name, names())),
                "If it is one of your own modules', it runs all the same.",
            ),
        };
    };
    let help = declaration.help();
    html! {
        div.body.help {
            (ui::code(&declaration.signature()))
            @for paragraph in help.split("\n\n").flat_map(|it| it.split("\n- ")) {
                p { @for (at, part) in paragraph.trim_start_matches("- ").split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } }
            }
        }
    }
}

fn question(request: &JobRequest, count: usize) -> Markup {
    let options = &request.options;
    let pace = match options.batch.map(|batch| batch.of(count, f64::floor)) {
        Some(size) => format!("{} at a time", text::number(size as usize)),
        None if options.per_site.is_some() => "a few at each site at a time".into(),
        None => "all at once".into(),
    };
    html! {
        div #question role="alert" {
            (ui::notice(Tone::Warn, html! {
                strong { "Run " bdi { (request.function) } " on " (text::devices(count)) "?" }
                " It may change them: " @if options.has_canary() { "canaries first, then " } (pace) "."
            }))
        }
    }
}

/// Whether the gate would let it through, so that a refusal shows while the form is filled in.
fn foresee(visit: &Visit<'_>, request: &JobRequest, chosen: &Chosen) -> Result<()> {
    let (function, args, whole) = (&request.function, &request.args, request.clone().into_map());
    let action = Action::Job { function, args, targets: &chosen.ids, request: &whole };
    visit.console.operations.allows(&visit.principal, action).map_err(crate::console::problem)
}

async fn start(visit: &Visit<'_>, job: JobRequest) -> Result<Served> {
    // A form that is sent again, after a lost answer, gets the job that it has started.
    let key = visit
        .fields
        .given("once")
        .map(|once| format!("{once} {}", Value::from(job.clone().into_map())));
    let started = visit.execute(StartOnce { key, job }).await?;
    let (jid, _) = started
        .ok_or(Problem::new(StatusCode::CONFLICT, "this form was used before; send it again"))?;
    Ok(visit.redirect(&format!("jobs/{jid}")).into())
}

pub(in crate::console) async fn page(visit: &Visit<'_>) -> Result<Served> {
    visit.need_devices()?;
    let fields = starting_fields(visit).await?;
    let (form, choice) = (Form::of(&fields), Choice::of(&fields));
    let chosen = choice.resolve(visit).await;
    let ready =
        chosen.as_ref().ok().filter(|chosen| !chosen.ids.is_empty() && !form.function.is_empty());
    let (mut problem, mut asked) = (None, None);
    if let Some(chosen) = ready {
        let (count, go) = (chosen.ids.len(), fields.given("go").filter(|_| visit.is_posted()));
        // The button says how many its visitor has agreed to.
        let is_agreed =
            go.and_then(|it| it.parse::<usize>().ok()).is_some_and(|agreed| count <= agreed);
        match form.request(chosen) {
            Ok(request) if go.is_some() && (is_agreed || !changes_many(&request, chosen)) => {
                match start(visit, request).await {
                    Ok(started) => return Ok(started),
                    Err(refusal) => problem = Some(refusal),
                }
            }
            Ok(request) => {
                problem = foresee(visit, &request, chosen).err();
                asked = (go.is_some() && problem.is_none()).then(|| question(&request, count));
            }
            Err(mistake) => problem = Some(mistake),
        }
    }
    let releases = if visit.may("release.list") {
        visit.look_up("release.list", args![]).await?
    } else {
        Default::default()
    };
    let releases = Vec::from_iter(releases.keys().rev().take(50).map(Value::to_string));
    let count = ready.map_or(0, |chosen| chosen.ids.len());
    let body = html! {
        (ui::heading("Run", "A function on one device, or on all that a target matches.", html! {}))
        div.pair.uneven #run {
            form.card.sheet #form method="post" action="run" data-preview {
                div.filters #target {
                    div.wide { (Input { name: "tgt", label: "Target", value: fields.text("tgt"), example: "* for all, or kiosk-*", form: "run", is_required: true, ..Input::default() }) }
                    (choice::kinds(fields.text("tgt_type")))
                }
                div #matches aria-live="polite" {
                    @if choice.is_filtered() { p.chips { "Only: " @for (words, _) in choice.in_words() { span.chip { (words) } } } }
                    @match &chosen {
                        _ if choice.target().is_none() => p.about { "The devices that match show here." },
                        Ok(chosen) => (chosen),
                        Err(problem) => (ui::notice(Tone::Bad, ui::reason(&problem.message))),
                    }
                    (choice.filters().hidden())
                }
                (Input { name: "fun", label: "Function", value: form.function, example: "test.ping", form: "run", list: Some("functions"), is_required: true, ..Input::default() })
                datalist #functions data-keep {
                    @for function in pinch_catalog::REGISTRY.functions().map(|it| it.declaration.name) {
                        @if !visit.is_posted() && visit.may_run(function, &[]) { option value=(function) {} }
                    }
                }
                (form.arguments())
                (form.options(&releases))
                div #foot {
                    div #form-command { @if let Some(chosen) = ready { (form.command(chosen)) } }
                    @if let Some(problem) = &problem { (ui::fault(problem)) }
                    @if let Some(question) = &asked { (question) }
                    input #once type="hidden" name="once" value=(Digest(pinch_link::random()));
                    div.actions #form-buttons {
                        @if asked.is_some() {
                            // It comes first, so that a second press of Enter agrees to nothing.
                            button #not-yet autofocus { "Not yet" }
                            button.primary.grave #agree name="go" value=(count) { "Yes, run on " (text::devices(count)) }
                        } @else {
                            button.primary #ask name="go" value="ask" { "Run" @if count > 0 { " on " (text::devices(count)) } }
                        }
                    }
                }
            }
            (ui::card("help", "Help", html! {}, help(&form)))
        }
    };
    Ok(Page::new("Run", "Run", body).every(0).into())
}
