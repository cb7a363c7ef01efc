//! A package that comes from a URL. It has converged once the version in that file is installed.

use std::collections::HashMap;

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};
use serde::{Deserialize, Serialize};

use super::desired::Package;
use crate::{
    host::{Host, Transfer, command::Command, files::Remote, packages::version_matches},
    kinds::contract::{CxMut, FollowUp, InProgress, Verdict},
    model::{Problem, Raw, Records},
};

/// A package's memo keeps its current file, and the previous one for a rollback.
const FILES_KEPT: usize = 2;

#[derive(Serialize, Deserialize)]
struct InspectedFile {
    source: Remote,
    version: String,
}

/// The SHA-256 and the transfer of each download, by package name.
#[derive(Default)]
struct Downloads(HashMap<String, (String, Box<dyn Transfer>)>);

fn inspected_files(name: &str, records: &Records) -> Vec<InspectedFile> {
    records.memos.get(&ResourceId::new(Kind::Package, name))
}

pub fn source_of(name: &str, version: &str, records: &Records) -> Option<Remote> {
    let mut all = inspected_files(name, records).into_iter();
    all.find(|it| version_matches(&it.version, version)).map(|it| it.source)
}

pub fn downloaded(name: &str, in_progress: &InProgress) -> Option<String> {
    Some(in_progress.get::<Downloads>().0.get(name)?.1.path().to_string_lossy().into_owned())
}

pub fn keep_downloads_for(packages: &[&Package], in_progress: &InProgress) {
    let is_wanted =
        |sha256: &String| packages.iter().flat_map(|it| &it.source).any(|it| it.sha256 == *sha256);
    in_progress.get::<Downloads>().0.retain(|_, (sha256, _)| is_wanted(sha256));
}

impl Package {
    /// Returns the package with the version in its file, once that version is known.
    pub(super) fn pinned(&self, records: &Records) -> Self {
        let version = self.version_in_file(records).or_else(|| self.version.clone());
        Self { version, ..self.clone() }
    }

    fn version_in_file(&self, records: &Records) -> Option<String> {
        let (sha256, mut all) =
            (&self.source.as_ref()?.sha256, inspected_files(&self.name, records).into_iter());
        all.find(|it| it.source.sha256 == *sha256).map(|it| it.version)
    }

    /// The file is fetched only while the package needs to be installed.
    pub(super) async fn follow_download(&self, cx: &CxMut<'_>) -> FollowUp {
        let Some(source) = &self.source else { return Ok(None) };
        let (manager, downloads) = (cx.host.packages()?, || cx.in_progress.get::<Downloads>());
        let database = manager.database().await?;
        let is_needed = || {
            let verdict =
                self.pinned(&cx.records.borrow()).compare(&database, &cx.records.borrow().critical);
            matches!(verdict, Ok(Verdict::Change(change)) if change.action.install)
        };
        let mut result = Ok(());
        if is_needed() {
            downloads()
                .0
                .retain(|name, (sha256, _)| *name != self.name || *sha256 == source.sha256);
            let suffix = manager.profile().file_suffix;
            let start = || (source.sha256.clone(), cx.host.download(source, suffix));
            let ended = downloads().0.entry(self.name.clone()).or_insert_with(start).1.poll();
            let Some(ended) = ended else { return Ok(Some(source.under_way())) };
            result = match ended {
                Ok(_) => self.inspect(source, cx).await,
                Err(problem) => Err(problem),
            };
        }
        if result.is_err() || !is_needed() {
            downloads().0.remove(&self.name);
        }
        result?;
        match (&self.version, self.version_in_file(&cx.records.borrow())) {
            (Some(wanted), Some(found)) if !version_matches(wanted, &found) => {
                Err(wrong_package(source, &format!("has version {found}, not {wanted}"))
                    .advise("Correct `version`, or leave it out."))
            }
            _ => Ok(None),
        }
    }

    async fn inspect(&self, source: &Remote, cx: &CxMut<'_>) -> Result<(), Problem> {
        if self.version_in_file(&cx.records.borrow()).is_some() {
            return Ok(());
        }
        let file = downloaded(&self.name, cx.in_progress).unwrap_or_default();
        let (name, version) = name_and_version(cx.host, &file).await?;
        let architecture = self.name.strip_prefix(&name);
        if !architecture.is_some_and(|it| it.is_empty() || it.starts_with([':', '.'])) {
            return Err(wrong_package(source, &format!("is the package {name}"))
                .advise("Declare it under that name."));
        }
        let mut records = cx.records.borrow_mut();
        let mut all = inspected_files(&self.name, &records);
        all.insert(0, InspectedFile { source: source.clone(), version });
        all.truncate(FILES_KEPT);
        records.memos.edit().set(&ResourceId::new(Kind::Package, &self.name), Raw::of(&all));
        Ok(())
    }
}

async fn name_and_version(host: &dyn Host, file: &str) -> Result<(String, String), Problem> {
    let (subject, text) = host.packages()?.profile().inspect_file;
    let advice = "The download is no package for this host; choose the URL by `os.family`.";
    let finished = host.run(Command { args: &[file], ..Command::new(text) }).await?;
    let output = finished.or_problem(Reason::WrongPackage, subject, advice)?.output;
    let (name, version) =
        output.lines().last().and_then(|it| it.split_once(' ')).unwrap_or_default();
    Ok((name.to_owned(), version.to_owned()))
}

fn wrong_package(source: &Remote, how: &str) -> Problem {
    Problem::new(Reason::WrongPackage, format!("{} {how}", source.shown())).permanent()
}
