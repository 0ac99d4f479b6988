//! SCRAM (RFC 5802). Like Kafka, and unlike SASL libraries, it does not normalise the password.

use base64::prelude::*;
use openssl::{
    error::ErrorStack,
    hash::{MessageDigest, hash},
    pkcs5::pbkdf2_hmac,
    rand::rand_bytes,
};
use secrecy::ExposeSecret;

use super::{
    digest::{hmac, xor},
    options::Options,
    sasl::{Exchange, Login},
};
use crate::kafka::Result;

/// What Kafka allows. Fewer would make the proof cheap to attack, and more would stall flyball.
const ITERATIONS: std::ops::RangeInclusive<usize> = 4_096..=16_384;

pub struct Scram {
    pub mechanism: &'static str,
    pub login: Login,
    digest: MessageDigest,
    delegation_token: bool,
}

/// The client's last message, and the only answer that shows the broker knows the password.
struct Proof {
    message: String,
    expected: String,
}

#[derive(Debug, thiserror::Error)]
enum ScramError {
    #[error("its SCRAM challenge is malformed, replayed or outside Kafka's iteration limits")]
    Challenge,
    #[error("it cannot prove that it knows the password")]
    Impostor,
    #[error(transparent)]
    OpenSsl(#[from] ErrorStack),
}

impl Scram {
    pub fn sha256(login: Login, jaas: Options) -> Self {
        let delegation_token = jaas.is_true("tokenauth");
        Self {
            mechanism: "SCRAM-SHA-256",
            login,
            digest: MessageDigest::sha256(),
            delegation_token,
        }
    }

    pub fn sha512(login: Login, jaas: Options) -> Self {
        let digest = MessageDigest::sha512();
        Self { mechanism: "SCRAM-SHA-512", digest, ..Self::sha256(login, jaas) }
    }

    pub async fn authenticate(&self, exchange: &mut Exchange<'_>) -> Result<()> {
        let mut nonce = [0; 16];
        rand_bytes(&mut nonce).map_err(|cause| exchange.failure(cause))?;
        let nonce = hex::encode(nonce);
        let challenge = exchange.send(format!("n,,{}", self.greeting(&nonce))).await?;
        let proof = self.prove(&nonce, &challenge).map_err(|cause| exchange.failure(cause))?;
        if exchange.send(proof.message).await? != proof.expected {
            return Err(exchange.failure(ScramError::Impostor));
        }
        Ok(())
    }

    fn greeting(&self, nonce: &str) -> String {
        let user = self.login.user.replace('=', "=3D").replace(',', "=2C");
        let extension = if self.delegation_token { ",tokenauth=true" } else { "" };
        format!("n={user},r={nonce}{extension}")
    }

    fn prove(&self, own_nonce: &str, challenge: &[u8]) -> Result<Proof, ScramError> {
        let challenge = str::from_utf8(challenge).map_err(|_| ScramError::Challenge)?;
        let field = |name| challenge.split(',').find_map(|field| field.strip_prefix(name));
        let nonce = field("r=").filter(|nonce| nonce.starts_with(own_nonce));
        let salt = field("s=").and_then(|salt| BASE64_STANDARD.decode(salt).ok());
        let iterations = field("i=").and_then(|count| count.parse().ok());
        let iterations = iterations.filter(|count| ITERATIONS.contains(count));
        let (Some(nonce), Some(salt), Some(iterations)) = (nonce, salt, iterations) else {
            return Err(ScramError::Challenge);
        };

        let mut salted = vec![0; self.digest.size()];
        let password = self.login.password.expose_secret().as_bytes();
        pbkdf2_hmac(password, &salt, iterations, self.digest, &mut salted)?;
        let unproved = format!("c=biws,r={nonce}");
        let transcript = format!("{},{challenge},{unproved}", self.greeting(own_nonce));
        let sign = |key: &[u8]| hmac(self.digest, key, transcript.as_bytes());
        let client_key = hmac(self.digest, &salted, b"Client Key")?;
        let proof = xor(&client_key, sign(&hash(self.digest, &client_key)?)?);
        let verifier = sign(&hmac(self.digest, &salted, b"Server Key")?)?;
        Ok(Proof {
            message: format!("{unproved},p={}", BASE64_STANDARD.encode(proof)),
            expected: format!("v={}", BASE64_STANDARD.encode(verifier)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sound_challenge_is_answered() {
        let login = Login { user: "a=b,c".into(), password: "word".into() };
        let scram = Scram::sha256(login, Options::of_jaas(&Default::default()));
        assert_eq!(scram.greeting("mine"), "n=a=3Db=2Cc,r=mine");
        assert!(scram.prove("mine", b"r=mine+yours,s=c2FsdA==,i=4096").is_ok());
        for challenge in [
            "r=replayed,s=c2FsdA==,i=4096",
            "r=mine+yours,s=c2FsdA==,i=1",
            "r=mine+yours,s=c2FsdA==,i=2000000000",
            "r=mine+yours,i=4096",
        ] {
            let refusal = scram.prove("mine", challenge.as_bytes());
            assert!(matches!(refusal, Err(ScramError::Challenge)), "{challenge}");
        }
    }
}
