//! The columns of the list of devices.

use std::cmp::Ordering;

use maud::{Markup, html};
use pinch_value::Value;

use crate::console::choice::{release_of, version_of};
use crate::console::text::{self, NONE};
use crate::console::ui::{self, Tone};
use crate::fleet::Condition;
use crate::operations::views::Device;

pub(super) struct Column {
    /// In links, and in a CSV, where it is `fleet.status`'s.
    pub name: &'static str,
    pub title: &'static str,
    pub is_usual: bool,
    /// It is given the time.
    pub cell: fn(&Device, i64) -> Markup,
    pub value: fn(&Device) -> Value,
    pub order: fn(&Device, &Device) -> Ordering,
}

fn moment(seconds: Option<i64>) -> Value {
    seconds.map(|seconds| text::utc(seconds, "%Y-%m-%dT%H:%M:%SZ")).into()
}

fn ago(seconds: Option<i64>, now: i64) -> Markup {
    html! { @if let Some(seconds) = seconds { (text::ago(seconds, now)) } @else { (NONE) } }
}

fn reason(device: &Device) -> Option<&str> {
    device.hold.as_ref().map(|hold| &*hold.reason)
}

fn labels(device: &Device) -> impl Iterator<Item = (Option<&str>, Option<&str>)> {
    device.labels.map().iter().map(|(name, value)| (name.as_str(), value.as_str()))
}

/// The worst first.
fn rank(device: &Device) -> Option<usize> {
    use Condition::*;
    [Failed, Drifted, NeverRun, InSync].iter().position(|it| *it == device.condition)
}

pub(super) const ID: Column = Column {
    name: "id",
    title: "Device",
    is_usual: true,
    cell: |it, _| ui::device(it.id.as_str()),
    value: |it| it.id.as_str().into(),
    order: |one, other| one.id.cmp(&other.id),
};

pub(super) const OTHERS: &[Column] = &[
    Column {
        name: "state",
        title: "State",
        is_usual: true,
        cell: |it, _| html! { span.chips { (ui::condition(it.condition)) @if it.hold.is_some() { (ui::badge(Tone::Held, "On hold")) } } },
        value: |it| it.condition.name().into(),
        order: |one, other| rank(one).cmp(&rank(other)),
    },
    Column {
        name: "online",
        title: "Link",
        is_usual: true,
        cell: |it, _| ui::presence(it.is_online),
        value: |it| it.is_online.into(),
        order: |one, other| one.is_online.cmp(&other.is_online),
    },
    Column {
        name: "release",
        title: "Release",
        is_usual: true,
        cell: |it, _| html! { (release_of(it)) },
        value: |it| it.release.as_deref().into(),
        order: |one, other| one.release.cmp(&other.release),
    },
    Column {
        name: "version",
        title: "Agent",
        is_usual: false,
        cell: |it, _| html! { (version_of(it)) },
        value: |it| it.version.as_str().into(),
        order: |one, other| {
            let number = |part: &str| part.parse::<u64>().ok();
            one.version.split('.').map(number).cmp(other.version.split('.').map(number))
        },
    },
    Column {
        name: "last_seen",
        title: "Last seen",
        is_usual: true,
        cell: |it, now| {
            if it.is_online {
                html! { "now" }
            } else {
                ago(it.last_seen, now)
            }
        },
        value: |it| moment(it.last_seen),
        order: |one, other| {
            let key = |it: &Device| if it.is_online { Some(i64::MAX) } else { it.last_seen };
            key(one).cmp(&key(other))
        },
    },
    Column {
        name: "last_run",
        title: "Last state run",
        is_usual: true,
        cell: |it, now| ago(it.last_run().map(|run| run.0), now),
        value: |it| moment(it.last_run().map(|run| run.0)),
        order: |one, other| one.last_run().cmp(&other.last_run()),
    },
    Column {
        name: "labels",
        title: "Labels",
        is_usual: true,
        cell: |it, _| ui::labels(&it.labels),
        value: |it| it.labels.map().clone().into(),
        order: |one, other| labels(one).cmp(labels(other)),
    },
    Column {
        name: "data_month",
        title: "Data this month",
        is_usual: false,
        cell: |it, _| html! { (text::bytes(it.data_month)) @if it.is_capped { " " (ui::badge(Tone::Warn, "At its cap")) } },
        value: |it| it.data_month.into(),
        order: |one, other| one.data_month.cmp(&other.data_month),
    },
    Column {
        name: "held",
        title: "Held for",
        is_usual: false,
        cell: |it, _| html! { span.prose { (reason(it).unwrap_or(NONE)) } },
        value: |it| reason(it).into(),
        order: |one, other| reason(one).cmp(&reason(other)),
    },
    Column {
        name: "detail",
        title: "What is wrong",
        is_usual: false,
        cell: |it, _| html! { span.prose { (it.detail.as_deref().unwrap_or(NONE)) } },
        value: |it| it.detail.as_deref().into(),
        order: |one, other| one.detail.cmp(&other.detail),
    },
];
