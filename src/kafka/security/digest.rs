use openssl::{error::ErrorStack, hash::MessageDigest, pkey::PKey, sign::Signer};

pub fn hmac(digest: MessageDigest, key: &[u8], data: &[u8]) -> Result<Vec<u8>, ErrorStack> {
    let key = PKey::hmac(key)?;
    Signer::new(digest, &key)?.sign_oneshot_to_vec(data)
}

pub fn xor(left: &[u8], right: impl IntoIterator<Item = u8>) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}
