//! Every link within the repository leads to a file, and to a heading in it. `make check-links` fetches the others.

use std::{
    fs,
    path::{Path, PathBuf},
};

fn pages(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).expect("it is a folder").flatten().map(|entry| entry.path()) {
        let is_output = ["target", "dist", ".git"].iter().any(|name| path.ends_with(name));
        if path.is_dir() && !is_output {
            found.extend(pages(&path));
        } else if path.extension().is_some_and(|it| it == "md") {
            found.push(path);
        }
    }
    found
}

/// The page without its fenced blocks.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).expect("the page is text").split("```").step_by(2).collect()
}

fn links(page: &Path) -> Vec<String> {
    let without_code = String::from_iter(prose(page).split('`').step_by(2));
    let targets = without_code.split("](").skip(1).filter_map(|rest| rest.split_once(')'));
    targets.map(|(target, _)| target.to_owned()).filter(|it| !it.contains("://")).collect()
}

/// The anchors that GitHub makes of the page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere_and_every_page_of_the_manual_is_linked() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().canonicalize().unwrap();
    let (mut unlinked, mut broken) = (pages(&root.join("docs")), Vec::new());
    assert!(unlinked.len() > 20);
    for page in pages(&root) {
        for link in links(&page) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            match target.canonicalize() {
                Ok(target)
                    if anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor) =>
                {
                    unlinked.retain(|it| *it != target || *it == page);
                }
                _ => broken.push(format!("{}: {link}", page.display())),
            }
        }
    }
    assert!(broken.is_empty() && unlinked.is_empty(), "{broken:#?} {unlinked:#?}");
}
