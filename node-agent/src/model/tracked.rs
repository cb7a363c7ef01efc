//! A value that knows whether it may differ from what is on disk.

use std::{cell::OnceCell, ops::Deref};

#[derive(Default)]
pub struct Tracked<T, Summary = ()> {
    value: T,
    pub edited: bool,
    /// Data derived from the value. It is computed at its first use after an edit.
    summary: OnceCell<Summary>,
}

impl<T, Summary> Tracked<T, Summary> {
    pub fn saved(value: T) -> Self {
        Self { value, edited: false, summary: OnceCell::new() }
    }

    pub fn edit(&mut self) -> &mut T {
        self.edited = true;
        self.summary.take();
        &mut self.value
    }

    pub fn summary(&self, work_out: impl FnOnce(&T) -> Summary) -> &Summary {
        self.summary.get_or_init(|| work_out(&self.value))
    }
}

impl<T, Summary> Deref for Tracked<T, Summary> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
