//! Answers an agent's request for its pillar: with nothing, a patch, or all of it.

use std::rc::Rc;
use std::sync::Arc;

use pinch_value::limits::WHOLE_BYTES;
use pinch_value::pack::{pack, unpack};
use pinch_value::{Map, Value};
use smol::lock::{Semaphore, SemaphoreGuardArc};

use super::requests::{asker, failure};
use super::{Gateway, Session, credential};
use crate::fleet::Pillars;
use crate::limits::{OFFERED_PILLAR_BYTES, OFFERED_PILLARS};
use crate::messages::{Answer, Question};

/// A pillar whose version an agent has been told, and of which it is about to ask for a patch. It is
/// kept for that round trip so that its templates, and whatever they call, run only once.
pub(super) struct Offered {
    version: Value,
    packed: Vec<u8>,
    _place: SemaphoreGuardArc,
}

pub(super) fn places() -> Arc<Semaphore> {
    Semaphore::new(OFFERED_PILLARS).into()
}

pub(super) async fn answer(
    gateway: &Rc<Gateway>,
    session: &Rc<Session>,
    (pillars, places): (&Pillars, &Arc<Semaphore>),
    args: &Map,
) -> Result<Value, String> {
    let offered = session.offered.take().filter(|it| args.get("wanted") == Some(&it.version));
    let pillar = match offered {
        Some(offered) => {
            let read = move || unpack(&offered.packed, WHOLE_BYTES).map_err(|it| it.to_string());
            gateway.runtime.unblock(read).await?
        }
        None => render(gateway, session, pillars, args).await?.into(),
    };
    let (args, places) = (args.clone(), places.clone());
    let work = move || match pinch_runtime::pillar_answer(&pillar, &args) {
        Some(version @ Value::Bytes(_)) => {
            let packed = pack(&pillar).ok().filter(|it| it.len() <= OFFERED_PILLAR_BYTES);
            let offer = |(packed, _place)| Offered { version: version.clone(), packed, _place };
            let offered = packed.zip(places.try_acquire_arc()).map(offer);
            (version, offered.map(Box::new))
        }
        answer => (answer.unwrap_or(pillar), None),
    };
    let (answer, offered) = gateway.runtime.unblock(work).await;
    session.offered.set(offered);
    Ok(answer)
}

async fn render(
    gateway: &Rc<Gateway>,
    session: &Rc<Session>,
    pillars: &Pillars,
    args: &Map,
) -> Result<Map, String> {
    let facts = match gateway.ask(session, Question::Facts(asker(session, args))).await {
        Answer::Facts(facts) => facts,
        other => return Err(failure("pillar", other)),
    };
    let (id, credential) = (session.id.as_str(), credential::borrow(gateway, session));
    let mut pillar = pillars.render(id, &facts, args.str("pillarenv"), credential).await?;
    facts.hold.inspect(|why| pinch_runtime::hold_pillar(&mut pillar, why, args));
    Ok(pillar)
}
