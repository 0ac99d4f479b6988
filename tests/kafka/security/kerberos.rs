//! GSSAPI against a real broker and MIT's key distribution centre.

use lab::{ClusterSpec, Lab, PATIENCE};

use super::{BROKER, Files, SASL, certificates::run};

#[test]
fn a_keytab_logs_in() {
    let dir = tempfile::tempdir().unwrap();
    let (files, path) = (Files(dir.path()), dir.path().display());
    files.write(
        "krb5.conf",
        format!(
            "[libdefaults]\ndefault_realm = LAB.TEST\ndns_lookup_kdc = false
             dns_canonicalize_hostname = false\nqualify_shortname = \"\"
             [realms]\nLAB.TEST = {{\nkdc = 127.0.0.1:8888\nkdc_listen = 127.0.0.1:8888
             kdc_tcp_listen = 127.0.0.1:8888\ndatabase_name = {path}/principals
             key_stash_file = {path}/stash\n}}\n"
        ),
    );
    let profiles =
        ["KRB5_CONFIG", "KRB5_KDC_PROFILE"].map(|name| format!("{name}={path}/krb5.conf"));
    let kerberos =
        |line: &str| run(files.0, &format!("env {} /usr/sbin/{line}", profiles.join(" ")));
    kerberos("kdb5_util create -s -P master");
    for (principal, keytab) in [(&*format!("kafka/{BROKER}"), "broker"), ("flyball", "client")] {
        kerberos(&format!("kadmin.local addprinc -randkey {principal}"));
        kerberos(&format!("kadmin.local ktadd -k {keytab}.keytab {principal}"));
    }

    let module =
        "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true";
    let acceptor = format!(
        "{module} isInitiator=false keyTab=\"{path}/broker.keytab\" principal=\"kafka/{BROKER}@LAB.TEST\";"
    );
    let lab = Lab::start(
        ClusterSpec::brokers(1)
            .listener("SASL", SASL, "SASL_PLAINTEXT")
            .setting("sasl.kerberos.service.name", "kafka")
            .setting("listener.name.sasl.gssapi.sasl.jaas.config", acceptor)
            .jvm_option(&format!("-Djava.security.krb5.conf={path}/krb5.conf")),
    );
    let kdc =
        lab.spawn("kdc", lab.command("env").args(&profiles).args(["/usr/sbin/krb5kdc", "-n"]));
    kdc.wait_for_log("starting");

    let flyball = |service: &str| {
        let properties = format!(
            "bootstrap.servers={BROKER}:{SASL}\nsecurity.protocol=SASL_PLAINTEXT
             sasl.kerberos.service.name={service}
             sasl.jaas.config={module} keyTab=\"{path}/client.keytab\" principal=\"flyball@LAB.TEST\";"
        );
        lab.flyball(crate::BINARY)
            .args(["pause", "--command-config"])
            .arg(lab.write("client.properties", properties))
            .env("KRB5_CONFIG", format!("{path}/krb5.conf"))
            .env("KRB5CCNAME", "MEMORY:")
            .env("FLYBALL_DRY_RUN", "true")
    };
    let refuses = |command: lab::FlyballCommand, cause: &str| {
        let process = command.start();
        assert!(!process.wait_for_exit(PATIENCE).success());
        assert!(process.stderr().contains(cause), "{}", process.stderr());
    };
    let keytab = format!("{path}/client.keytab");
    refuses(flyball("kafka"), &format!("start flyball with KRB5_CLIENT_KTNAME={keytab}"));
    refuses(flyball("other").env("KRB5_CLIENT_KTNAME", &keytab), "not found in Kerberos database");
    flyball("kafka").env("KRB5_CLIENT_KTNAME", &keytab).succeed();
}
