//! The shared sockets to one address.

use std::{
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use kafka_protocol::protocol::Request;
use tokio::{sync::Semaphore, time::Instant};

use super::{Address, Error, Result, Security, socket::Socket};

/// A broker answers a socket's requests in order, so concurrent requests each get their own.
const MAX_SOCKETS: usize = 6;
/// With a whole cluster down, each caller would otherwise try every address for itself.
const REFUSAL_LASTS: Duration = Duration::from_millis(250);
const CHECK_LIMIT: Duration = Duration::from_secs(3);

pub struct Pool {
    pub address: Address,
    security: Security,
    permits: Semaphore,
    state: Mutex<State>,
    forwards_to_controller: AtomicBool,
}

#[derive(Default)]
struct State {
    idle: Vec<Socket>,
    /// Set by a timeout. Until the broker answers again, requests fail at once with this.
    silence: Option<Error>,
    /// The last attempt to connect, if it was refused.
    refusal: Option<(Instant, Error)>,
    checking: bool,
    failing: bool,
}

impl Pool {
    pub fn new(address: Address, security: Security) -> Arc<Self> {
        Arc::new(Self {
            address,
            security,
            permits: Semaphore::new(MAX_SOCKETS),
            state: Mutex::default(),
            forwards_to_controller: AtomicBool::new(false),
        })
    }

    pub async fn send<R: Request>(
        self: &Arc<Self>,
        request: &R,
        limit: Duration,
    ) -> Result<R::Response> {
        let silence = self.state().silence.clone();
        let reply = match silence {
            Some(error) => Err(error),
            None => within(limit, &self.address, self.exchange(request)).await,
        };
        self.state().failing = reply.is_err();
        if let Err(error @ Error::TimedOut { .. }) = &reply {
            self.shun(error.clone());
        }
        reply
    }

    pub fn is_failing(&self) -> bool {
        self.state().failing
    }

    pub fn forwards_to_controller(&self) -> bool {
        self.forwards_to_controller.load(Relaxed)
    }

    pub async fn open(&self) -> Result<Socket> {
        if let Some((at, error)) = &self.state().refusal
            && at.elapsed() < REFUSAL_LASTS
        {
            return Err(error.clone());
        }
        // Logging in takes 10 kB of state, which every request would otherwise carry along.
        let socket = Box::pin(Socket::open(&self.address, &self.security)).await;
        self.state().failing = socket.is_err();
        let refusal = socket.as_ref().err().filter(|it| matches!(it, Error::Unreachable { .. }));
        self.state().refusal = refusal.map(|error| (Instant::now(), error.clone()));
        let socket = socket?;
        self.forwards_to_controller.store(socket.versions().forwards_to_controller(), Relaxed);
        Ok(socket)
    }

    async fn exchange<R: Request>(&self, request: &R) -> Result<R::Response> {
        let _permit = self.permits.acquire().await;
        let mut socket = match self.take_idle() {
            Some(socket) => socket,
            None => self.open().await?,
        };
        let reply = socket.send(request).await?;
        self.state().idle.push(socket);
        Ok(reply)
    }

    fn take_idle(&self) -> Option<Socket> {
        let idle = &mut self.state().idle;
        idle.retain_mut(Socket::is_usable);
        idle.pop()
    }

    /// Spares later callers the wait, and looks in the background for the broker's return.
    fn shun(self: &Arc<Self>, error: Error) {
        let mut state = self.state();
        state.silence = Some(error);
        state.idle.clear();
        if std::mem::replace(&mut state.checking, true) {
            return;
        }
        let pool = Arc::clone(self);
        tokio::spawn(async move {
            let opened = within(CHECK_LIMIT, &pool.address, pool.open()).await;
            let mut state = pool.state();
            state.checking = false;
            if !matches!(opened, Err(Error::TimedOut { .. })) {
                state.silence = None;
                state.idle.extend(opened);
            }
        });
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("nothing panics under this lock")
    }
}

pub async fn within<T>(
    limit: Duration,
    address: &Address,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let timed_out = |_| Error::TimedOut { address: address.clone(), limit };
    tokio::time::timeout(limit, work).await.map_err(timed_out)?
}
