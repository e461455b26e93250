//! Streams the lines of `state.event` and `audit.export`, no faster than the command reads them.

use pinch_proto::control::ToCommand;
use pinch_proto::limits::FRAME_BYTES;
use pinch_value::json::{self, Style};

use super::answer::Reply;
use crate::operations::runners::AuditRows;
use crate::operations::{Listening, Refusal};

pub(super) async fn stream(reply: &mut Reply<'_>, listening: Listening) -> Result<(), Refusal> {
    let Listening { mut reader, count, quiet, pretty, positions } = listening;
    // ASCII alone, so that nothing from a device can act on the terminal.
    let style = Style { indent: pretty.then_some(4), sort_keys: pretty, ensure_ascii: true };
    let mut left = count.unwrap_or(u64::MAX);
    while left > 0 {
        let page = reader.next().await?;
        if page.missed > 0 {
            let missed = page.missed;
            reply.notice(format!("Missed {missed} events, which have left the log")).await;
        }
        for mut event in page.events.into_iter().take(left.try_into().unwrap_or(usize::MAX)) {
            left -= 1;
            if quiet {
                continue;
            }
            event.data.extend(positions.then_some(("_position", event.position)));
            let line = format!("{}\t{}\n", event.tag, json::to_string(&event.data.into(), &style));
            send_text(reply, &line).await;
        }
    }
    reply.send(&ToCommand::Done { retcode: 0 }).await;
    Ok(())
}

pub(super) async fn lines(reply: &mut Reply<'_>, mut rows: AuditRows) -> Result<(), Refusal> {
    let style = Style { ensure_ascii: true, ..Style::default() };
    while let Some(page) = rows.next().await? {
        for row in page {
            send_text(reply, &(json::to_string(&row.into(), &style) + "\n")).await;
        }
    }
    reply.send(&ToCommand::Done { retcode: 0 }).await;
    Ok(())
}

async fn send_text(reply: &mut Reply<'_>, text: &str) {
    for piece in text.as_bytes().chunks(FRAME_BYTES / 2) {
        reply.send_with(&ToCommand::Text, piece.into()).await;
    }
}
