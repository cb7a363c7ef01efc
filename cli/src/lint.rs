//! `lint`, and reading manifests for `plan`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::Args;
use hostconfig_manifest::{self as manifest, Diagnostic, Manifests, Severity};
use hostconfig_text::count;
use kube::ResourceExt;
use serde::Serialize;

use crate::page::{Format, Page, Tone};

#[derive(Args)]
pub struct Arguments {
    /// YAML or JSON files, or directories of them; - is standard input
    #[arg(value_name = "FILE", required_unless_present = "filename")]
    files: Vec<PathBuf>,
    /// The same, as kubectl takes them
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

#[derive(Default, Serialize)]
pub struct Findings {
    configs: Vec<String>,
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

pub fn run(arguments: &Arguments, format: Format) -> ExitCode {
    let (_, findings) = read(&[&arguments.files[..], &arguments.filename].concat());
    let passed = findings.errors.is_empty() && (findings.warnings.is_empty() || !arguments.strict);
    format.print(&findings, |findings| {
        let mut page = findings.page();
        let warnings = count(findings.warnings.len(), "warning");
        if passed {
            let valid = format!("{} valid, {warnings}", count(findings.configs.len(), "config"));
            page.line([Tone::Good.of("✔ "), valid.into()]);
        } else {
            let errors = format!("{}, {warnings}", count(findings.errors.len(), "error"));
            page.line([Tone::Bad.of("✗ "), errors.into()]);
        }
        page
    });
    u8::from(!passed).into()
}

/// The manifests, unless there is an error.
pub fn read(paths: &[PathBuf]) -> (Option<Manifests>, Findings) {
    let paths: Vec<PathBuf> = paths.iter().flat_map(|path| expand(path)).collect();
    let mut findings = Findings::default();
    let Ok(manifests) = manifest::read(&paths).map_err(|errors| findings.add(errors)) else {
        return (None, findings);
    };
    findings.warnings.clone_from(&manifests.warnings);
    for config in &manifests.configs {
        findings.configs.push(config.name_any());
        findings.add(manifests.check_given_sources(config));
        findings.add(manifests.lint(config));
    }
    (findings.errors.is_empty().then_some(manifests), findings)
}

/// A directory stands for the manifests directly in it, as with kubectl.
fn expand(path: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_manifest = |file: &PathBuf| {
        file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json")
    };
    let mut files: Vec<PathBuf> = entries.filter(is_manifest).collect();
    files.sort();
    if files.is_empty() { vec![path.to_owned()] } else { files }
}

impl Findings {
    fn add(&mut self, diagnostics: Vec<Diagnostic>) {
        for diagnostic in diagnostics {
            match diagnostic.severity {
                Severity::Error => self.errors.push(diagnostic),
                Severity::Warning => self.warnings.push(diagnostic),
            }
        }
    }

    /// In the form that compilers use, so that editors and CI can link to the line.
    pub fn page(&self) -> Page {
        let mut page = Page::default();
        let errors = self.errors.iter().map(|found| (found, Tone::Bad.of("error: ")));
        let warnings = self.warnings.iter().map(|found| (found, Tone::Busy.of("warning: ")));
        for (Diagnostic { file, line, field, message, .. }, severity) in errors.chain(warnings) {
            let place = if *line == 0 { format!("{file}: ") } else { format!("{file}:{line}: ") };
            let field = if field.is_empty() { String::new() } else { format!("{field}: ") };
            page.line([Tone::Strong.of(place), severity, field.into(), message.into()]);
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::released;

    #[test]
    fn the_json_only_adds_to_what_each_release_printed_and_its_manifests_pass() {
        for release in released::releases() {
            let file = release.join("faulty.yaml");
            let new = json!(read(std::slice::from_ref(&file)).1).to_string();
            let new = new.replace(file.to_str().unwrap(), "<stdin>").parse::<Value>().unwrap();
            released::assert_says_the_same(&released::json(&release, "lint.json"), &new);
            for name in ["everything.yaml", "first.yaml", "second.yaml", "planned.yaml"] {
                assert!(read(&[release.join(name)]).0.is_some(), "{name}");
            }
        }
    }
}
