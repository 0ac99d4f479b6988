//! A certificate authority for tests, and the stores that people keep its certificates in.

use std::{path::Path, process::Command};

use openssl::{
    asn1::Asn1Time,
    ec::{EcGroup, EcKey},
    hash::MessageDigest,
    nid::Nid,
    pkcs12::Pkcs12,
    pkey::{PKey, Private},
    symm::Cipher,
    x509::{
        X509, X509Builder, X509NameBuilder,
        extension::{BasicConstraints, SubjectAlternativeName},
    },
};

pub struct Identity {
    key: PKey<Private>,
    certificate: X509,
}

impl Identity {
    pub fn authority(name: &str) -> Self {
        let (key, mut draft) = draft(name, None);
        draft.append_extension(BasicConstraints::new().critical().ca().build().unwrap()).unwrap();
        draft.sign(&key, MessageDigest::sha256()).unwrap();
        Self { key, certificate: draft.build() }
    }

    pub fn issue(&self, name: &str, ip: &str) -> Self {
        let (key, mut draft) = draft(name, Some(&self.certificate));
        let address = SubjectAlternativeName::new().ip(ip).build(&draft.x509v3_context(None, None));
        draft.append_extension(address.unwrap()).unwrap();
        draft.sign(&self.key, MessageDigest::sha256()).unwrap();
        Self { key, certificate: draft.build() }
    }

    pub fn certificate(&self) -> String {
        String::from_utf8(self.certificate.to_pem().unwrap()).unwrap()
    }

    pub fn encrypted_key(&self, password: &str) -> String {
        let cipher = Cipher::aes_256_cbc();
        let pem = self.key.private_key_to_pem_pkcs8_passphrase(cipher, password.as_bytes());
        String::from_utf8(pem.unwrap()).unwrap()
    }

    /// The key and the certificate.
    pub fn pem(&self) -> String {
        String::from_utf8(self.key.private_key_to_pem_pkcs8().unwrap()).unwrap()
            + &self.certificate()
    }

    pub fn pkcs12(&self, password: &str) -> Vec<u8> {
        let mut store = Pkcs12::builder();
        store.name("own").pkey(&self.key).cert(&self.certificate);
        store.build2(password).unwrap().to_der().unwrap()
    }
}

fn draft(name: &str, issuer: Option<&X509>) -> (PKey<Private>, X509Builder) {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
    let mut subject = X509NameBuilder::new().unwrap();
    subject.append_entry_by_nid(Nid::COMMONNAME, name).unwrap();
    let subject = subject.build();
    let mut draft = X509::builder().unwrap();
    draft.set_version(2).unwrap();
    draft.set_subject_name(&subject).unwrap();
    draft.set_issuer_name(issuer.map_or(&subject, |issuer| issuer.subject_name())).unwrap();
    draft.set_pubkey(&key).unwrap();
    draft.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    draft.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    (key, draft)
}

/// Runs a command line whose arguments have no spaces.
pub fn run(dir: &Path, line: &str) {
    let mut words = line.split_whitespace();
    let output = Command::new(words.next().unwrap()).args(words).current_dir(dir).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
}
