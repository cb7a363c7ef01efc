//! The names of OCI images, and the paths inside them.

use super::general::path;

/// Checks an image's reference. It must end in a digest, so that every node gets the same content.
pub fn image(reference: &str) -> Result<(), String> {
    let Some((name, digest)) = reference.split_once("@sha256:") else {
        return Err(format!(
            "{reference:?} has no digest, and a tag can move; add `@sha256:` and the image's digest"
        ));
    };
    if digest.len() != 64 || !digest.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')) {
        return Err(format!("the digest {digest:?} is not 64 hex digits in lowercase"));
    }
    let is_part = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-:[]".contains(c))
    };
    if name.len() > 512 || !name.split('/').all(is_part) {
        return Err(format!(
            "{name:?} is not an image's name; write it as in a pod, such as registry.example.com/tool"
        ));
    }
    Ok(())
}

/// Checks a path inside an image, which may be the image's root.
pub fn image_path(text: &str) -> Result<(), String> {
    if text == "/" { Ok(()) } else { path(text) }
}

#[cfg(test)]
mod tests {
    use super::image;

    #[test]
    fn an_image_needs_a_name_and_a_digest() {
        let pinned = |name: &str| image(&format!("{name}@sha256:{}", "0a".repeat(32)));
        for name in ["busybox", "example.com:5000/a/b:1.2", "[::1]:5000/a"] {
            assert_eq!(pinned(name), Ok(()));
        }
        for name in ["", "oci://example.com/a", "a b", "user:word@example.com/a"] {
            assert!(pinned(name).is_err(), "{name}");
        }
        assert!(image("busybox:1").unwrap_err().contains("has no digest"));
        assert!(image("busybox@sha256:0a").unwrap_err().contains("64 hex digits"));
    }
}
