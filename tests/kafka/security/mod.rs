//! Each way of logging in, against one real broker with a listener for each.

mod acls;
pub mod certificates;
mod issuer;
#[cfg(feature = "kerberos")]
mod kerberos;

use std::{fs, path::Path, time::Duration};

use flyball::{
    config::properties,
    kafka::{Client, Endpoint, Route},
    model::BrokerId,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, MetadataRequest,
    alter_user_scram_credentials_request::ScramCredentialUpsertion,
};
use lab::{ClusterSpec, Lab};
use openssl::{hash::MessageDigest, pkcs5::pbkdf2_hmac};
use tokio::time::{Instant, sleep};

use self::{
    certificates::{Identity, run},
    issuer::{Issuer, token},
};
use crate::wire::eventually;

const BROKER: &str = "10.77.0.1";
const PLAINTEXT: u16 = 9092;
const MUTUAL_TLS: u16 = 9094;
const MISNAMED_TLS: u16 = 9095;
const SASL_TLS: u16 = 9096;
const SASL: u16 = 9097;

/// Every secret contains this, and no message may.
const SECRET: &str = "hunter2";
const SESSION: Duration = Duration::from_secs(4);
const MODULES: &str = "org.apache.kafka.common.security";

#[test]
fn every_mechanism_logs_in_and_every_mistake_is_named() {
    let dir = tempfile::tempdir().unwrap();
    let authority = Identity::authority("lab");
    let files = Files(dir.path());
    files.write("ca.pem", authority.certificate());
    files.write("broker.pem", authority.issue("broker", BROKER).pem());
    files.write("misnamed.pem", authority.issue("broker", "10.77.0.99").pem());

    Lab::builder().cluster(broker(dir.path())).run_inside(async |_| {
        stores_of_every_format(files, &authority).await;
        the_broker_is_verified(files).await;
        certificates_rotate(files, &authority).await;
        passwords(files).await;
        tokens(files).await;
        the_wrong_protocol_is_named(files).await;
    });
}

fn broker(dir: &Path) -> ClusterSpec {
    let path = |name| dir.join(name).display().to_string();
    let plain = format!("{MODULES}.plain.PlainLoginModule required user_ada=\"{SECRET}\";");
    let scram = format!("{MODULES}.scram.ScramLoginModule required;");
    let oauth = format!("{MODULES}.oauthbearer.OAuthBearerLoginModule required;");
    ClusterSpec::brokers(1)
        .listener("MUTUAL", MUTUAL_TLS, "SSL")
        .listener("MISNAMED", MISNAMED_TLS, "SSL")
        .listener("BOTH", SASL_TLS, "SASL_SSL")
        .listener("SASL", SASL, "SASL_PLAINTEXT")
        .setting("ssl.keystore.type", "PEM")
        .setting("ssl.keystore.location", path("broker.pem"))
        .setting("ssl.truststore.type", "PEM")
        .setting("ssl.truststore.location", path("ca.pem"))
        .setting("listener.name.mutual.ssl.client.auth", "required")
        .setting("listener.name.misnamed.ssl.keystore.location", path("misnamed.pem"))
        .setting("listener.name.both.sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512")
        .setting("listener.name.both.plain.sasl.jaas.config", plain)
        .setting("listener.name.both.scram-sha-256.sasl.jaas.config", &scram)
        .setting("listener.name.both.scram-sha-512.sasl.jaas.config", &scram)
        .setting("listener.name.sasl.sasl.enabled.mechanisms", "OAUTHBEARER")
        .setting("listener.name.sasl.oauthbearer.sasl.jaas.config", oauth)
        .setting("connections.max.reauth.ms", SESSION.as_millis())
}

/// The folder of stores and properties. In properties, `DIR` stands for it.
#[derive(Clone, Copy)]
struct Files<'a>(&'a Path);

impl Files<'_> {
    fn write(self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.join(name), contents).unwrap();
    }

    fn endpoint(self, port: u16, lines: &str) -> Result<Endpoint, String> {
        let lines =
            lines.replace("SECRET", SECRET).replace("=DIR", &format!("={}", self.0.display()));
        self.write("client.properties", lines);
        let properties = properties::load(&self.0.join("client.properties")).unwrap();
        let endpoint = Endpoint::from_properties(&properties, Some(&format!("{BROKER}:{port}")));
        assert!(!format!("{endpoint:?}").contains(SECRET), "{endpoint:?}");
        endpoint.map_err(|error| error.to_string())
    }

    /// A broker's first handshakes are slow, so this tries more than once.
    async fn accepts(self, port: u16, lines: &str) -> Client {
        let endpoint = self.endpoint(port, lines).unwrap();
        eventually(Ok(()), async || Client::connect(endpoint.clone()).await.map(drop)).await;
        Client::connect(endpoint).await.unwrap()
    }

    async fn refuses(self, port: u16, lines: &str, cause: &str) {
        eventually(cause.to_owned(), async || {
            let message = match self.endpoint(port, lines) {
                Ok(endpoint) => Client::connect(endpoint).await.unwrap_err().to_string(),
                Err(message) => message,
            };
            assert!(!message.contains(SECRET), "{message}");
            if message.contains(cause) { cause.to_owned() } else { message }
        })
        .await;
    }
}

