//! Keeps the labs of one process from starving each other of CPU.

use std::sync::{Condvar, Mutex};

const SEATS: usize = 2;

static FREE: Mutex<usize> = Mutex::new(SEATS);
static FREED: Condvar = Condvar::new();
/// Held by whoever is next, so that a lab that needs every seat is not overtaken forever.
static NEXT: Mutex<()> = Mutex::new(());

/// The right to run a lab, until dropped.
pub(crate) struct Turn {
    seats: usize,
}

impl Turn {
    pub(crate) fn wait(alone: bool) -> Self {
        let seats = if alone { SEATS } else { 1 };
        let _next = NEXT.lock().unwrap();
        *FREED.wait_while(FREE.lock().unwrap(), |free| *free < seats).unwrap() -= seats;
        Self { seats }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *FREE.lock().unwrap() += self.seats;
        FREED.notify_all();
    }
}
