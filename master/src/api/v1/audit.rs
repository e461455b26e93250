//! The audit log.

use pinch_http::schema::Schema::{self, Any, List, Matching, Named, Object, Text};
use pinch_http::schema::{optional, required};
use pinch_http::{Result, StatusCode};
use pinch_runtime::Args;
use pinch_value::{Map, Value, map};

use super::{COUNT, GET, JID, LIMIT, Paging, Resource, TEXT_OR_NULL, ask_for, cursor, page_of};
use crate::api::answer::Part;
use crate::api::call::Call;
use crate::api::routes::Needs;

const TIME: Schema =
    Matching("[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]{1,6})?)?Z?)?");

const ROW: Schema = Named(
    "AuditRow",
    &Object(&[
        required("position", COUNT, "Its place in the log."),
        required("time", TEXT_OR_NULL, "When, in RFC 3339."),
        required("user", Text, "Who."),
        required("via", Text, "By which backend or way in."),
        required("address", TEXT_OR_NULL, "From where."),
        required("action", Text, "What kind of thing, such as `job` or `login`."),
        required("function", Text, "The function or runner."),
        required("request", Any, "Its arguments and options, without secrets."),
        required("ids", List(&Text), "On which devices."),
        required("jid", TEXT_OR_NULL, "The job, if it is one."),
        required("outcome", Text, "How it went."),
        required("detail", Text, "Why, if it failed or was refused."),
    ]),
);

pub(super) const RESOURCES: &[Resource] = &[Resource {
    path: "/api/v1/audit",
    name: "searchAudit",
    about: "Lists rows of the audit log, newest first",
    needs: Needs::Runner("audit.search"),
    query: &[
        optional("user", Text, "A glob on who."),
        optional("action", Text, "A glob on the kind of action."),
        optional("function", Text, "A glob on the function."),
        optional("id", Text, "A glob on the devices."),
        optional("outcome", Text, "A glob on the outcome."),
        optional("jid", JID, "Only this job's."),
        optional("start_time", TIME, "Not before this time, in UTC."),
        optional("end_time", TIME, "Before this time, in UTC."),
        cursor(Matching("[0-9]{1,18}")),
        LIMIT,
    ],
    answer: page_of!(ROW),
    run: |call, given| Box::pin(search(call, given)),
    ..GET
}];

/// The runner may give fewer rows than it is asked for, if they are large. So only an empty page is
/// known to be the last.
async fn search(call: &Call<'_>, mut given: Map) -> Result<Part> {
    let Paging { cursor, limit } = Paging::take(&mut given);
    for time in
        given.iter_mut().filter(|(key, _)| key.to_string().ends_with("_time")).map(|it| it.1)
    {
        *time = time.to_string().trim_end_matches('Z').into();
    }
    given.extend(cursor.and_then(|it| it.parse::<u64>().ok()).map(|position| ("before", position)));
    given.insert("limit", limit);
    let rows =
        ask_for(call, "audit.search", Args::named(given), StatusCode::CONFLICT).await?.into_value();
    let next = rows
        .as_list()
        .and_then(<[_]>::last)
        .and_then(|row| row.get("position"))
        .map(Value::to_string);
    Ok(map! { "items" => rows, "next" => next }.into())
}
