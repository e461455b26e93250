//! A shell on a device, over a WebSocket. The master is the session's client, so the session outlives
//! a cut in the device's link, and ends with the socket.
//!
//! The browser sends `{"keys": TEXT}` and `{"size": [COLUMNS, ROWS]}`. It is sent frames, each with a
//! `link` of `up` or `away`, and at last `{"ended": WHY}`.

use std::cell::{Cell, RefCell};
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::time::Duration;

use pinch_http::socket::{self, Socket};
use pinch_http::{Bytes, Response, Result};
use pinch_link::Signal;
use pinch_proto::fleet::SessionKind;
use pinch_session::Endpoint;
use pinch_session::limits::TERMINAL_WINDOW_BYTES;
use pinch_session::record::{Channel, Purpose, Size, Terminal};
use pinch_value::{Map, Value, json, map};
use smol::Async;
use smol::future::{or, pending};
use smol::io::{AsyncReadExt, AsyncWriteExt};

use super::screen::{Screen, size_of};
use crate::console::pages::device::id_in;
use crate::console::{Visit, problem, ui};
use crate::operations::{Attached, EndShell, OpenShell, Operations, Principal, ResumeShell};
use crate::runtime::Runtime;

/// Between frames, and between attempts to reach the device again.
const FRAME_TIME: Duration = Duration::from_millis(20);
const REATTACH_TIME: Duration = Duration::from_millis(250);

struct Session {
    runtime: Runtime,
    operations: Rc<Operations>,
    principal: Principal,
    endpoint: RefCell<Endpoint>,
    /// A size that the screen has yet to take.
    resized: Cell<Option<Size>>,
    /// Why it cannot go on.
    ended: RefCell<Option<String>>,
    to_send: Signal,
    to_draw: Signal,
    has_room: Signal,
}

fn message(map: Map) -> Bytes {
    json::to_string(&map.into(), &json::Style::default()).into()
}

impl Session {
    /// Gives the reason if the device has said something that cannot be.
    async fn exchange(&self, mut socket: &Async<UnixStream>) -> Option<String> {
        let mut reader = socket;
        let receive = async {
            let mut bytes = vec![0; TERMINAL_WINDOW_BYTES];
            while let Ok(length @ 1..) = reader.read(&mut bytes).await {
                if let Err(fault) =
                    self.endpoint.borrow_mut().receive(&bytes[..length], &mut |_| {})
                {
                    return Some(format!("the session has broken: {fault}"));
                }
                [&self.to_send, &self.to_draw, &self.has_room].into_iter().for_each(Signal::raise);
            }
            None
        };
        let send = async {
            loop {
                let mut wire = Vec::new();
                self.endpoint.borrow_mut().transmit(&mut wire, TERMINAL_WINDOW_BYTES);
                match wire.is_empty() {
                    true => self.to_send.wait().await,
                    false => socket.write_all(&wire).await.ok()?,
                }
            }
        };
        or(receive, send).await
    }

    /// Keeps the endpoint joined to the device. Gives the reason when it no longer can.
    async fn stay_attached(&self, mut attached: Attached) -> Result<(), String> {
        loop {
            let id = attached.id();
            let (near, far) = Async::<UnixStream>::pair().map_err(|error| error.to_string())?;
            let joined = async {
                attached.join(&far, &far).await;
                None
            };
            or(self.exchange(&near), joined).await.map_or(Ok(()), Err)?;
            self.endpoint.borrow_mut().detach();
            self.to_draw.raise();
            if self.endpoint.borrow().has_exited() {
                return Ok(());
            }
            self.runtime.sleep(REATTACH_TIME).await;
            let resume = ResumeShell { id, has_begun: self.endpoint.borrow().has_begun() };
            attached = self
                .operations
                .execute(&self.principal, resume)
                .await
                .map_err(|it| problem(it).message)?;
        }
    }

