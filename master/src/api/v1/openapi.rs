//! The OpenAPI document, made from the resources' declarations.

use pinch_http::schema::Field;
use pinch_http::{Format, Response, Result};
use pinch_value::{Map, Value, map};

use super::{PROBLEM, Resource, resources};
use crate::api::call::Call;
use crate::api::routes::Needs;

const PROBLEMS: [(&str, &str); 11] = [
    ("400", "The request cannot be read."),
    ("401", "There is no token, or it has expired."),
    ("403", "The token's grants, or the master's config, do not allow this."),
    ("404", "There is no such thing, or the token may not see it."),
    ("408", "The body has not arrived in time."),
    ("409", "The request is well formed, but cannot be carried out as things stand."),
    ("413", "The body is too large."),
    ("415", "The body is not JSON."),
    ("422", "A field is missing, unknown or of the wrong shape."),
    ("431", "The headers are too large."),
    ("503", "The master cannot take this now; try again."),
];

fn operation(resource: &Resource, schemas: &mut Map) -> Map {
    let mut parameters = Vec::new();
    for (place, fields) in
        [("path", resource.parts), ("query", resource.query), ("header", resource.headers)]
    {
        for Field { name, schema, about, is_required } in fields {
            parameters.push(map! {
                "name" => *name, "in" => place, "required" => *is_required, "description" => *about,
                "schema" => schema.describe(schemas),
            });
        }
    }
    let mut content = |schema: pinch_http::schema::Schema| {
        map! { "application/json" => map! { "schema" => schema.describe(schemas) } }
    };
    let mut success = map! { "description" => resource.status.canonical_reason() };
    success.extend(resource.answer.map(|schema| ("content", content(schema))));
    let location =
        map! { "description" => "Where it can be read.", "schema" => map! { "type" => "string" } };
    success.extend(resource.makes.map(|_| ("headers", map! { "Location" => location })));
    let mut responses = map! { resource.status.as_str() => success };
    let has = |status: &str| resource.body.is_some() || !matches!(status, "408" | "413" | "415");
    let refer = |status| map! { "$ref" => format!("#/components/responses/{status}") };
    responses.extend(
        PROBLEMS.into_iter().filter(|it| has(it.0)).map(|(status, _)| (status, refer(status))),
    );
    let needs = match resource.needs {
        Needs::Runner(runner) => format!("Needs a grant for the runner `{runner}`."),
        _ => "Needs a grant for the function, on every device that the target matches.".into(),
    };
    let mut operation = map! {
        "operationId" => resource.name,
        "tags" => Vec::from_iter(resource.path.split('/').nth(3)),
        "summary" => resource.about,
        "description" => needs,
        "parameters" => parameters,
        "responses" => responses,
    };
    operation.extend(
        resource
            .body
            .map(|it| ("requestBody", map! { "required" => true, "content" => content(it) })),
    );
    operation
}

pub(in crate::api) async fn document(call: &mut Call<'_>) -> Result<Response> {
    let (mut paths, mut schemas) = (Map::new(), Map::new());
    for resource in resources() {
        let item =
            map! { resource.method.to_ascii_lowercase() => operation(resource, &mut schemas) };
        pinch_value::merge(&mut paths, map! { resource.path => item }, false);
    }
    let problem =
        map! { "application/problem+json" => map! { "schema" => PROBLEM.describe(&mut schemas) } };
    let response =
        |(status, about)| (status, map! { "description" => about, "content" => problem.clone() });
    let root = Some(call.link("")).filter(|root| !root.is_empty()).unwrap_or("/".into());
    Ok(Format::Json.respond(map! {
        "openapi" => "3.1.0",
        "info" => map! { "title" => "pinch", "version" => env!("CARGO_PKG_VERSION") },
        "servers" => vec![map! { "url" => root }],
        "security" => vec![map! { "token" => Value::List(Vec::new()) }],
        "paths" => paths,
        "components" => map! {
            "schemas" => schemas,
            "responses" => PROBLEMS.into_iter().map(response).collect::<Map>(),
            "securitySchemes" => map! { "token" => map! { "type" => "http", "scheme" => "bearer" } },
        },
    }))
}
