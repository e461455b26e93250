//! Devices, and their labels.

use std::collections::BTreeMap;

use pinch_http::schema::Schema::{self, Choice, Flag, List, MapOf, Matching, Named, Object, Text};
use pinch_http::schema::{Field, optional, required};
use pinch_http::{Problem, Result, StatusCode};
use pinch_runtime::{Args, args};
use pinch_value::{Map, Value, map};

use super::jobs::TARGET_TYPE;
use super::{
    COUNT, GET, LIMIT, Paging, Resource, TEXT_OR_NULL, ask, ask_for, change, cursor, listed,
    page_of,
};
use crate::api::answer::Part;
use crate::api::call::Call;
use crate::api::routes::Needs;

const STATE: Schema = Choice(&["in_sync", "drifted", "failed", "never_run"]);
const LABELS: Schema = Named("Labels", &MapOf(&Text));
const ID: Field = required("id", Text, "The device's id.");
const LABEL_NAME: Field = required("name", Matching("[A-Za-z0-9_./-]{1,128}"), "The label's name.");

const DEVICE: Schema = Named(
    "Device",
    &Object(&[
        ID,
        required("online", Flag, "Whether it is connected."),
        required("state", STATE, "What its state runs say."),
        required("last_seen", TEXT_OR_NULL, "When it was last heard of, in RFC 3339."),
        required("last_run", TEXT_OR_NULL, "When states last ran on it."),
        required("last_jid", TEXT_OR_NULL, "The job of that run."),
        required("version", TEXT_OR_NULL, "Its agent's version."),
        required("release", TEXT_OR_NULL, "The release that serves it; null for the live tree."),
        required("labels", LABELS, "Its labels."),
        required("held", TEXT_OR_NULL, "Why it is on hold, if it is."),
        required("held_until", TEXT_OR_NULL, "When that hold ends."),
        required("data_today", COUNT, "The bytes of its link today, both ways."),
        required("data_month", COUNT, "The same in this month of its plan."),
        required("data_cap", Schema::Either(&[COUNT, Schema::Null]), "Its monthly cap, in bytes."),
        required("capped", Flag, "Whether its bulk transfers wait at that cap."),
        required("detail", TEXT_OR_NULL, "What has failed or drifted."),
    ]),
);

const LABEL: Schema = Named(
    "Label",
    &Object(&[
        required("label", Text, "`NAME:VALUE`, as a target of the type `label` has it."),
        required("name", Text, "Its name."),
        required("value", Text, "Its value."),
        required("devices", COUNT, "How many devices have it."),
    ]),
);

pub(super) const RESOURCES: &[Resource] = &[
    Resource {
        path: "/api/v1/devices",
        name: "listDevices",
        about: "Lists the accepted devices, by id",
        needs: Needs::Runner("fleet.status"),
        query: &[
            optional("target", Text, "Only the devices that this matches."),
            TARGET_TYPE,
            optional("state", STATE, "Only those in this state."),
            optional("online", Flag, "Only those that are connected, or are not."),
            optional("held", Flag, "Only those that are on hold, or are not."),
            optional(
                "capped",
                Flag,
                "Only those that are at their monthly cap of data, or are not.",
            ),
            optional("release", Text, "Only those whose release this glob matches."),
            cursor(Text),
            LIMIT,
        ],
        answer: page_of!(DEVICE),
        run: |call, given| Box::pin(list(call, given)),
        ..GET
    },
    Resource {
        path: "/api/v1/devices/{id}",
        name: "getDevice",
        about: "Shows how one device stands",
        needs: Needs::Runner("fleet.status"),
        parts: &[ID],
        answer: Some(DEVICE),
        run: |call, _| Box::pin(async { find(call, "fleet.status").await.map(Part::Value) }),
        ..GET
    },
    Resource {
        path: "/api/v1/devices/{id}/labels",
        name: "getLabels",
        about: "Gives a device's labels",
        needs: Needs::Runner("label.list"),
        parts: &[ID],
        answer: Some(LABELS),
        run: |call, _| {
            Box::pin(async { own(call, ask(call, only(call), StatusCode::NOT_FOUND).await?) })
        },
        ..GET
    },
    Resource {
        method: "PUT",
        path: "/api/v1/devices/{id}/labels/{name}",
        name: "setLabel",
        about: "Sets one label of a device, and gives them all",
        needs: Needs::Runner("label.set"),
        parts: &[ID, LABEL_NAME],
        body: Some(Object(&[required(
            "value",
            Matching(r"[^*?\[\x00-\x1f\x7f]{1,128}"),
            "The label's value.",
        )])),
        answer: Some(LABELS),
        run: |call, given| Box::pin(set_label(call, given)),
        ..GET
    },
    Resource {
        method: "DELETE",
        path: "/api/v1/devices/{id}/labels/{name}",
        name: "removeLabel",
        about: "Takes a label from a device, if it has it",
        needs: Needs::Runner("label.remove"),
        parts: &[ID, LABEL_NAME],
        status: StatusCode::NO_CONTENT,
        run: |call, _| Box::pin(remove_label(call)),
        ..GET
    },
    Resource {
        path: "/api/v1/labels",
        name: "listLabels",
        about: "Lists the labels that devices have",
        needs: Needs::Runner("label.list"),
        query: &[cursor(Text), LIMIT],
        answer: page_of!(LABEL),
        run: |call, given| Box::pin(labels(call, given)),
        ..GET
    },
];