    /// Output is taken no faster than the browser takes frames, so a slow one slows the program.
    async fn draw(&self, mut screen: Screen, frames: async_channel::Sender<Bytes>) {
        let why = loop {
            let (bytes, size) =
                (self.endpoint.borrow().waiting(Channel::Main).to_vec(), self.resized.take());
            let work = move || {
                size.into_iter().for_each(|size| screen.resize(size));
                let taken = screen.feed(&bytes);
                (screen.frame(), screen, taken)
            };
            let (mut frame, taken);
            (frame, screen, taken) = self.runtime.unblock(work).await;
            self.endpoint.borrow_mut().take(Channel::Main, taken);
            self.to_send.raise();
            frame.insert("link", if self.endpoint.borrow().is_joined() { "up" } else { "away" });
            let _ = frames.send(message(frame)).await;
            let exit = self.endpoint.borrow().exit().cloned();
            match exit {
                _ if !self.endpoint.borrow().waiting(Channel::Main).is_empty() => {}
                Some(exit) if exit.problem.is_empty() => {
                    break format!("the shell has ended, with code {}", exit.code);
                }
                Some(exit) => break format!("the device says: {}", exit.problem),
                None => match self.ended.take() {
                    Some(why) => break why,
                    None => self.to_draw.wait().await,
                },
            }
            self.runtime.sleep(FRAME_TIME).await;
        };
        let _ = frames.send(message(map! { "ended" => ui::reason(&why) })).await;
    }

    async fn hear(&self, text: &str) {
        let said = json::parse(text).unwrap_or_default();
        if let Some([columns, rows]) = said.get("size").and_then(Value::as_list) {
            let size = size_of(columns.as_int(), rows.as_int());
            self.endpoint.borrow_mut().resize(size);
            self.resized.set(Some(size));
            [&self.to_send, &self.to_draw].into_iter().for_each(Signal::raise);
        }
        let mut keys = said.get("keys").and_then(Value::as_bytes).unwrap_or_default();
        while !keys.is_empty() {
            let written = self.endpoint.borrow_mut().write(Channel::Main, keys);
            keys = &keys[written..];
            self.to_send.raise();
            if written == 0 {
                self.has_room.wait().await;
            }
        }
    }

    async fn serve(self, socket: Socket, request: OpenShell, size: Size) {
        let attached = match self.operations.execute(&self.principal, request).await {
            Ok(attached) => attached,
            Err(refusal) => {
                let mut why =
                    Some(message(map! { "ended" => ui::reason(&problem(refusal).message) }));
                return socket.send_all(async || Some(vec![why.take()?])).await;
            }
        };
        let (id, (frames, to_browser)) = (attached.id(), async_channel::bounded(1));
        let link = async {
            self.ended.replace(self.stay_attached(attached).await.err());
            self.to_draw.raise();
            pending().await
        };
        let screen = async {
            self.draw(Screen::new(size), frames).await;
            pending().await
        };
        let browser = socket.converse(
            async || Some(vec![to_browser.recv().await.ok()?]),
            async |text| self.hear(text).await,
        );
        or(browser, or(link, screen)).await;
        let _ = self.operations.execute(&self.principal, EndShell { id, is_client: true }).await;
    }
}

/// A browser cannot read why a WebSocket was refused, so the gate's refusal is its first message.
pub(in crate::console) async fn socket(visit: &mut Visit<'_>) -> Result<Response> {
    visit.need_devices()?;
    let size = size_of(visit.fields.parsed("columns"), visit.fields.parsed("rows"));
    let terminal = Some(Terminal { name: "xterm-256color".into(), size });
    let purpose = Purpose::Program { words: Vec::new(), user: None, terminal };
    let request = OpenShell { agent: id_in(visit)?, purpose, waits: false };
    let session = Session {
        runtime: visit.console.runtime.clone(),
        operations: visit.console.operations.clone(),
        principal: visit.principal.clone(),
        endpoint: Endpoint::client(SessionKind::Terminal).into(),
        resized: None.into(),
        ended: None.into(),
        to_send: Signal::default(),
        to_draw: Signal::default(),
        has_room: Signal::default(),
    };
    socket::accept(visit.request, async move |socket| session.serve(socket, request, size).await)
}
