//! Copies a file or a directory out of an image's layers.

use std::{
    fs::File,
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use hostconfig_crds::reason::Reason;

use super::layers::{Layers, Node};
use crate::{
    host::archives::{Listing, Shape, inner_name},
    model::Problem,
};

/// Keeps a file's content, and returns its SHA-256.
pub type Save<'a> = &'a mut dyn FnMut(&mut dyn Read) -> io::Result<String>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("does not exist")]
    Missing,
    #[error("is not a regular file")]
    NotFile,
    #[error("is not a directory")]
    NotDirectory,
    #[error("is empty")]
    Empty,
    #[error("is refused, and nothing is taken from it: {0}")]
    Refused(String),
    #[error("can't be copied: {0}")]
    Io(#[from] io::Error),
}

impl Error {
    pub fn explain(self, image: &str, path: &str) -> Problem {
        let message = format!("{path} in the image {image} {self}");
        let (reason, advice) = match self {
            Self::Missing | Self::Empty => (Reason::MemberNotFound, "Correct `imagePath`."),
            Self::NotFile | Self::NotDirectory => {
                (Reason::MemberNotFound, "Correct `imagePath` or `type`.")
            }
            Self::Refused(_) => {
                (Reason::ArchiveRefused, "Choose another `imagePath`, or rebuild the image.")
            }
            Self::Io(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                (Reason::DownloadFailed, "Raise the chart's `downloads.maxBytes`.")
            }
            Self::Io(error) => {
                return Problem::io(format_args!("copy {path} from the image {image}"), error);
            }
        };
        let problem = Problem::new(reason, message).advise(advice);
        if reason == Reason::ArchiveRefused { problem.permanent() } else { problem }
    }
}

pub fn file(layers: &Layers, path: &str, save: Save<'_>) -> Result<String, Error> {
    match layers.resolve(path.as_ref())?.ok_or(Error::Missing)? {
        (_, Node::File(source, _)) => Ok(save(&mut File::open(source)?)?),
        _ => Err(Error::NotFile),
    }
}

pub fn tree(layers: &Layers, path: &str, save: Save<'_>) -> Result<Listing, Error> {
    let (top, node) = layers.resolve(path.as_ref())?.ok_or(Error::Missing)?;
    let Node::Directory(directories, _) = node else { return Err(Error::NotDirectory) };
    let (mut listing, mut pending) = (Listing::default(), vec![(PathBuf::new(), directories)]);
    while let Some((parent, directories)) = pending.pop() {
        for name in Layers::names(&directories)? {
            let Some(mut node) = layers.entry(&directories, &name)? else { continue };
            let inner = parent.join(name);
            let name = text(&inner)?;
            inner_name(&name, 0).map_err(Error::Refused)?;
            if let Node::Link(target) = &node
                && !stays_inside(&parent, target)
            {
                node = replace_link(layers, &top, &inner, target)?;
            }
            let (shape, mode) = match node {
                Node::Directory(directories, mode) => {
                    pending.push((inner, directories));
                    (Shape::Directory, mode)
                }
                Node::File(source, mode) => (Shape::File(save(&mut File::open(source)?)?), mode),
                Node::Link(target) => (Shape::Link(text(&target)?), 0o755),
                Node::Special => {
                    return Err(Error::Refused(format!("{name:?} is a device or a pipe")));
                }
            };
            listing.add(name, shape, mode).map_err(Error::Refused)?;
        }
    }
    listing.check().map_err(Error::Refused)?;
    if listing.0.is_empty() { Err(Error::Empty) } else { Ok(listing) }
}

fn text(name: &Path) -> Result<String, Error> {
    let text = name.to_str().map(str::to_owned);
    text.ok_or_else(|| Error::Refused(format!("the name {name:?} is not UTF-8")))
}

/// Whether a link in the tree's directory `parent` means the same wherever the tree is put.
fn stays_inside(parent: &Path, target: &Path) -> bool {
    let parts = || target.components().filter(|it| *it != Component::CurDir);
    let ups = parts().take_while(|it| *it == Component::ParentDir).count();
    ups <= parent.components().count()
        && parts().skip(ups).all(|it| matches!(it, Component::Normal(_)))
}

/// On the host, this link would lead to something else than in a container. It becomes a relative link if it
/// ends inside the tree at `top`, and a copy if it ends at a file elsewhere in the image.
fn replace_link(layers: &Layers, top: &Path, link: &Path, target: &Path) -> Result<Node, Error> {
    let refused =
        |why| Err(Error::Refused(format!("the link {link:?} leads to {target:?}, which {why}")));
    let Some((real, node)) = layers.resolve(&top.join(link))? else {
        return refused("is not in the image");
    };
    match (real.strip_prefix(top), node) {
        (Ok(inside), _) => {
            let ups = link.components().skip(1).map(|_| Component::ParentDir);
            let target = PathBuf::from_iter(ups.chain(inside.components()));
            Ok(Node::Link(if target.as_os_str().is_empty() { ".".into() } else { target }))
        }
        (_, file @ Node::File(..)) => Ok(file),
        _ => refused("is outside `imagePath`, and is not a regular file"),
    }
}
