//! Reads a user's declared password hash from its Secret.

use hostconfig_crds::{
    formats::password_hash,
    resources::{self as spec, Source},
};

use crate::model::{Failure, Renderer};

const FIELD: &str = "passwordHashFrom";

/// Returns the hash that the entry declares for the user `name`.
pub fn render(
    spec: &spec::User,
    name: &str,
    renderer: &mut Renderer<'_>,
) -> Result<Option<String>, Failure> {
    let Some(key) = spec.password_hash_from.as_ref().and_then(|it| it.key_for(name)) else {
        return Ok(None);
    };
    let missing = format!("the Secret {} has no key {}; add it", key.name, key.key);
    let source = Source { secret_key_ref: Some(key), ..Source::default() };
    let Ok(Some(blob)) = renderer.content("passwordHash", None, Some(&source), false) else {
        return Err(renderer.invalid(FIELD, &missing));
    };
    password_hash::parse(blob.bytes()).map(Some).map_err(|why| renderer.invalid(FIELD, &why))
}
