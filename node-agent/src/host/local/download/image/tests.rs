//! Links and hidden entries, in layers that are made by hand. Whiteouts need root, so the lab tests those.

use std::{io::Read, process::Command};

use tempfile::TempDir;

use super::{content, layers::Layers};
use crate::host::{archives::Shape, local::cri::images::Mount};

/// The script fills the layers `upper` and `lower`.
fn layers(script: &str) -> (TempDir, Layers) {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("mkdir upper lower; {script}");
    assert!(
        Command::new("sh").args(["-ec", &script]).current_dir(&folder).status().unwrap().success()
    );
    let roots = ["upper", "lower"].map(|it| folder.path().join(it)).into();
    (folder, Layers { roots, opaque: "user.overlay.opaque" })
}

/// Gives the content itself in place of its digest.
fn save(content: &mut dyn Read) -> std::io::Result<String> {
    std::io::read_to_string(content).map(|it| it.trim().to_owned())
}

fn tree(layers: &Layers, path: &str) -> Result<String, String> {
    let listing = content::tree(layers, path, &mut save).map_err(|it| it.to_string())?;
    let entries = listing.0.into_iter().map(|(name, (shape, _))| match shape {
        Shape::Directory => format!("{name}/"),
        Shape::File(content) => format!("{name}={content}"),
        Shape::Link(target) => format!("{name}>{target}"),
    });
    Ok(Vec::from_iter(entries).join(" "))
}

#[test]
fn a_link_is_followed_inside_the_image_and_never_to_the_host() {
    let (_folder, layers) = layers(
        "mkdir lower/etc upper/bin; echo image >lower/etc/passwd; echo host >beside; cd upper
        ln -s /etc/passwd absolute; ln -s ../../../../../../etc/passwd bin/up; ln -s bin sbin
        ln -s ../beside out; ln -s $PWD/../beside host; ln -s loop loop",
    );
    let file = |path| content::file(&layers, path, &mut save).map_err(|it| it.to_string());
    for path in ["/absolute", "/bin/up", "/sbin/up"] {
        assert_eq!(file(path).as_deref(), Ok("image"), "{path}");
    }
    for path in ["/out", "/host", "/loop", "/absolute/below"] {
        assert_eq!(file(path).unwrap_err(), "does not exist", "{path}");
    }
    assert_eq!(file("/sbin").unwrap_err(), "is not a regular file");
}

#[test]
fn an_upper_layer_hides_what_it_replaces() {
    let (_folder, layers) = layers(
        "mkdir -p lower/both lower/was-directory upper/both upper/was-link; ln -s both lower/was-link
        echo old | tee lower/both/a lower/both/b >lower/was-directory/c
        echo new | tee upper/both/a >upper/was-directory",
    );
    let expected = "both/ both/a=new both/b=old was-directory=new was-link/";
    assert_eq!(tree(&layers, "/").as_deref(), Ok(expected));
    assert_eq!(tree(&layers, "/was-link").unwrap_err(), "is empty");
}

#[test]
fn the_links_of_a_tree_mean_on_the_host_what_they_mean_in_a_container() {
    let (_folder, layers) = layers(
        "mkdir -p lower/app/bin lower/a lower/b; echo x >lower/app/x; echo y >lower/y; cd lower
        ln -s ../x app/bin/kept; ln -s /app/x app/bin/absolute; ln -s ../y app/copied; ln -s /app app/top
        ln -s /app a/directory; ln -s /proc/mounts b/dangling",
    );
    let expected = "bin/ bin/absolute>../x bin/kept>../x copied=y top>. x=x";
    assert_eq!(tree(&layers, "/a/directory").as_deref(), Ok(expected));
    assert!(tree(&layers, "/a").unwrap_err().contains("outside `imagePath`"));
    assert!(tree(&layers, "/b").unwrap_err().contains("is not in the image"));
}

#[test]
fn layers_on_a_block_device_are_not_read() {
    let mount = Mount { kind: "ext4".into(), source: "/dev/mapper/pool".into(), options: vec![] };
    assert!(Layers::of(&[mount]).is_none());
}
