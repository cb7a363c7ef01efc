//! Makes a .deb from an installed package: from its files, and from what dpkg's database has of it.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use flate2::{Compression, write::GzEncoder};
use hostconfig_crds::reason::Reason;
use md5::{Digest, Md5};
use tar::{Builder, Header};

use crate::{
    host::command::Runner,
    model::Problem,
    packages::{
        repack::{self, Output},
        tools::query,
    },
};

const INFO: &str = "/var/lib/dpkg/info";
const NEXT_PART: &str = "\n== next ==\n";
/// dpkg's database adds these fields to an installed package. A package file must not have them.
const OF_DATABASE: [&str; 5] =
    ["Status", "Conffiles", "Config-Version", "Triggers-Pending", "Triggers-Awaited"];

struct Installed {
    /// The name that the package's files in [`INFO`] have.
    stem: String,
    control: String,
    /// The MD5 of each config file as the package has shipped it, or `None` if it ships that file no longer.
    conffiles: BTreeMap<PathBuf, Option<String>>,
    /// Each path of the package, and where that file is on the host. A diversion makes the two differ.
    files: Vec<(PathBuf, PathBuf)>,
}

pub async fn repack(runner: &dyn Runner, packages: Vec<(String, PathBuf)>) -> Result<(), Problem> {
    let script = format!(
        "dpkg-query --show --showformat '${{binary:Package}}' -- \"$1\"; printf '{NEXT_PART}'\n\
         dpkg-query --status -- \"$1\"; printf '{NEXT_PART}'\ndpkg-query --listfiles -- \"$1\""
    );
    for (name, target) in packages {
        // A name without an architecture would match the package of each architecture.
        let script = format!(
            "case $1 in *:*) ;; *) native=$1:$(dpkg --print-architecture)\n\
            if dpkg-query --status -- \"$native\" >/dev/null 2>&1; then set -- \"$native\"; fi ;; esac\n{script}"
        );
        let finished = query(runner, &script, &[&name]).await?;
        let output = finished
            .or_problem(Reason::PackageFailed, "dpkg-query", "Its output says why.")?
            .output;
        repack::write(&name, target, move |to| Installed::parse(&output)?.write(to)).await?;
    }
    Ok(())
}

impl Installed {
    fn parse(output: &str) -> io::Result<Self> {
        let [stem, status, list] = Vec::from_iter(output.splitn(3, NEXT_PART))[..] else {
            return Err(io::Error::other("dpkg-query has described it only in part"));
        };
        let (mut control, mut conffiles, mut field) = (String::new(), BTreeMap::new(), "");
        for line in status.lines().filter(|line| !line.is_empty()) {
            if !line.starts_with(' ') {
                field = line.split(':').next().unwrap_or_default();
            }
            if !OF_DATABASE.contains(&field) {
                control.extend([line, "\n"]);
            } else if field == "Conffiles" && line.starts_with(' ') {
                let current =
                    line.trim_end_matches(" remove-on-upgrade").trim_end_matches(" obsolete");
                let (path, md5) = current.trim_start().rsplit_once(' ').unwrap_or_default();
                conffiles.insert(path.into(), (current == line).then(|| md5.to_owned()));
            }
        }
        let mut files = Vec::<(PathBuf, PathBuf)>::new();
        for line in list.lines() {
            if line.starts_with('/') {
                files.push((line.into(), line.into()));
            } else if let Some((how, to)) = line.split_once(" to: ")
                && how.contains("diverted")
                && let Some((_, on_host)) = files.last_mut()
            {
                *on_host = to.into();
            }
        }
        Ok(Self { stem: stem.to_owned(), control, conffiles, files })
    }

    fn write(mut self, output: &mut Output) -> io::Result<()> {
        let is_obsolete = |path: &PathBuf| self.conffiles.get(path) == Some(&None);
        self.files
            .retain(|(path, on_host)| !is_obsolete(path) && on_host.symlink_metadata().is_ok());
        output.expect_room_for(self.files.iter().map(|(_, on_host)| on_host.as_path()))?;
        let file = &mut output.file;
        file.write_all(b"!<arch>\n")?;
        member(file, "debian-binary", |to| to.write_all(b"2.0\n"))?;
        member(file, "control.tar", |to| self.write_control(to))?;
        member(file, "data.tar.gz", |to| {
            let mut archive = Builder::new(GzEncoder::new(to, Compression::fast()));
            self.write_files(&mut archive)?;
            archive.into_inner()?.finish().map(drop)
        })
    }

    fn write_control(&self, to: &mut File) -> io::Result<()> {
        let shipped =
            self.files.iter().map(|(path, _)| path).filter(|it| self.conffiles.contains_key(*it));
        let conffiles = String::from_iter(shipped.map(|path| format!("{}\n", path.display())));
        let mut archive = Builder::new(to);
        for (name, text) in [("control", &self.control), ("conffiles", &conffiles)] {
            let mut header = Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o644);
            if !text.is_empty() {
                archive.append_data(&mut header, name, text.as_bytes())?;
            }
        }
        for entry in fs::read_dir(INFO)? {
            let path = entry?.path();
            if path.file_stem().is_some_and(|it| *it == *self.stem)
                && let Some(part) =
                    path.extension().filter(|it| *it != "list" && *it != "conffiles")
            {
                archive.append_path_with_name(&path, part)?;
            }
        }
        archive.finish()
    }

    fn write_files(&self, archive: &mut Builder<impl Write>) -> io::Result<()> {
        let parents =
            HashSet::<&Path>::from_iter(self.files.iter().filter_map(|(path, _)| path.parent()));
        // dpkg wants the links after the files that they lead to.
        let mut links = Vec::new();
        for (path, on_host) in &self.files {
            let md5 = self.conffiles.get(path).and_then(Option::as_ref);
            // The host may have a link where the package has a directory or a config file, as /lib is a link.
            let follows = parents.contains(path.as_path()) || md5.is_some();
            let found = match on_host.metadata() {
                Ok(target) if follows => target,
                _ => on_host.symlink_metadata()?,
            };
            let mut header = Header::new_gnu();
            let name = Path::new(".").join(path.strip_prefix("/").unwrap_or(path));
            header.set_metadata(&found);
            header.set_mode(header.mode()? & 0o7777);
            if found.is_symlink() {
                links.push((header, name, on_host.read_link()?));
            } else if found.is_file() {
                let is_edited = match md5 {
                    Some(md5) => hex::encode(Md5::digest(fs::read(on_host)?)) != *md5,
                    None => false,
                };
                let (size, content) = repack::content(on_host, is_edited)?;
                header.set_size(size);
                archive.append_data(&mut header, name, content)?;
            } else if found.is_dir() {
                archive.append_data(&mut header, name, io::empty())?;
            }
        }
        links
            .into_iter()
            .try_for_each(|(mut header, name, to)| archive.append_link(&mut header, name, to))
    }
}

/// Appends a member to an `ar` archive. Its header is written last, when its size is known.
fn member(
    file: &mut File,
    name: &str,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let header = |size: u64| format!("{name:<16}{:<12}{0:<6}{0:<6}{:<8}{size:<10}`\n", 0, 100644);
    let start = file.stream_position()?;
    file.write_all(header(0).as_bytes())?;
    let begin = file.stream_position()?;
    fill(file)?;
    let size = file.stream_position()? - begin;
    file.write_all(&b"\n"[..usize::from(size % 2 == 1)])?;
    file.seek(SeekFrom::Start(start))?;
    file.write_all(header(size).as_bytes())?;
    file.seek(SeekFrom::End(0)).map(drop)
}
