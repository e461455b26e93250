//! Lets a device in by its enrolment token.
//!
//! A token does one thing: it turns the pending key that its connection has proved into an accepted
//! one. So it can replace no key, and a device whose token fails can still be accepted by hand.

use super::Session;
use crate::daemon::{Master, unix_seconds};
use crate::store::{KeyState, Token, Unfit};

/// Whether the session has a token that would let it in. Nothing is spent.
pub(super) async fn is_good(master: &Master, session: &Session) -> bool {
    let Some(hash) = session.token.get() else { return false };
    let (id, key, now) = (session.id.clone(), session.key, unix_seconds());
    master.store.call(move |database| database.check_token(hash, &id, key, now)).await == Ok(None)
}

/// Accepts the session's key if it is pending and its token is good. The error is for the device.
pub(super) async fn redeem(master: &Master, session: &Session) -> Result<(), String> {
    let (id, key) = (&session.id, session.key);
    let is_pending = || master.fleet.borrow().key(id.as_str(), KeyState::Pending) == Some(key);
    let Some(hash) = session.token.take().filter(|_| is_pending()) else { return Ok(()) };
    let (owned_id, now) = (id.clone(), unix_seconds());
    let redeemed = master.store.call(move |it| it.redeem_token(hash, &owned_id, key, now)).await?;
    match redeemed {
        // An operator has decided meanwhile.
        _ if !is_pending() => {}
        Ok(false) => {}
        Ok(true) => {
            log::info!("the key of {id} is accepted by the token {}", Token::name(hash));
            master.fleet.borrow_mut().put_key(id, KeyState::Accepted, key);
        }
        Err(unfit) => {
            let advice = format!("give it another, or run `pinch-key -a {id}`");
            return Err(format!("its enrolment token {}: {advice}", describe(unfit)));
        }
    }
    Ok(())
}

fn describe(unfit: Unfit) -> &'static str {
    match unfit {
        Unfit::Unknown => "is not known here (mistyped, deleted, or another master's)",
        Unfit::Expired => "has expired",
        Unfit::UsedByThisKey => "has let this key in once, and the key was then deleted",
        Unfit::UsedUp => "has no uses left",
        Unfit::OtherIds => "is not for this id",
    }
}
