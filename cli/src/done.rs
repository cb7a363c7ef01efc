//! Reports what a command has done to each object, in the style of kubectl.

use std::process::ExitCode;

use serde::Serialize;

use crate::page::{Format, Page, Tone};

#[derive(Serialize)]
pub struct Done {
    object: String,
    result: String,
}

impl Done {
    pub fn to_config(name: &str, result: String) -> Self {
        Self { object: format!("hostconfig.hostconfig.dev/{name}"), result }
    }

    pub fn to_node(name: &str, result: String) -> Self {
        Self { object: format!("node/{name}"), result }
    }
}

/// Prints what was done, and returns the exit code for success.
pub fn report(done: Vec<Done>, format: Format) -> ExitCode {
    format.print(&done, |done| {
        let mut page = Page::default();
        done.iter().for_each(|it| page.text(Tone::Plain, &format!("{} {}", it.object, it.result)));
        page
    });
    ExitCode::SUCCESS
}
