//! What properties mean, and why some are refused. `tests/kafka/security` tries them on Kafka.

use super::*;

const SECRET: &str = "hunter2";

/// Reads `key=value` pairs separated by `|`, and checks that no secret shows.
fn read(pairs: &str) -> String {
    let pairs = pairs.replace("SECRET", SECRET);
    let pairs = pairs.split('|').filter_map(|pair| pair.trim().split_once('='));
    let properties = pairs.map(|(key, value)| (key.into(), value.into())).collect();
    let security = Security::from_properties(&properties);
    assert!(!format!("{security:?}").contains(SECRET), "{security:?}");
    security.map_or_else(|error| error.to_string(), |security| security.to_string())
}

fn sasl(mechanism: &str, jaas: &str, rest: &str) -> String {
    read(&format!(
        "security.protocol=sasl_plaintext|sasl.mechanism={mechanism}|{rest}
         |sasl.jaas.config=Module required {jaas};"
    ))
}

#[test]
fn says_what_it_understood() {
    assert_eq!(read("ssl.keystore.location=/unused"), "not encrypted");
    assert_eq!(
        read("security.protocol=SSL|ssl.endpoint.identification.algorithm="),
        "TLS trusting the system's authorities, host names not verified"
    );
    let url = "sasl.oauthbearer.token.endpoint.url";
    for (understood, expected) in [
        (sasl("SCRAM-SHA-512", "username=ada password=SECRET", ""), "SCRAM-SHA-512 as ada"),
        (sasl("AWS_MSK_IAM", "", ""), "OAUTHBEARER with AWS IAM credentials"),
        (
            sasl(
                "OAUTHBEARER",
                "",
                "sasl.login.callback.handler.class=a.IAMOAuthBearerLoginCallbackHandler",
            ),
            "OAUTHBEARER with AWS IAM credentials",
        ),
        (sasl("OAUTHBEARER", "", &format!("{url}=file:/t")), "OAUTHBEARER with the token in /t"),
        (sasl("OAUTHBEARER", "oauth.access.token=SECRET", ""), "OAUTHBEARER with a fixed token"),
        (
            sasl(
                "OAUTHBEARER",
                "clientId=app clientSecret=SECRET",
                &format!("{url}=https://u:SECRET@idp.test/?k=SECRET"),
            ),
            "OAUTHBEARER with tokens for app from https://idp.test",
        ),
        (
            sasl(
                "OAUTHBEARER",
                "oauth.client.id=app oauth.client.secret=SECRET oauth.token.endpoint.uri='http://idp.test'",
                "",
            ),
            "OAUTHBEARER with tokens for app from http://idp.test",
        ),
    ] {
        assert_eq!(understood, format!("not encrypted; SASL {expected}"));
    }
}

#[test]
fn a_refusal_names_the_key_and_the_cause() {
    let tls = |rest| read(&format!("security.protocol=SSL|{rest}"));
    let login = "username=ada password=SECRET";
    for (refusal, expected) in [
        (read("security.protocol=TLS"), "security.protocol: `TLS` is not supported: use PLAINTEXT"),
        (read("security.protocol=SSL password=SECRET"), "security.protocol: `SSL…` is not"),
        (read("security.protocol="), "security.protocol: `` is not supported"),
        (sasl("PLAIN", "username=ada\u{a0}password=SECRET", ""), "no-break space"),
        (tls("ssl.truststore.location=/absent"), "ssl.truststore.location: cannot read /absent"),
        (tls("ssl.truststore.certificates=SECRET"), "it is not a whole PEM, PKCS12 or JKS store"),
        (tls("ssl.keystore.key=SECRET"), "ssl.keystore.certificate.chain: is required"),
        (tls("ssl.keystore.type=PKCS11"), "ssl.keystore.type: `PKCS11` is not supported"),
        (tls("ssl.enabled.protocols=TLSv1.1"), "use TLSv1.2 or TLSv1.3"),
        (tls("ssl.endpoint.identification.algorithm=none"), "use https, or nothing at all"),
        (sasl("NTLM", login, ""), "sasl.mechanism: `NTLM` is not supported"),
        (sasl("", login, ""), "sasl.mechanism: is GSSAPI unless set"),
        (sasl("PLAIN", "username=ada", ""), "password in sasl.jaas.config: is required"),
        (sasl("PLAIN", "password=\"a\"SECRET\"", ""), "sasl.jaas.config: expected `=`"),
        (sasl("PLAIN", login, "sasl.client.callback.handler.class=a.Vault"), "Java class Vault"),
        (sasl("OAUTHBEARER", "", ""), "sasl.oauthbearer.token.endpoint.url: is required"),
        (sasl("AWS_MSK_IAM", "awsRoleArn=r", ""), "put role_arn in an AWS profile"),
        #[cfg(not(feature = "kerberos"))]
        (sasl("GSSAPI", "", ""), "build with `--features kerberos`"),
        #[cfg(feature = "kerberos")]
        (sasl("GSSAPI", "", ""), "sasl.kerberos.service.name: is required"),
    ] {
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn only_a_change_to_its_own_properties_makes_it_differ() {
    let with = |password: &str, linger: &str| {
        let jaas = format!("M required username=ada password={password};");
        let pairs = [
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.mechanism", "PLAIN"),
            ("sasl.jaas.config", &jaas),
            ("linger.ms", linger),
        ];
        Security::from_properties(&pairs.map(|(k, v)| (k.into(), v.into())).into()).unwrap()
    };
    assert_eq!(with("old", "0"), with("old", "5"));
    assert_ne!(with("old", "0"), with("new", "0"));
}

#[test]
fn a_followed_file_changes_the_login_but_never_the_protocol() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let write = |protocol: &str, jaas: &str| {
        let text = format!(
            "security.protocol={protocol}\nsasl.mechanism=PLAIN\nsasl.jaas.config=M required {jaas}"
        );
        std::fs::write(&file, text).unwrap();
    };
    write("SASL_SSL", "username=ada password=a;");
    let client = crate::config::properties::load(file.path()).unwrap();
    let security = Security::from_properties(&client).unwrap().following(file.path());
    for (protocol, jaas, user) in [
        ("SASL_SSL", "username=bob password=b;", "as bob"),
        ("SASL_SSL", "username=cut passw", "as bob"),
        ("SASL_PLAINTEXT", "username=eve password=e;", "as bob"),
        ("SASL_SSL", "username=cy password=c;", "as cy"),
    ] {
        write(protocol, jaas);
        let latest = security.latest().to_string();
        assert!(latest.starts_with("TLS") && latest.ends_with(user), "{latest}");
    }
}
