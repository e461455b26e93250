//! Tokens, which are shown once.

use maud::{Markup, html};
use pinch_value::Value;

use crate::console::pages::enrolment::{address, join_line};
use crate::console::text::{self, field};
use crate::console::{Visit, ui};

pub(super) fn enrolment(visit: &Visit<'_>, made: &Value) -> Markup {
    let (finger, token) = (field(made, "master_finger"), field(made, "token"));
    let file =
        format!("master: '{}'\nmaster_finger: '{finger}'\nenrol_token: {token}", address(visit));
    html! {
        p.about {
            "The token is shown only now. It lets in " (text::devices(text::whole(made, "uses")))
            ", and expires " (text::ago_in(made, "expires", visit.now()))
            ". If devices reach the master by another address, use that."
        }
        (ui::copyable("As root; then restart the agent", &join_line(visit, &finger, Some(&token))))
        (ui::copyable("Or as pinch.conf on its boot partition", &file))
    }
}

pub(super) fn api_token(visit: &Visit<'_>, made: &Value) -> Markup {
    html! {
        p.about {
            "It is shown only now, and expires " (text::ago_in(made, "expires", visit.now()))
            ". Send it as " code { "Authorization: Bearer" } ", or set " code { "PINCH_TOKEN" } " for the commands."
        }
        (ui::copyable("Token", &field(made, "token")))
    }
}
