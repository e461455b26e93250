//! Lets a device in by its enrolment token.
//!
//! A token has the key that its connection has proved accepted, if the id is new or only pending.
//! Anyone can make a key pending, so that protects nothing; a key that an operator has decided on
//! is never replaced. A device whose token fails can still be accepted by hand.

use super::Agents;
use crate::messages::Caller;
use crate::store::{Error, KeyState, Refused, Token, Unfit, Write};

impl Agents {
    /// Gives why the caller's token does not let it in, if it has one that was looked at.
    pub(super) async fn redeem(&self, caller: &Caller) -> Result<Option<Unfit>, String> {
        let Caller { id, key, token, .. } = caller;
        // Otherwise this one's key could be stored over the key that the token lets in.
        if self.redeeming.borrow().contains(id) {
            return Err("another connection with this id is being looked at; try again".into());
        }
        let state = self.fleet.directory().agents.get(id).map(|agent| agent.record.state);
        let is_open = state.is_none_or(|state| state == KeyState::Pending);
        let Some(hash) = token.filter(|_| is_open && !key.is_weak()) else { return Ok(None) };
        self.store.check()?;
        self.redeeming.borrow_mut().insert(id.clone());
        let redeemed = async {
            let labels = self.store.token(hash).await?.map(|it| it.labels).unwrap_or_default();
            // A device that is let in anyway spends its token only for the labels.
            if state.is_none() && self.config.auto_accept() && labels.is_empty() {
                return Ok(None);
            }
            let now = self.runtime.unix_seconds();
            let write = Write::RedeemToken { hash, id: id.clone(), key: *key, now };
            Ok((self.store.try_write([write]).await?.count > 0).then_some(labels))
        };
        let redeemed = redeemed.await;
        self.redeeming.borrow_mut().remove(id);
        match redeemed {
            Ok(Some(labels)) => {
                log::info!("the key of {id} is accepted by the token {}", Token::name(hash));
                let ousted = self.fleet.directory_mut().put_key(id, KeyState::Accepted, *key);
                self.fleet.directory_mut().label(id, &labels, &[]);
                if let Some(ousted) = ousted {
                    self.expel(
                        id,
                        ousted.connections(),
                        "a device with a token has taken its id",
                        None,
                    );
                }
                Ok(None)
            }
            // It is not needed, or an operator has decided meanwhile.
            Ok(None) => Ok(None),
            Err(Error::Refused(Refused::Token(unfit))) => Ok(Some(unfit)),
            Err(error) => Err(error.into()),
        }
    }
}
