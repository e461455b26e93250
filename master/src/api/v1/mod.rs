//! `/api/v1`: the fleet as plain resources.
//!
//! A [`Resource`] is one declaration. Its requests are checked against it, its answers are cut to
//! it, and the OpenAPI document is made from it.

mod audit;
mod devices;
mod jobs;
mod openapi;
mod releases;

use std::pin::Pin;

use pinch_http::formats::{Encoding, escaped};
use pinch_http::schema::Schema::{self, Either, Matching, Named, Null, Object, Text, Whole};
use pinch_http::schema::{Field, check_fields, optional, required};
use pinch_http::{Format, Problem, Response, Result, StatusCode, header};
use pinch_runtime::Args;
use pinch_value::{Map, Value, json, map};

pub(super) use self::openapi::document;
use super::answer::Part;
use super::call::{Call, Posted};
use super::lowstate::Client;
use super::routes::{Family, Needs, Route, Serve};
use crate::limits::{PAGE_ITEMS, USUAL_PAGE_ITEMS};
use crate::operations::{Refusal, Trace};

pub(super) const ROOT: &str = "/api/v1";

type Answered<'a> = Pin<Box<dyn Future<Output = Result<Part>> + 'a>>;

pub(super) struct Resource {
    method: &'static str,
    path: &'static str,
    /// Its `operationId`.
    name: &'static str,
    about: &'static str,
    needs: Needs,
    /// One for each `{name}` in the path, in their order.
    parts: &'static [Field],
    query: &'static [Field],
    headers: &'static [Field],
    body: Option<Schema>,
    status: StatusCode,
    /// `None` for no content.
    answer: Option<Schema>,
    /// For `Location`: a collection's path, and the field of the answer that names the new member.
    makes: Option<(&'static str, &'static str)>,
    /// It is given the checked fields of the query and the body.
    run: for<'a> fn(&'a Call<'_>, Map) -> Answered<'a>,
}

/// What a declaration leaves out.
const GET: Resource = Resource {
    method: "GET",
    path: "",
    name: "",
    about: "",
    needs: Needs::Grants,
    parts: &[],
    query: &[],
    headers: &[],
    body: None,
    status: StatusCode::OK,
    answer: None,
    makes: None,
    run: |_, _| Box::pin(async { Err(Problem::not_found("there is no such resource")) }),
};

pub(super) fn resources() -> impl Iterator<Item = &'static Resource> {
    [devices::RESOURCES, jobs::RESOURCES, releases::RESOURCES, audit::RESOURCES]
        .into_iter()
        .flatten()
}

const PROBLEM: Schema = Named(
    "Problem",
    &Object(&[
        required("title", Text, "The status in words."),
        required("status", Whole(400, 599), "The status."),
        required("detail", Text, "What is wrong."),
    ]),
);

/// As RFC 9457 has it.
pub(super) fn problem(status: StatusCode, detail: String) -> Response {
    let (title, status) = (status.canonical_reason(), u32::from(status.as_u16()));
    let problem = map! { "title" => title, "status" => status, "detail" => detail };
    Response::new(
        "application/problem+json",
        json::to_string(&problem.into(), &json::Style::default()),
    )
}

fn unfit(message: String) -> Problem {
    Problem::new(StatusCode::UNPROCESSABLE_ENTITY, message)
}

impl Resource {
    pub fn route(&'static self) -> Route {
        let Self { method, path, needs, .. } = *self;
        Route { method, path, needs, family: Family::Resources, serve: Serve::Resource(self) }
    }

    pub async fn serve(&self, call: &mut Call<'_>) -> Result<Response> {
        call.need_client(match self.needs {
            Needs::Runner(_) => &[Client::Runner],
            _ => &[Client::Local, Client::LocalAsync],
        })?;
        let given = self.given(call).await?;
        let (answer, mut location) = match ((self.run)(call, given).await?, self.answer) {
            (_, None) => return Ok(Response::empty(self.status)),
            (Part::Value(value), Some(schema)) => (Part::Value(schema.project(value)), None),
            (streamed, _) => (streamed, None),
        };
        if let (Part::Value(made), Some((collection, key))) = (&answer, self.makes) {
            location =
                made.get(key).map(|name| format!("{collection}/{}", escaped(&name.to_string())));
        }
        let response = call.respond(Format::Json, answer).await?.status(self.status);
        Ok(location
            .into_iter()
            .fold(response, |it, path| it.with(header::LOCATION, &call.link(&path))))
    }

