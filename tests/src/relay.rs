//! Stands between agents and their master on loopback: counts, cuts and swallows what passes.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread;

const UP: usize = 0;
const DOWN: usize = 1;

#[derive(Default)]
struct State {
    bytes: [AtomicU64; 2],
    /// Zero for none.
    cut_at: [AtomicU64; 2],
    cuts: AtomicU64,
    connections: AtomicU64,
    swallows: AtomicBool,
    refuses: AtomicBool,
    stopped: AtomicBool,
    open: Mutex<Vec<TcpStream>>,
}

impl State {
    fn cut(&self) {
        self.open
            .lock()
            .unwrap()
            .drain(..)
            .for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        self.cuts.fetch_add(1, SeqCst);
    }

    fn pump(&self, mut from: TcpStream, mut to: TcpStream, direction: usize) {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            if self.swallows.load(SeqCst) {
                continue;
            }
            let total = self.bytes[direction].fetch_add(length as u64, SeqCst) + length as u64;
            if (1..=total).contains(&self.cut_at[direction].load(SeqCst)) {
                self.cut_at[direction].store(0, SeqCst);
                self.cut();
            }
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        if !self.swallows.load(SeqCst) {
            let _ = to.shutdown(Shutdown::Both);
        }
    }
}

pub struct Relay {
    pub port: u16,
    state: Arc<State>,
}

impl Relay {
    pub fn to(master_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a port is free");
        let (port, state) = (listener.local_addr().unwrap().port(), Arc::<State>::default());
        let shared = state.clone();
        thread::spawn(move || {
            for agent in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst))
            {
                shared.connections.fetch_add(1, SeqCst);
                let master = TcpStream::connect((Ipv4Addr::LOCALHOST, master_port));
                let Some(master) = master.ok().filter(|_| !shared.refuses.load(SeqCst)) else {
                    continue;
                };
                for (from, to, direction) in [(&agent, &master, UP), (&master, &agent, DOWN)] {
                    let _ = to.set_nodelay(true);
                    let [from, to, kept] =
                        [from, to, from].map(|socket| socket.try_clone().unwrap());
                    shared.open.lock().unwrap().push(kept);
                    let shared = shared.clone();
                    thread::spawn(move || shared.pump(from, to, direction));
                }
            }
        });
        Self { port, state }
    }

    /// Bytes towards the master.
    pub fn up(&self) -> u64 {
        self.state.bytes[UP].load(SeqCst)
    }

    pub fn down(&self) -> u64 {
        self.state.bytes[DOWN].load(SeqCst)
    }

    pub fn connections(&self) -> u64 {
        self.state.connections.load(SeqCst)
    }

    pub fn cuts(&self) -> u64 {
        self.state.cuts.load(SeqCst)
    }

    /// Drops every open connection. New ones are still taken.
    pub fn cut(&self) {
        self.state.cut();
    }

    /// Cuts once, when this many more bytes have gone to the master.
    pub fn cut_after_up(&self, bytes: u64) {
        self.state.cut_at[UP].store(self.up() + bytes, SeqCst);
    }

    pub fn cut_after_down(&self, bytes: u64) {
        self.state.cut_at[DOWN].store(self.down() + bytes, SeqCst);
    }

    /// Keeps the sockets open and discards what comes, as a dead cellular link does.
    pub fn swallow(&self, on: bool) {
        self.state.swallows.store(on, SeqCst);
    }

    /// Cuts, and drops new connections, until it is turned off.
    pub fn block(&self, on: bool) {
        self.state.refuses.store(on, SeqCst);
        if on {
            self.cut();
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        self.cut();
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}
