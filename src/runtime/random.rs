//! Identifiers that cannot be guessed.

/// From the operating system's source, so it can serve as a secret.
pub(crate) fn random_uuid() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    Ok(uuid::Builder::from_random_bytes(bytes).into_uuid().to_string())
}
