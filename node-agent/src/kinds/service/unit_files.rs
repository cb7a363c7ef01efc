//! Renders a unit's text and drop-ins as ordinary file resources, whose changes restart the service.

use hostconfig_crds::{resources as spec, revision::Blob, validate};

use super::desired::Service;
use crate::{
    kinds::file::File,
    model::{Failure, Renderer, places::UNIT_DIRECTORIES},
};

impl Service {
    pub fn files(
        &self,
        spec: &spec::Service,
        renderer: &mut Renderer<'_>,
    ) -> Result<Vec<File>, Failure> {
        let path = format!("{}/{}", UNIT_DIRECTORIES[0], self.unit());
        let unit = spec.unit.iter().map(|text| ("unit".to_owned(), path.clone(), text));
        let drop_ins = spec.drop_ins.iter().enumerate().map(|(index, it)| {
            let field = format!("dropIns[{index}].content");
            (field, format!("{path}.d/{}", it.file_name()), &it.content)
        });
        let file = |(field, file, text): (String, String, &String)| {
            let text = renderer.text(&field, Some(text), None, spec.template)?;
            validate::unit_text(&text).map_err(|why| renderer.invalid(&field, &why))?;
            if file == path && text.trim().is_empty() {
                return Err(renderer
                    .invalid(&field, "is empty, which masks the unit; for that, set masked"));
            }
            let content = Some(Blob::Text(text.into()));
            Ok(File { private: renderer.is_secret_fed(), ..File::holding(&file, content) })
        };
        unit.chain(drop_ins).map(file).collect()
    }
}
