//! Everything that the console can change, but for starting a job.

use super::{Action, Field, Kind, Subject, made};
use crate::store::KeyState;

const PLAIN: Action = Action {
    path: "",
    runner: "",
    title: "",
    about: "",
    subject: Subject::None,
    fields: &[],
    button: "",
    is_grave: false,
    done: "",
    made: None,
};

const OPTIONAL: Field = Field {
    name: "",
    label: "",
    kind: Kind::Text,
    default: "",
    example: "",
    hint: "",
    is_required: false,
};
const NEEDED: Field = Field { is_required: true, ..OPTIONAL };

const MEASURE: Field = Field { kind: Kind::Measure, ..OPTIONAL };

const LIFE: Field = Field {
    name: "expires",
    label: "Lasts for",
    hint: "Such as 12h or 30d.",
    is_required: true,
    ..MEASURE
};
const JOB: Subject = Subject::One("Job");

pub(in crate::console) const ACTIONS: &[Action] = &[
    Action {
        path: "/console/do/hold",
        runner: "fleet.hold",
        title: "Put on hold",
        about: "Until the hold ends, no state run changes these devices. Other jobs run as ever.",
        subject: Subject::Devices,
        fields: &[
            Field { name: "reason", label: "Reason", example: "screen being replaced", ..NEEDED },
            Field {
                name: "until",
                label: "Until",
                default: "4h",
                hint: "A time such as 4h, or a date such as 2030-01-31 17:00 in the master's zone.",
                is_required: true,
                ..MEASURE
            },
        ],
        button: "Put on hold",
        done: "The hold has begun",
        ..PLAIN
    },
    Action {
        path: "/console/do/unhold",
        runner: "fleet.unhold",
        title: "End the hold",
        about: "State runs can change these devices again.",
        subject: Subject::Devices,
        button: "End the hold",
        done: "The hold has ended",
        ..PLAIN
    },
    Action {
        path: "/console/do/label",
        runner: "label.set",
        title: "Set labels",
        about: "Their other labels stay. Labels can choose pillar, releases and who may reach a device.",
        subject: Subject::Devices,
        fields: &[Field {
            name: "labels",
            label: "Labels",
            kind: Kind::NamedLabels,
            example: "site=lobby ring=1",
            ..NEEDED
        }],
        button: "Set labels",
        done: "The labels are set",
        ..PLAIN
    },
    Action {
        path: "/console/do/unlabel",
        runner: "label.remove",
        title: "Remove labels",
        about: "Their other labels stay.",
        subject: Subject::Devices,
        fields: &[Field {
            name: "names",
            label: "Names of the labels",
            kind: Kind::Words,
            example: "site ring",
            ..NEEDED
        }],
        button: "Remove labels",
        done: "The labels are removed",
        ..PLAIN
    },
    Action {
        path: "/console/do/budget",
        runner: "budget.set",
        title: "Limit data use",
        about: "At its cap a device stays reachable, and its large transfers wait. What you leave empty stays; off removes a limit.",
        subject: Subject::Devices,
        fields: &[
            Field { name: "cap", label: "In a month", example: "500MB", ..MEASURE },
            Field { name: "rate", label: "In a second", example: "20KB", ..MEASURE },
            Field {
                name: "month_starts",
                label: "Its month starts on day",
                kind: Kind::Number,
                example: "1",
                ..OPTIONAL
            },
        ],
        button: "Set the limits",
        done: "The limits are set",
        ..PLAIN
    },
    Action {
        path: "/console/do/lift",
        runner: "budget.lift",
        title: "Lift the cap",
        about: "Transfers that wait go on, at full speed.",
        subject: Subject::Devices,
        fields: &[Field {
            name: "until",
            label: "Until",
            example: "4h",
            hint: "If empty, until the end of its month.",
            ..MEASURE
        }],
        button: "Lift it",
        done: "The cap is lifted",
        ..PLAIN
    },
    Action {
        path: "/console/do/retire",
        runner: "fleet.retire",
        title: "Retire this device",
        about: "It is cut off for good. Its grains, labels and status are forgotten; its history stays.",
        subject: Subject::One("Device"),
        button: "Retire it",
        is_grave: true,
        done: "The device is retired",
        ..PLAIN
    },
    Action {
        path: "/console/do/pause",
        runner: "rollout.pause",
        title: "Pause the job",
        about: "No more devices start until you resume it. Those that are running go on.",
        subject: JOB,
        button: "Pause",
        done: "The job is paused",
        ..PLAIN
    },
    Action {
        path: "/console/do/resume",
        runner: "rollout.resume",
        title: "Resume the job",
        about: "The devices that wait start in their turn.",
        subject: JOB,
        button: "Resume",
        done: "The job goes on",
        ..PLAIN
    },
    Action {
        path: "/console/do/approve",
        runner: "rollout.resume",
        title: "Approve the canaries",
        about: "The job goes on to all the other devices.",
        subject: JOB,
        button: "Approve",
        done: "The job goes on",
        ..PLAIN
    },
    Action {
        path: "/console/do/cancel",
        runner: "rollout.cancel",
        title: "Cancel the job",
        about: "Devices that wait never run it, and those that are running it are stopped halfway.",
        subject: JOB,
        button: "Cancel the job",
        is_grave: true,
        done: "The job is cancelled",
        ..PLAIN
    },
    Action {
        path: "/console/do/retry",
        runner: "rollout.retry",
        title: "Try again",
        about: "A new job runs the same, by the same rules, on the devices where this one failed.",
        subject: JOB,
        fields: &[Field {
            name: "not_started",
            label: "Also where it never ran",
            kind: Kind::Flag,
            ..OPTIONAL
        }],
        button: "Try again",
        ..PLAIN
    },
    Action {
        path: "/console/do/create-release",
        runner: "release.create",
        title: "Make a release",
        about: "Freezes the state tree and the pillar sources as they are now. No device gets it until you roll it out.",
        fields: &[
            Field { name: "name", label: "Name", example: "v2", ..NEEDED },
            Field { name: "comment", label: "Comment", ..OPTIONAL },
        ],
        button: "Make the release",
        done: "The release is made",
        ..PLAIN
    },
    Action {
        path: "/console/do/default-release",
        runner: "release.set_default",
        title: "Make it the default",
        about: "Devices that are on no release get it at their next job, all at once. Roll it out first.",
        subject: Subject::One("Release"),
        fields: &[Field {
            name: "label",
            label: "Only for the label",
            example: "ring:beta",
            ..OPTIONAL
        }],
        button: "Make it the default",
        done: "The default is set",
        ..PLAIN
    },
    Action {
        path: "/console/do/delete-release",
        runner: "release.delete",
        title: "Delete the release",
        about: "You can then no longer go back to it.",
        subject: Subject::One("Release"),
        button: "Delete it",
        is_grave: true,
        done: "The release is deleted",
        ..PLAIN
    },
    Action {
        path: "/console/do/accept",
        runner: "key.accept",
        title: "Accept",
        about: "An accepted device gets its pillar. Compare the fingerprint with the one that pinch-call --diagnose prints on it.",
        subject: Subject::Keys(KeyState::Pending),
        button: "Accept",
        done: "Accepted",
        ..PLAIN
    },
    Action {
        path: "/console/do/reject",
        runner: "key.reject",
        title: "Reject",
        about: "The device is turned away, and does not come back as pending.",
        subject: Subject::Keys(KeyState::Pending),
        button: "Reject",
        is_grave: true,
        done: "Rejected",
        ..PLAIN
    },
    Action {
        path: "/console/do/forget-rejected",
        runner: "key.delete_dict",
        title: "Delete the rejected key",
        about: "Its id is free again, and the device may come back as pending.",
        subject: Subject::Keys(KeyState::Rejected),
        button: "Delete it",
        done: "The key is deleted",
        ..PLAIN
    },
    Action {
        path: "/console/do/forget-denied",
        runner: "key.delete_dict",
        title: "Delete the denied key",
        about: "The other key that has this id stays.",
        subject: Subject::Keys(KeyState::Denied),
        button: "Delete it",
        done: "The key is deleted",
        ..PLAIN
    },
    Action {
        path: "/console/do/create-token",
        runner: "token.create",
        title: "Enrol devices",
        about: "Makes a token that has new devices accepted, and the line to run on each.",
        fields: &[
            Field {
                name: "uses",
                label: "How many devices",
                kind: Kind::Number,
                default: "1",
                ..NEEDED
            },
            Field { default: "1d", ..LIFE },
            Field { name: "ids", label: "Only ids that match", example: "pi-*", ..OPTIONAL },
            Field {
                name: "labels",
                label: "Labels for them",
                kind: Kind::Labels,
                example: "site=lobby ring=1",
                ..OPTIONAL
            },
        ],
        button: "Make the token",
        done: "Run this on the new device",
        made: Some(made::enrolment),
        ..PLAIN
    },
    Action {
        path: "/console/do/delete-token",
        runner: "token.delete",
        title: "Delete the token",
        about: "It lets no more devices in. Those that it has let in stay.",
        subject: Subject::One("Token"),
        button: "Delete it",
        is_grave: true,
        done: "The token is deleted",
        ..PLAIN
    },
    Action {
        path: "/console/do/replay",
        runner: "reactor.replay",
        title: "Replay",
        about: "It starts again from its file as that is now. A job goes to the targets that failed.",
        subject: Subject::One("Reaction"),
        button: "Replay",
        done: "Replayed",
        ..PLAIN
    },
    Action {
        path: "/console/do/forget",
        runner: "reactor.forget",
        title: "Forget",
        about: "It leaves the list, and can no longer be replayed.",
        subject: Subject::One("Reaction"),
        button: "Forget",
        is_grave: true,
        done: "Forgotten",
        ..PLAIN
    },
    Action {
        path: "/console/do/end-session",
        runner: "shell.end",
        title: "End the session",
        about: "Its shell is hung up, whoever is at it.",
        subject: Subject::One("Session"),
        button: "End it",
        is_grave: true,
        done: "The session has ended",
        ..PLAIN
    },
    Action {
        path: "/console/do/create-own-token",
        runner: "own_token.create",
        title: "Make an API token",
        about: "Whoever has it acts as you, with your grants.",
        fields: &[
            Field { name: "name", label: "Name", example: "laptop", ..NEEDED },
            Field { default: "30d", ..LIFE },
        ],
        button: "Make the token",
        done: "Your new token",
        made: Some(made::api_token),
        ..PLAIN
    },
    Action {
        path: "/console/do/revoke-own-token",
        runner: "own_token.revoke",
        title: "Revoke the token",
        about: "Whatever uses it stops working at once.",
        subject: Subject::One("Token"),
        button: "Revoke it",
        is_grave: true,
        done: "The token is revoked",
        ..PLAIN
    },
];
