//! Terminals, live and recorded. The master interprets what a device prints, and a browser is sent
//! only rows of plain text with their colours. So no escape sequence ever reaches it.

pub(super) mod live;
pub(super) mod replay;
mod screen;
