//! A state directory in memory.

use std::{cell::RefCell, collections::BTreeMap, io, path::PathBuf, rc::Rc};

use crate::{host::fake::Fake, model::Problem, store::Disk};

#[derive(Clone)]
pub struct MemoryDisk {
    pub host: Fake,
    pub files: Rc<RefCell<BTreeMap<String, Vec<u8>>>>,
}

impl Disk for MemoryDisk {
    fn path(&self, name: &str) -> PathBuf {
        name.into()
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.files.borrow().get(name).cloned().ok_or(io::ErrorKind::NotFound.into())
    }

    fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), Problem> {
        self.host.effect().expect_room()?;
        self.files.borrow_mut().insert(name.to_owned(), bytes.to_vec());
        Ok(())
    }

    fn keep_only(&self, folder: &str, is_wanted: &dyn Fn(&str) -> bool) {
        self.host.effect().originals.retain(|name, _| folder != "originals" || is_wanted(name));
        let is_kept = |name: &str| name.strip_prefix(&format!("{folder}/")).is_none_or(is_wanted);
        self.files.borrow_mut().retain(|name, _| is_kept(name));
    }

    fn make_folders(&self) -> Result<(), Problem> {
        Ok(())
    }

    fn expect_in_place(&self, _: &[&str]) -> Result<(), Problem> {
        Ok(())
    }
}
