//! Renders the fields that are either a number or a template.

use std::str::FromStr;

use hostconfig_crds::{
    templated::{AccountId, Templated},
    values::FileMode,
};

use super::{Failure, Form, Renderer};

impl Renderer<'_> {
    pub fn account_id(
        &mut self,
        field: &str,
        id: &Option<Templated<AccountId>>,
    ) -> Result<Option<u32>, Failure> {
        Ok(self.number(field, id, |_| Ok(()))?.map(|it| it.0))
    }

    /// Three digits are refused, because YAML turns a bare 0644 into 420, which is a mode too.
    pub fn mode(&mut self, mode: &Option<Templated<FileMode>>) -> Result<Option<u32>, Failure> {
        let has_four_digits = |text: &str| match text.len() {
            4 => Ok(()),
            _ => Err(format!("is {text:?}; give the var four digits in quotes, such as \"0644\"")),
        };
        Ok(self.number("mode", mode, has_four_digits)?.map(|it| it.0))
    }

    fn number<T: FromStr<Err = String> + Copy>(
        &mut self,
        field: &str,
        value: &Option<Templated<T>>,
        form: Form,
    ) -> Result<Option<T>, Failure> {
        let text = match value {
            None => return Ok(None),
            Some(Templated::Value(value)) => return Ok(Some(*value)),
            Some(Templated::Template(template)) => self.field(field, template, form)?,
        };
        text.parse().map(Some).map_err(|why: String| self.invalid(field, &why))
    }
}
