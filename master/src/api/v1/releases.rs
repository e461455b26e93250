//! Releases. To roll one out is to start a job that names it.

use pinch_http::schema::Schema::{self, Any, List, MapOf, Matching, Named, Object, Text};
use pinch_http::schema::{Field, optional, required};
use pinch_http::{Result, StatusCode};
use pinch_runtime::{Args, args};
use pinch_value::{Map, Value};

use super::{COUNT, GET, LIMIT, Paging, Resource, ask, ask_for, change, cursor, listed, page_of};
use crate::api::answer::Part;
use crate::api::call::Call;
use crate::api::routes::Needs;

pub(super) const NAME: Schema = Matching("[A-Za-z0-9][A-Za-z0-9_./+-]{0,99}");
const ID: Field = required("name", NAME, "The release's name.");
const LABEL: Field =
    optional("label", Text, "Only for devices with this label, such as `ring:beta`.");

const RELEASE: Schema = Named(
    "Release",
    &Object(&[
        ID,
        required("created", Text, "When it was made, in RFC 3339."),
        required("user", Text, "Who made it."),
        required("comment", Text, "What they said of it."),
        required("tree", Text, "The hash of its files."),
        required("default_for", List(&Text), "The labels whose default it is; `*` for the fleet."),
        required("devices", COUNT, "How many devices are on it."),
        optional("commits", MapOf(&Any), "The git commits that it was made from. Not in a list."),
    ]),
);

pub(super) const RESOURCES: &[Resource] = &[
    Resource {
        path: "/api/v1/releases",
        name: "listReleases",
        about: "Lists the releases, by name",
        needs: Needs::Runner("release.list"),
        query: &[cursor(Text), LIMIT],
        answer: page_of!(RELEASE),
        run: |call, given| Box::pin(list(call, given)),
        ..GET
    },
    Resource {
        method: "POST",
        path: "/api/v1/releases",
        name: "createRelease",
        about: "Freezes the state tree and the pillar sources under a name",
        needs: Needs::Runner("release.create"),
        body: Some(Object(&[ID, optional("comment", Text, "What it is for.")])),
        status: StatusCode::CREATED,
        answer: Some(RELEASE),
        makes: Some(("/api/v1/releases", "name")),
        run: |call, given| {
            Box::pin(async {
                ask(call, Args::named(given), StatusCode::CONFLICT).await.map(counted)
            })
        },
        ..GET
    },
    Resource {
        path: "/api/v1/releases/{name}",
        name: "getRelease",
        about: "Shows a release",
        needs: Needs::Runner("release.show"),
        parts: &[ID],
        answer: Some(RELEASE),
        run: |call, _| Box::pin(async { find(call).await.map(counted) }),
        ..GET
    },
    Resource {
        method: "DELETE",
        path: "/api/v1/releases/{name}",
        name: "deleteRelease",
        about: "Deletes a release that is not in use",
        needs: Needs::Runner("release.delete"),
        parts: &[ID],
        status: StatusCode::NO_CONTENT,
        run: |call, given| Box::pin(change_release(call, given)),
        ..GET
    },
    Resource {
        path: "/api/v1/releases/{name}/diff",
        name: "diffRelease",
        about: "Lists the paths that differ from a release to another, or to the live tree",
        needs: Needs::Runner("release.diff"),
        parts: &[ID],
        query: &[optional("new", NAME, "The other release.")],
        answer: Some(MapOf(&Any)),
        run: |call, given| {
            let args = Args { named: given, ..args![call.part()] };
            Box::pin(async { ask(call, args, StatusCode::NOT_FOUND).await.map(Part::Value) })
        },
        ..GET
    },
    Resource {
        method: "POST",
        path: "/api/v1/releases/{name}/default",
        name: "makeDefault",
        about: "Makes a release serve the devices that are on none",
        needs: Needs::Runner("release.set_default"),
        parts: &[ID],
        query: &[LABEL],
        status: StatusCode::NO_CONTENT,
        run: |call, given| Box::pin(change_release(call, given)),
        ..GET
    },
];

async fn find(call: &Call<'_>) -> Result<Value> {
    ask_for(call, "release.show", args![call.part()], StatusCode::NOT_FOUND)
        .await
        .map(Part::into_value)
}

/// `/devices?release=` lists them, a page at a time.
fn counted(mut release: Value) -> Part {
    if let Some(devices) = release.as_map_mut().and_then(|it| it.get_mut("devices")) {
        *devices = devices.as_list().unwrap_or_default().len().into();
    }
    Part::Value(release)
}

async fn change_release(call: &Call<'_>, given: Map) -> Result<Part> {
    change(call, Args { named: given, ..args![call.part()] }, find(call)).await.map(Part::Value)
}

async fn list(call: &Call<'_>, mut given: Map) -> Result<Part> {
    let paging = Paging::take(&mut given);
    let mut all = ask(call, args![], StatusCode::CONFLICT).await?.into_map().unwrap_or_default();
    all.retain(|name, _| paging.is_past(&name.to_string()));
    all.sort();
    Ok(paging.page(listed(all.into(), "name"), "name"))
}
