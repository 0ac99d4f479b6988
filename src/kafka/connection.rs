//! A socket of one's own, for requests that wait on the broker or are timed.

use std::time::Duration;

use kafka_protocol::protocol::Request;

use super::{Client, Result, pool::within, socket::Socket};
use crate::model::BrokerId;

/// Reopens itself after a failure, a dropped call or the end of its SASL session.
pub struct Connection {
    pub(super) client: Client,
    broker: BrokerId,
    open: Option<Socket>,
}

impl Client {
    /// A connection that is open already.
    pub async fn dedicated(&self, broker: BrokerId) -> Result<Connection> {
        let mut connection = self.connection(broker);
        connection.ready().await?;
        Ok(connection)
    }

    /// A connection that opens when first used.
    pub fn connection(&self, broker: BrokerId) -> Connection {
        Connection { client: self.clone(), broker, open: None }
    }
}

impl Connection {
    pub fn broker(&self) -> BrokerId {
        self.broker
    }

    /// Reopens the socket now if need be, so that the next request's time is its own.
    pub async fn ready(&mut self) -> Result<()> {
        self.open = Some(self.take().await?);
        Ok(())
    }

    pub async fn send<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        self.send_waiting(request, Duration::ZERO).await
    }

    /// For a request that the broker may hold for up to `wait` before it answers.
    pub async fn send_waiting<R: Request>(
        &mut self,
        request: &R,
        wait: Duration,
    ) -> Result<R::Response> {
        let mut socket = self.take().await?;
        let address = socket.address().clone();
        let reply = within(wait + self.client.timeout(), &address, socket.send(request)).await?;
        self.open = Some(socket);
        Ok(reply)
    }

    async fn take(&mut self) -> Result<Socket> {
        if let Some(mut socket) = self.open.take()
            && socket.is_usable()
        {
            return Ok(socket);
        }
        let pool = self.client.pool(self.broker).await?;
        within(self.client.timeout(), &pool.address, pool.open()).await
    }
}
