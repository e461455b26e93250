//! Gathers the connections that are sent the same message, so that each gateway gets it once.

use std::sync::Arc;

use pinch_proto::fleet::ToAgent;
use pinch_proto::{Lane, Payload};

use crate::messages::{ConnectionId, Gateways, ToConnection};

/// What has been gathered goes when another message comes, or when this is dropped. So each
/// connection's messages keep their order.
pub(super) struct FanOut<'a> {
    gateways: &'a Gateways,
    gathering: Option<(Lane, ToAgent, Option<Payload>)>,
    connections: Vec<ConnectionId>,
}

impl<'a> FanOut<'a> {
    pub fn new(gateways: &'a Gateways) -> Self {
        Self { gateways, gathering: None, connections: Vec::new() }
    }

    pub fn send(
        &mut self,
        to: ConnectionId,
        lane: Lane,
        message: ToAgent,
        payload: Option<Payload>,
    ) {
        let address = |payload: &Option<Payload>| payload.as_ref().map(Arc::as_ptr);
        let is_same = self.gathering.as_ref().is_some_and(|it| {
            (it.0, &it.1) == (lane, &message) && address(&it.2) == address(&payload)
        });
        if !is_same {
            self.flush();
            self.gathering = Some((lane, message, payload));
        }
        self.connections.push(to);
    }

    fn flush(&mut self) {
        if let Some((lane, message, payload)) = self.gathering.take() {
            let order = ToConnection::Send { lane, message, payload };
            self.gateways.tell_all(&mut self.connections, &order);
            self.connections.clear();
        }
    }
}

impl Drop for FanOut<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use pinch_proto::Jid;

    use super::*;
    use crate::messages::ToGateway;

    #[test]
    fn a_gateway_gets_one_message_for_all_its_targets_and_order_is_kept() {
        let (gateways, posted) = (Gateways::default(), Rc::new(RefCell::new(Vec::new())));
        let numbers = [(); 2].map(|()| {
            let posted = posted.clone();
            gateways.add(Rc::new(move |message| {
                let (ids, order) = match message {
                    ToGateway::To(id, order) => (vec![id], order),
                    ToGateway::ToMany(ids, order) => (ids, order),
                    _ => panic!("it is not an order"),
                };
                let ToConnection::Send { payload, .. } = order else { panic!("{order:?}") };
                let serials = Vec::from_iter(ids.iter().map(|id| id.serial));
                posted.borrow_mut().push((serials, payload.unwrap()[0]));
            }))
        });
        let (mut fan_out, payloads) = (FanOut::new(&gateways), [[7].into(), [8].into()]);
        for (serial, payload) in [(0, 0), (1, 0), (2, 0), (3, 0), (4, 0), (2, 1), (2, 0)] {
            let to = ConnectionId { gateway: numbers[serial as usize % 2], serial };
            let payload = Some(Payload::clone(&payloads[payload]));
            fan_out.send(to, Lane::Ordered, ToAgent::Ask { jid: Jid(1) }, payload);
        }
        drop(fan_out);
        assert_eq!(
            posted.take(),
            [(vec![0, 2, 4], 7), (vec![1, 3], 7), (vec![2], 8), (vec![2], 7)]
        );
    }
}