const TLS: &str = "security.protocol=SSL\nssl.truststore.location=DIR/ca.pem\n";

async fn stores_of_every_format(files: Files<'_>, authority: &Identity) {
    let client = authority.issue("client", "127.0.0.1");
    files.write(
        "key.pem",
        format!("\u{feff}Saved on Windows\n{}", client.pem()).replace('\n', "\r\n"),
    );
    files.write("locked.pem", client.encrypted_key(SECRET) + &client.certificate());
    files.write("key.p12", client.pkcs12(SECRET));
    let trust = format!("-importcert -noprompt -file ca.pem -storepass {SECRET}");
    let convert =
        format!("-importkeystore -srckeystore key.p12 -srcstorepass {SECRET} -srcalias own");
    for line in [
        format!("{trust} -keystore trust.jks -storetype JKS"),
        format!("{trust} -keystore trust.p12"),
        format!("{trust} -keystore java8.p12 -J-Dkeystore.pkcs12.legacy"),
        format!(
            "{convert} -destkeystore key.jks -deststoretype JKS -deststorepass {SECRET} -destkeypass {SECRET}key"
        ),
    ] {
        run(files.0, &format!("keytool {line}"));
    }

    let inline = |pem: String| pem.trim().replace('\n', " \\\n  ");
    let inline = format!(
        "security.protocol=SSL\nssl.key.password=SECRET\nssl.truststore.certificates={}
         ssl.keystore.key={}\nssl.keystore.certificate.chain={}",
        inline(authority.certificate()),
        inline(client.encrypted_key(SECRET)),
        inline(client.certificate()),
    );
    files.accepts(MUTUAL_TLS, &inline).await;

    let stores = |trust: &str, key: &str, key_password: &str| {
        format!(
            "security.protocol=SSL\nssl.key.password={key_password}
             ssl.truststore.location=DIR/{trust}\nssl.truststore.password=SECRET
             ssl.keystore.location=DIR/{key}\nssl.keystore.password=SECRET\n"
        )
    };
    let (pkcs12, jks) =
        (stores("trust.p12", "key.p12", ""), stores("trust.jks", "key.jks", "SECRETkey"));
    files.accepts(MUTUAL_TLS, &stores("ca.pem", "key.pem", "")).await;
    files.accepts(MUTUAL_TLS, &stores("java8.p12", "locked.pem", "SECRET")).await;
    files.accepts(MUTUAL_TLS, &pkcs12).await;
    files.accepts(MUTUAL_TLS, &jks).await;
    files.accepts(MUTUAL_TLS, &format!("{jks}ssl.truststore.password=")).await;
    files.accepts(MUTUAL_TLS, &format!("{jks}ssl.enabled.protocols=TLSv1.2")).await;

    files.write("mixed.pem", client.encrypted_key(SECRET) + &authority.certificate());
    for (lines, cause) in [
        (format!("{pkcs12}ssl.keystore.password=SECRET!"), "the store's password is wrong"),
        (format!("{pkcs12}ssl.truststore.password="), "the store's password is wrong or missing"),
        (format!("{jks}ssl.truststore.password=SECRET!"), "the store's password is wrong"),
        (stores("trust.jks", "key.jks", "SECRET!"), "ssl.key.password is wrong"),
        (stores("ca.pem", "locked.pem", "SECRET!"), "ssl.key.password is wrong"),
        (stores("ca.pem", "trust.jks", ""), "it holds no private key"),
        (stores("ca.pem", "mixed.pem", ""), "key values mismatch"),
        (TLS.to_owned(), "check the ssl.keystore settings"),
    ] {
        files.refuses(MUTUAL_TLS, &lines, cause).await;
    }
}

async fn the_broker_is_verified(files: Files<'_>) {
    let any_name = "ssl.endpoint.identification.algorithm=";
    files.refuses(MISNAMED_TLS, TLS, "IP address mismatch").await;
    files.accepts(MISNAMED_TLS, &format!("{TLS}{any_name}")).await;
    let untrusted = format!("security.protocol=SSL\n{any_name}");
    files.refuses(MISNAMED_TLS, &untrusted, "unable to get local issuer certificate").await;
}

