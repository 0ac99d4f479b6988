//! GSSAPI (RFC 4752) through the system's Kerberos library, which finds and renews the tickets.

use std::{env, fmt};

use libgssapi::{
    context::{ClientCtx, CtxFlags, SecurityContext},
    credential::{Cred, CredUsage},
    error::Error as GssError,
    name::Name,
    oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE, GSS_NT_KRB5_PRINCIPAL},
};

use super::{options::Options, sasl::Exchange};
use crate::kafka::{EndpointError, Result};

/// Kafka leaves encryption to TLS.
const NO_SECURITY_LAYER: [u8; 4] = [1, 0, 0, 0];

#[derive(Clone)]
pub struct Kerberos {
    service: String,
    principal: Option<String>,
}

impl Kerberos {
    pub fn new(client: Options, jaas: Options) -> Result<Self, EndpointError> {
        // The library takes these paths only from the environment.
        for (option, variable) in [("keyTab", "KRB5_CLIENT_KTNAME"), ("ticketCache", "KRB5CCNAME")]
        {
            if let Some(path) = jaas.get(option)
                && env::var_os(variable).is_none()
            {
                return Err(jaas.refuse(option, format!("start flyball with {variable}={path}")));
            }
        }
        let service = jaas.get("serviceName");
        let service = service.map_or_else(|| client.require("sasl.kerberos.service.name"), Ok)?;
        Ok(Self { service: service.into(), principal: jaas.get("principal").map(String::from) })
    }

    pub async fn authenticate(&self, exchange: &mut Exchange<'_>) -> Result<()> {
        let (kerberos, host) = (self.clone(), exchange.host().to_owned());
        // Only this step may wait for the key distribution centre.
        let begun = tokio::task::spawn_blocking(move || kerberos.begin(&host)).await;
        let begun = begun.map_err(|cause| exchange.failure(cause))?;
        let (mut context, ticket) = begun.map_err(|cause| exchange.failure(cause))?;

        let proof = exchange.send(ticket).await?;
        let last = step(&mut context, Some(&proof)).map_err(|cause| exchange.failure(cause))?;
        let offer = exchange.send(last).await?;
        let choice = context.unwrap(&offer).and_then(|_| context.wrap(false, &NO_SECURITY_LAYER));
        let choice = choice.map_err(|cause| exchange.failure(cause))?.to_vec();
        exchange.send(choice).await.map(drop)
    }

    fn begin(&self, host: &str) -> Result<(ClientCtx, Vec<u8>), GssError> {
        let principal = self.principal.as_ref();
        let principal =
            principal.map(|name| Name::new(name.as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL)));
        let own = Cred::acquire(principal.transpose()?.as_ref(), None, CredUsage::Initiate, None)?;
        let broker = format!("{}@{host}", self.service);
        let broker = Name::new(broker.as_bytes(), Some(GSS_NT_HOSTBASED_SERVICE))?;
        let mut context =
            ClientCtx::new(Some(own), broker, CtxFlags::GSS_C_MUTUAL_FLAG, Some(GSS_MECH_KRB5));
        let ticket = step(&mut context, None)?;
        Ok((context, ticket))
    }
}

fn step(context: &mut ClientCtx, received: Option<&[u8]>) -> Result<Vec<u8>, GssError> {
    Ok(context.step(received, None)?.map(|token| token.to_vec()).unwrap_or_default())
}

impl fmt::Display for Kerberos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let principal = self.principal.as_deref().unwrap_or("the default principal");
        write!(f, "as {principal} to service {}", self.service)
    }
}
