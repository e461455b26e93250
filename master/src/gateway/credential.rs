//! Borrows from the coordinator the secret by which a pillar's templates call runners.

use std::rc::Rc;

use super::{Gateway, Session};
use crate::fleet::Credential;
use crate::messages::{Answer, FromAgent, Question};

struct Borrowed {
    gateway: Rc<Gateway>,
    session: Rc<Session>,
    secret: String,
}

impl AsRef<str> for Borrowed {
    fn as_ref(&self) -> &str {
        &self.secret
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.gateway.tell(&self.session, FromAgent::Rendered(std::mem::take(&mut self.secret)));
    }
}

/// Without one, a pillar renders all the same unless it calls a runner.
pub(super) async fn borrow(gateway: &Rc<Gateway>, session: &Rc<Session>) -> Option<Credential> {
    let Answer::Credential(secret) = gateway.ask(session, Question::Credential).await else {
        return None;
    };
    Some(Box::new(Borrowed { gateway: gateway.clone(), session: session.clone(), secret }))
}
