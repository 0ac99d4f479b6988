//! Bearer tokens, and when to get a new one.

use std::time::Duration;

use secrecy::SecretString;
use tokio::{sync::Mutex, time::Instant};

use crate::config::file::FileError;

/// The least time between two requests for a token that failed or was refused.
const RETRY: Duration = Duration::from_secs(5);
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);

pub struct Token {
    pub value: SecretString,
    pub life: Duration,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("cannot get a token: {0}")]
pub struct TokenError(pub String);

impl From<FileError> for TokenError {
    fn from(cause: FileError) -> Self {
        Self(cause.to_string())
    }
}

/// Shares one token among all connections.
#[derive(Default)]
pub struct TokenCache(Mutex<Option<Cached>>);

struct Cached {
    token: Result<SecretString, TokenError>,
    asked: Instant,
    renew: Instant,
    expires: Instant,
}

impl TokenCache {
    /// Renews two thirds into a token's life. If that fails, the token serves until it expires.
    pub async fn get(
        &self,
        issue: impl Future<Output = Result<Token, TokenError>>,
    ) -> Result<SecretString, TokenError> {
        let mut slot = self.0.lock().await;
        let now = Instant::now();
        if let Some(cached) = slot.as_ref().filter(|cached| now < cached.renew) {
            return cached.token.clone();
        }
        let (token, renew, expires) = match (issue.await, slot.as_ref()) {
            (Ok(Token { value, life }), _) => {
                let life = life.min(LONGEST_LIFE);
                (Ok(value), now + life * 2 / 3, now + life)
            }
            (Err(error), Some(old)) if now < old.expires => {
                tracing::warn!("keeping the token until it expires: {error}");
                (old.token.clone(), old.expires.min(now + RETRY), old.expires)
            }
            (Err(error), _) => (Err(error), now + RETRY, now),
        };
        slot.insert(Cached { token, asked: now, renew, expires }).token.clone()
    }

    /// A broker refused the token, perhaps because the issuer has changed its keys.
    pub async fn doubt(&self) {
        if let Some(cached) = &mut *self.0.lock().await {
            cached.renew = cached.renew.min(cached.asked + RETRY);
        }
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    /// What a connection gets `seconds` later, if the issuer would then give `issued`.
    async fn after(cache: &TokenCache, seconds: u64, issued: Option<&str>) -> Option<String> {
        tokio::time::advance(Duration::from_secs(seconds)).await;
        let token =
            issued.map(|value| Token { value: value.into(), life: Duration::from_secs(90) });
        let token = cache.get(async { token.ok_or(TokenError("down".into())) }).await;
        token.ok().map(|token| token.expose_secret().into())
    }

    #[tokio::test(start_paused = true)]
    async fn a_token_is_renewed_early_and_outlasts_an_outage_of_its_issuer() {
        let cache = TokenCache::default();
        assert_eq!(after(&cache, 0, Some("first")).await.unwrap(), "first");
        assert_eq!(after(&cache, 59, Some("second")).await.unwrap(), "first");
        assert_eq!(after(&cache, 1, Some("second")).await.unwrap(), "second");
        assert_eq!(after(&cache, 89, None).await.unwrap(), "second");
        assert_eq!(after(&cache, 1, None).await, None);
        assert_eq!(after(&cache, 1, Some("third")).await, None);
        assert_eq!(after(&cache, 4, Some("third")).await.unwrap(), "third");
    }

    #[tokio::test(start_paused = true)]
    async fn a_refused_token_is_replaced_soon_but_not_at_once() {
        let cache = TokenCache::default();
        after(&cache, 0, Some("first")).await;
        cache.doubt().await;
        assert_eq!(after(&cache, 1, Some("second")).await.unwrap(), "first");
        assert_eq!(after(&cache, 4, Some("second")).await.unwrap(), "second");
    }
}