/// The device in the path as a target, so that its id is never read as a pattern.
fn only(call: &Call<'_>) -> Args {
    args![vec![call.part()], "list"]
}

fn missing(call: &Call<'_>) -> Problem {
    Problem::not_found(format!("there is no device {:?}", call.part()))
}

fn own(call: &Call<'_>, by_id: Value) -> Result<Part> {
    by_id.get(call.part()).cloned().map(Part::Value).ok_or_else(|| missing(call))
}

async fn find(call: &Call<'_>, runner: &str) -> Result<Value> {
    let found = ask_for(call, runner, only(call), StatusCode::NOT_FOUND).await?.into_value();
    found.get(call.part()).ok_or_else(|| missing(call))?;
    listed(found, "id").next().ok_or_else(|| missing(call))
}

async fn list(call: &Call<'_>, mut given: Map) -> Result<Part> {
    let paging = Paging::take(&mut given);
    if let Some(target) = given.remove("target") {
        given.insert("tgt", target);
        let kind = given.get("target_type").cloned();
        given.extend(kind.map(|kind| ("tgt_type", kind)));
    }
    given.remove("target_type");
    given.extend(paging.cursor.as_ref().map(|id| ("after", id)));
    given.insert("limit", paging.limit + 1);
    let devices = ask(call, Args::named(given), StatusCode::CONFLICT).await?;
    Ok(paging.page(listed(devices, "id"), "id"))
}

async fn set_label(call: &Call<'_>, mut given: Map) -> Result<Part> {
    let args = Args { named: map! { &call.parts[1] => given.remove("value") }, ..only(call) };
    own(call, change(call, args, find(call, "label.list")).await?)
}

async fn remove_label(call: &Call<'_>) -> Result<Part> {
    let args = args![vec![call.part()], &call.parts[1]; tgt_type = "list"];
    change(call, args, find(call, "label.list")).await.map(Part::Value)
}

async fn labels(call: &Call<'_>, mut given: Map) -> Result<Part> {
    let (paging, mut counts) = (Paging::take(&mut given), BTreeMap::<String, usize>::new());
    let by_id = ask(call, args![], StatusCode::CONFLICT).await?.into_map().unwrap_or_default();
    for (name, value) in by_id.values().filter_map(Value::as_map).flatten() {
        *counts.entry(format!("{name}:{value}")).or_default() += 1;
    }
    let item = |(label, devices): (String, usize)| {
        let (name, value) = label.split_once(':').filter(|_| paging.is_past(&label))?;
        Some(
            map! { "label" => &label, "name" => name, "value" => value, "devices" => devices }
                .into(),
        )
    };
    Ok(paging.page(counts.into_iter().filter_map(item), "label"))
}
