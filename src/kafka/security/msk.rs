//! Amazon MSK's IAM tokens: a URL for `kafka-cluster:Connect`, presigned by Signature Version 4.

use std::time::Duration;

use base64::prelude::*;
use itertools::Itertools;
use jiff::Timestamp;
use openssl::{error::ErrorStack, hash::MessageDigest, sha::sha256};
use reqsign_aws_core::{Credential, DefaultCredentialProvider, EMPTY_STRING_SHA256};
use reqsign_core::{Context, ProvideCredential};

use super::{
    aws,
    digest::hmac,
    http::escape,
    options::Options,
    token::{Token, TokenError},
};
use crate::kafka::EndpointError;

const LIFE: Duration = Duration::from_secs(900);
const ALGORITHM: &str = "AWS4-HMAC-SHA256";

pub struct Msk {
    credentials: DefaultCredentialProvider,
    context: Context,
}

impl Msk {
    pub fn new(jaas: Options) -> Result<Self, EndpointError> {
        if jaas.get("awsRoleArn").is_some() {
            let advice = "is not supported: put role_arn in an AWS profile, and set awsProfileName";
            return Err(jaas.refuse("awsRoleArn", advice));
        }
        let chain = DefaultCredentialProvider::builder();
        let chain = match jaas.get("awsProfileName") {
            Some(profile) => chain.no_env().with_profile(profile),
            None => chain,
        };
        Ok(Self { credentials: chain.build(), context: aws::context() })
    }

    pub async fn issue(&self, broker_host: &str) -> Result<Token, TokenError> {
        let failed = |cause: &dyn ToString| TokenError(cause.to_string());
        let region = region_in(broker_host).map(String::from);
        let region = region
            .or_else(|| self.context.env_var("AWS_REGION"))
            .or_else(|| self.context.env_var("AWS_DEFAULT_REGION"))
            .ok_or_else(|| failed(&"the broker's name tells no AWS region: set AWS_REGION"))?;
        let credential = self.credentials.provide_credential(&self.context).await;
        let credential = credential.map_err(|cause| failed(&cause))?.ok_or_else(|| {
            failed(&"no AWS credentials in the environment, a profile, or the pod's or host's role")
        })?;
        let now = Timestamp::now();
        let url = presign(&credential, &region, now).map_err(|cause| failed(&cause))?;
        let left = credential.expires_in.map(|end| end.as_second() - now.as_second());
        let life = left.map_or(LIFE, |left| LIFE.min(Duration::from_secs(left.max(0) as u64)));
        Ok(Token { value: BASE64_URL_SAFE_NO_PAD.encode(url).into(), life })
    }
}

/// As in `b-1.name.c2.kafka.eu-west-1.amazonaws.com`.
fn region_in(host: &str) -> Option<&str> {
    host.split('.').tuple_windows().find_map(|(label, next)| (next == "amazonaws").then_some(label))
}

fn presign(credential: &Credential, region: &str, now: Timestamp) -> Result<String, ErrorStack> {
    let host = format!("kafka.{region}.amazonaws.com");
    let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
    let scope = format!("{}/{region}/kafka-cluster/aws4_request", now.strftime("%Y%m%d"));
    // Sorted by name, as the signature requires.
    let parameters = [
        ("Action", Some("kafka-cluster:Connect".into())),
        ("X-Amz-Algorithm", Some(ALGORITHM.into())),
        ("X-Amz-Credential", Some(format!("{}/{scope}", credential.access_key_id))),
        ("X-Amz-Date", Some(time.clone())),
        ("X-Amz-Expires", Some(LIFE.as_secs().to_string())),
        ("X-Amz-Security-Token", credential.session_token.clone()),
        ("X-Amz-SignedHeaders", Some("host".into())),
    ];
    let pair = |(name, value): (_, Option<String>)| Some(format!("{name}={}", escape(&value?)));
    let query = parameters.into_iter().filter_map(pair).join("&");
    let request = format!("GET\n/\n{query}\nhost:{host}\n\nhost\n{EMPTY_STRING_SHA256}");
    let signed =
        format!("{ALGORITHM}\n{time}\n{scope}\n{}", hex::encode(sha256(request.as_bytes())));

    let secret = format!("AWS4{}", credential.secret_access_key).into_bytes();
    let step = |key: Vec<u8>, part: &str| hmac(MessageDigest::sha256(), &key, part.as_bytes());
    let signature = hex::encode(scope.split('/').chain([&*signed]).try_fold(secret, step)?);
    Ok(format!("https://{host}/?{query}&X-Amz-Signature={signature}&User-Agent=flyball"))
}

#[cfg(test)]
mod tests {
    use reqsign_core::StaticEnv;
    use secrecy::ExposeSecret;

    use super::*;

    /// The signatures are what aws-msk-iam-sasl-signer-python 1.0.2 gives for the same input.
    #[test]
    fn signs_as_amazons_own_library_does() {
        for (session_token, signature) in [
            (None, "f865a253efa1c949fcc481cf4bd177a8c30a287f6d506be2c049a7bc2aeda176"),
            (
                Some("to/ken+=~*"),
                "665478ec07202ac93f54dfd1869c7372cde65fed9f7e26297e7f08e2decedc85",
            ),
        ] {
            let credential = Credential {
                access_key_id: "AKIDEXAMPLE".into(),
                secret_access_key: "not-a-real-secret".into(),
                session_token: session_token.map(String::from),
                expires_in: None,
            };
            let url = presign(&credential, "eu-west-1", "2027-01-02T03:04:05Z".parse().unwrap());
            assert!(url.unwrap().contains(&format!("&X-Amz-Signature={signature}&")));
        }
    }

    #[tokio::test]
    async fn a_named_profile_wins_over_the_environment() {
        let home = tempfile::tempdir().unwrap();
        let file = home.path().join("credentials");
        std::fs::write(&file, "[ops]\naws_access_key_id=OPS\naws_secret_access_key=x\n").unwrap();
        let variables = [
            ("AWS_ACCESS_KEY_ID", "ENV"),
            ("AWS_SECRET_ACCESS_KEY", "y"),
            ("AWS_SHARED_CREDENTIALS_FILE", file.to_str().unwrap()),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ];
        let envs = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        // This context has no HTTP client, so the chain can reach nothing.
        let context = Context::new().with_env(StaticEnv { home_dir: None, envs });
        let context = context.with_file_read(aws::Host);

        for (profile, key) in [("", "ENV"), ("ops", "OPS")] {
            let jaas = [("awsProfileName".into(), profile.into())].into();
            let msk =
                Msk { context: context.clone(), ..Msk::new(Options::of_jaas(&jaas)).unwrap() };
            let token = msk.issue("b-1.x.c2.kafka.eu-north-1.amazonaws.com").await.unwrap();
            let url = BASE64_URL_SAFE_NO_PAD.decode(token.value.expose_secret()).unwrap();
            let url = String::from_utf8(url).unwrap();
            assert!(url.starts_with("https://kafka.eu-north-1.amazonaws.com/?"), "{url}");
            assert!(url.contains(&format!("X-Amz-Credential={key}%2F")), "{url}");
            assert!(msk.issue("kafka.internal").await.is_err_and(|e| e.0.contains("AWS_REGION")));
        }
    }
}