    async fn given(&self, call: &mut Call<'_>) -> Result<Map> {
        for (Field { name, schema, .. }, part) in self.parts.iter().zip(&call.parts) {
            schema.check(name, part.into()).map_err(Problem::not_found)?;
        }
        let mut query = call.request.query();
        for field in self.query {
            query
                .get_mut(field.name)
                .into_iter()
                .for_each(|it| *it = field.schema.typed(std::mem::take(it)));
        }
        let mut given = check_fields(self.query, query).map_err(unfit)?;
        for Field { name, schema, .. } in self.headers {
            if let Some(value) = call.request.head.headers.get(*name) {
                given.insert(
                    *name,
                    schema.check(name, Value::text(value.as_bytes().into())).map_err(unfit)?,
                );
            }
        }
        let Some(schema) = self.body else { return Ok(given) };
        if call.request.header(header::CONTENT_TYPE).and_then(Encoding::of) != Some(Encoding::Json)
        {
            return Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "Content-Type must be application/json",
            ));
        }
        let posted = call.posted(usize::MAX).await?;
        let body = call.decode(posted, |body, _: Posted| Ok(body)).await?;
        given.extend(schema.check("the body", body).map_err(unfit)?.into_map().unwrap_or_default());
        Ok(given)
    }
}

/// Calls a runner. Its failure is the status `otherwise`, unless the store is what has failed.
async fn ask_for(
    call: &Call<'_>,
    function: &str,
    args: Args,
    otherwise: StatusCode,
) -> Result<Part> {
    let trace = if call.route.method == "GET" { Trace::Nothing } else { Trace::Events("run") };
    match call.run(function, args, trace).await? {
        Ok(answer) => Part::of(answer.tree),
        Err(reason) => Err(match call.problem(Refusal::from(reason)) {
            problem if problem.status.is_server_error() => problem,
            problem => Problem { status: otherwise, ..problem },
        }),
    }
}

/// Calls the runner that the resource names.
async fn ask(call: &Call<'_>, args: Args, otherwise: StatusCode) -> Result<Value> {
    let Needs::Runner(function) = call.route.needs else {
        unreachable!("the resource names a runner")
    };
    ask_for(call, function, args, otherwise).await.map(Part::into_value)
}

/// Calls the resource's runner to change something. If that fails, `find` says whether the thing
/// is missing, or is there and in the wrong state.
async fn change(
    call: &Call<'_>,
    args: Args,
    find: impl Future<Output = Result<Value>>,
) -> Result<Value> {
    match ask(call, args, StatusCode::CONFLICT).await {
        Err(conflict) if conflict.status == StatusCode::CONFLICT => Err(find
            .await
            .err()
            .filter(|it| it.status == StatusCode::NOT_FOUND)
            .unwrap_or(conflict)),
        other => other,
    }
}

const COUNT: Schema = Whole(0, i64::MAX);
const JID: Schema = Matching("[0-9]{20}");
const TEXT_OR_NULL: Schema = Either(&[Text, Null]);
const LIMIT: Field =
    optional("limit", Whole(1, PAGE_ITEMS as i64), "The most items in a page; 100 unless given.");
const NEXT: Field =
    required("next", TEXT_OR_NULL, "The `cursor` of the next page, or null on the last.");

const fn cursor(schema: Schema) -> Field {
    optional("cursor", schema, "The `next` of the page before.")
}

macro_rules! page_of {
    ($item:expr) => {
        Some(Object(&[required("items", List(&$item), "This page's items."), super::NEXT]))
    };
}
use page_of;

/// Where a page begins, and how long it is.
struct Paging {
    cursor: Option<String>,
    limit: usize,
}

impl Paging {
    fn take(given: &mut Map) -> Self {
        let limit = given.remove("limit").and_then(|it| it.as_int());
        let cursor = given.remove("cursor").map(|it| it.to_string());
        Self { cursor, limit: limit.map_or(USUAL_PAGE_ITEMS, |it| it as usize) }
    }

    fn is_past(&self, name: &str) -> bool {
        self.cursor.as_deref().is_none_or(|cursor| name > cursor)
    }

    /// `items` begin after the cursor. One more than the limit shows that there is another page.
    fn page(&self, items: impl IntoIterator<Item = Value>, key: &str) -> Part {
        let mut items = items.into_iter();
        let page: Vec<_> = items.by_ref().take(self.limit).collect();
        let next =
            items.next().and(page.last()).and_then(|last| last.get(key)).map(Value::to_string);
        map! { "items" => page, "next" => next }.into()
    }
}

/// A mapping of mappings as a list, each with its own key under `name`.
fn listed(all: Value, name: &'static str) -> impl Iterator<Item = Value> {
    all.into_map().unwrap_or_default().into_iter().map(move |(key, row)| {
        let mut row = row.into_map().unwrap_or_default();
        row.insert(name, key);
        row.into()
    })
}