async fn certificates_rotate(files: Files<'_>, authority: &Identity) {
    files.write("rotating.pem", Identity::authority("other").issue("client", "127.0.0.1").pem());
    let lines = format!("{TLS}ssl.keystore.location=DIR/rotating.pem");
    let endpoint = files.endpoint(MUTUAL_TLS, &lines).unwrap();
    Client::connect(endpoint.clone()).await.unwrap_err();
    files.write("rotating.pem", authority.issue("client", "127.0.0.1").pem());
    let client = Client::connect(endpoint).await.unwrap();
    files.write("rotating.pem", "-----BEGIN half-written");
    client.dedicated(BrokerId(1)).await.unwrap();

    // As in a mounted Kubernetes secret, where a store's password changes with it.
    let secret = |authority: &Identity, password: &str| {
        files.write("user.p12", authority.issue("client", "127.0.0.1").pkcs12(password));
        files.write("user.password", password);
    };
    secret(&Identity::authority("other"), "first");
    let lines = format!(
        "{TLS}ssl.keystore.location=DIR/user.p12
         ssl.keystore.password=${{directory:{}:user.password}}",
        files.0.display()
    );
    let endpoint = files.endpoint(MUTUAL_TLS, &lines).unwrap();
    let endpoint = endpoint.following(Some(&files.0.join("client.properties")));
    Client::connect(endpoint.clone()).await.unwrap_err();
    secret(authority, "second");
    Client::connect(endpoint).await.unwrap();
}

fn login(mechanism: &str, user: &str, password: &str) -> String {
    format!(
        "{TLS}security.protocol=SASL_SSL\nsasl.mechanism={mechanism}
         sasl.jaas.config=Module required \\\n username=\"{user}\" \\\n password=\"{password}\";"
    )
}

async fn passwords(files: Files<'_>) {
    let admin = files.accepts(PLAINTEXT, "").await;
    let user = "a,b=c";
    for (mechanism, digest) in [(1, MessageDigest::sha256()), (2, MessageDigest::sha512())] {
        let mut salted = vec![0; digest.size()];
        pbkdf2_hmac(SECRET.as_bytes(), b"salt", 4096, digest, &mut salted).unwrap();
        let credential = ScramCredentialUpsertion::default()
            .with_name(user.into())
            .with_mechanism(mechanism)
            .with_iterations(4096)
            .with_salt("salt".into())
            .with_salted_password(salted.into());
        let request = AlterUserScramCredentialsRequest::default().with_upsertions(vec![credential]);
        assert_eq!(admin.send(Route::Controller, &request).await.unwrap().results[0].error_code, 0);
    }
    for (mechanism, user) in [("PLAIN", "ada"), ("SCRAM-SHA-256", user), ("SCRAM-SHA-512", user)] {
        files.accepts(SASL_TLS, &login(mechanism, user, "SECRET")).await;
        files.refuses(SASL_TLS, &login(mechanism, user, "SECRET!"), "Authentication failed").await;
    }
}

async fn tokens(files: Files<'_>) {
    let issuer = Issuer::start(SECRET).await;
    let oauth = |url: &str, secret: &str| {
        format!(
            "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER
             sasl.oauthbearer.token.endpoint.url={url}
             sasl.jaas.config=Module required clientId=app clientSecret={secret} scope=kafka \
             extension_logicalCluster=lab;"
        )
    };
    files.refuses(SASL, &oauth(&issuer.url, "SECRETx"), "401 Unauthorized (invalid_client)").await;
    let from_file = oauth(&format!("file://{}/token", files.0.display()), "unused");
    files.write("token", token(-600));
    files.refuses(SASL, &from_file, "it refuses the token").await;
    files.write("token", token(600) + "\n");
    files.accepts(SASL, &from_file).await;

    // The broker cuts off any request that comes after the session or its token has ended.
    let client = files.accepts(SASL, &oauth(&issuer.url, "SECRET")).await;
    let mut connection = client.connection(BrokerId(1));
    let end = Instant::now() + SESSION * 2;
    while Instant::now() < end {
        client.topology().await.unwrap();
        connection.send(&MetadataRequest::default()).await.unwrap();
        sleep(Duration::from_millis(50)).await;
    }
    assert!((2..6).contains(&issuer.issued()), "{} tokens were issued", issuer.issued());
}

async fn the_wrong_protocol_is_named(files: Files<'_>) {
    let without_tls = login("PLAIN", "ada", "SECRET") + "\nsecurity.protocol=SASL_PLAINTEXT";
    files.refuses(MUTUAL_TLS, "", "the listener speaks TLS").await;
    files.refuses(PLAINTEXT, TLS, "does the listener speak TLS?").await;
    files.refuses(SASL, "", "does the listener need SASL?").await;
    files.refuses(SASL_TLS, TLS, "does the listener need SASL?").await;
    files.refuses(PLAINTEXT, &without_tls, "the listener has no SASL").await;
    files.refuses(SASL, &without_tls, "it offers OAUTHBEARER, not PLAIN").await;
}
