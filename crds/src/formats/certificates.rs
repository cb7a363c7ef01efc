use pem::{EncodeConfig, LineEnding};

use super::decode;

/// Returns each distinct certificate as a PEM block with LF line ends, which is what the host's tools expect.
pub fn parse(bytes: &[u8]) -> Result<Vec<String>, String> {
    let text = decode(bytes)
        .map_err(|error| format!("{error}, or convert DER with `openssl x509 -inform der`"))?;
    let blocks =
        pem::parse_many(&text).ok().filter(|it| it.len() == text.matches("-----BEGIN").count());
    let blocks = blocks.ok_or("has a PEM block that is cut short or damaged; copy it again")?;
    let mut all = Vec::new();
    for (number, block) in (1..).zip(blocks) {
        if block.tag().contains("PRIVATE") {
            return Err(
                "has a private key, which anyone on the host could read; give only the certificate"
                    .into(),
            );
        } else if block.tag() != "CERTIFICATE"
            || webpki::anchor_from_trusted_cert(&block.contents().into()).is_err()
        {
            return Err(format!(
                "its PEM block {number} is not an X.509 certificate; remove it, or copy it again"
            ));
        }
        let text = pem::encode_config(&block, EncodeConfig::new().set_line_ending(LineEnding::LF));
        if !all.contains(&text) {
            all.push(text);
        }
    }
    if all.is_empty() {
        return Err(
            "has no BEGIN CERTIFICATE line; convert DER with `openssl x509 -inform der`".into()
        );
    }
    Ok(all)
}
