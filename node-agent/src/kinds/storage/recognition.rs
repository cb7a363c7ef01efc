//! Decides whether a live mount is the one that a row of fstab describes.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{device, fstab::Row};
use crate::{
    host::{
        Host,
        mount_table::{self, Mounted},
    },
    kinds::{contract::Cx, paths, procedure::Step},
    model::{Problem, Raw},
};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memo {
    /// Our last mount, both as declared and as the kernel showed it. A helper such as mount.efs
    /// mounts another source and type than it is given.
    made: Option<(Name, Name)>,
    /// A boot ID, and the digests of the options that the mount was made with, if fstab got newer
    /// options during that boot.
    pub older_options: Option<(String, Vec<String>)>,
    /// A boot ID, and the digests of the options that the mount had when fstab lost them during that boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_options: Option<(String, Vec<String>)>,
}

/// The source and the file system type of a mount.
type Name = (String, String);

/// Returns the step that records how the kernel shows the mount that has just been made from the row.
pub fn remember(cx: &Cx<'_>, row: &Row) -> Step {
    let (id, row) = (cx.id.clone(), row.clone());
    Step::call(move |cx| {
        let top = mount_table::read(cx.host)?.into_iter().rfind(|it| it.point == *row.path);
        // A device's name in the kernel may mean another disk after a boot.
        let top = top.filter(|it| !row.is_bind() && !device::is_named_by(&it.source));
        let made = top.map(|it| ((row.source, row.file_system), (it.source, it.file_system)));
        cx.records.borrow_mut().memos.edit().set(&id, Raw::of(&Memo { made, ..Memo::default() }));
        Ok(())
    })
}

/// Resolves the links in a path. An active mount point is not accessed, since a server that is down
/// would block the agent.
pub fn point_of(host: &dyn Host, table: &[Mounted], path: &Path) -> PathBuf {
    let is_mounted = |path: &Path| table.iter().any(|it| it.point == path);
    if is_mounted(path) {
        return path.components().collect();
    }
    let Some((parent, name)) = path.parent().zip(path.file_name()) else {
        return paths::resolve(host, path).path;
    };
    let entry = paths::resolve(host, parent).path.join(name);
    if is_mounted(&entry) { entry } else { paths::resolve(host, &entry).path }
}

/// Drops the mounts at the point that a later mount on one of its parents has covered.
pub fn drop_covered(host: &dyn Host, table: &mut Vec<Mounted>, point: &Path) {
    let is_above = |it: &Mounted| it.point != point && point.starts_with(&it.point);
    let Some(cover) = table.iter().rposition(is_above) else { return };
    let Some(covered) = table[..cover].iter().rfind(|it| it.point == point) else { return };
    // A mount that was moved keeps its place in the table, so the order alone proves nothing.
    let device = |path: &Path| host.stat(path).map(|it| it.inode.0);
    let is_hidden = || {
        device(point).is_none_or(|it| {
            covered.device != table[cover].device && Some(it) == device(&table[cover].point)
        })
    };
    let is_made_again = table[cover..].iter().any(|it| it.point == point);
    if table[cover].point.parent().is_some() && (is_made_again || is_hidden()) {
        let later = table.split_off(cover);
        table.retain(|it| it.point != point);
        table.extend(later);
    }
}

/// Returns the first of the rows that describes `mounted`, ignoring options. `listed` are the rows
/// that fstab has for that mount point.
pub async fn first_mounted<'a>(
    cx: &mut Cx<'_>,
    rows: &'a [Row],
    listed: &[Row],
    mounted: &Mounted,
) -> Result<Option<&'a Row>, Problem> {
    let made = cx.records().memos.get::<Memo>(cx.id).made;
    let name = |row: &Row| (row.source.clone(), row.file_system.clone());
    let shown = (mounted.source.clone(), mounted.file_system.clone());
    for row in rows {
        let is_listed = listed.iter().any(|it| name(it) == name(row));
        if (!row.is_bind() && made == Some((name(row), shown.clone())))
            || (is_listed && may_be_shown_as(row, mounted))
            || is_mount_of(cx, row, mounted).await?
        {
            return Ok(Some(row));
        }
    }
    Ok(None)
}

/// Whether the boot may have made this mount from the row. These types show another source than they
/// are given.
fn may_be_shown_as(row: &Row, mounted: &Mounted) -> bool {
    let export = |source: &str| Some(source.rsplit_once(":/")?.1.trim_end_matches('/').to_owned());
    match (&*row.file_system, &*mounted.file_system) {
        ("efs", "nfs4") => Some(export(&row.source).unwrap_or_default()) == export(&mounted.source),
        ("lustre", "lustre") | ("ceph", "ceph") => export(&row.source) == export(&mounted.source),
        ("fuse", shown) => shown.starts_with("fuse"),
        // A FUSE helper may give its own name as the source.
        (declared, shown) if shown.starts_with("fuse.") => same_type(declared, shown),
        _ => false,
    }
}

async fn is_mount_of(cx: &mut Cx<'_>, row: &Row, mounted: &Mounted) -> Result<bool, Problem> {
    let host = cx.host;
    if row.is_bind() {
        let inode = |path: &Path| host.stat(path).map(|it| it.inode);
        return Ok(inode(row.source.as_ref()).is_some_and(|it| Some(it) == inode(&mounted.point)));
    } else if !same_type(&row.file_system, &mounted.file_system) {
        return Ok(false);
    } else if row.ignores_source()
        || row.source.trim_end_matches('/') == mounted.source.trim_end_matches('/')
    {
        return Ok(true);
    }
    let Some(source) = device::resolve(cx, &row.source).await? else {
        return Ok(false);
    };
    let says =
        |file: PathBuf, text: &str| host.lossy_text(&file).is_ok_and(|it| it.trim_end() == text);
    Ok(host.resolve(mounted.source.as_ref()).as_ref() == Some(&source)
        || says(device::details(&source).join("dev"), &mounted.device)
        || says(
            device::details(mounted.source.as_ref()).join("loop/backing_file"),
            &source.to_string_lossy(),
        ))
}

pub fn same_type(declared: &str, found: &str) -> bool {
    let family = |name: &str| match name {
        "nfs4" => "nfs".to_owned(),
        "smb3" => "cifs".to_owned(),
        "ntfs3" | "ntfs-3g" | "fuseblk" => "ntfs".to_owned(),
        other => other.trim_start_matches("fuse.").to_owned(),
    };
    declared == "auto" || family(declared) == family(found)
}

/// Returns a row that would make this mount again.
pub fn as_row(mounted: &Mounted, path: &str, table: &[Mounted]) -> Row {
    let is_outer = |it: &&Mounted| {
        it.device == mounted.device
            && it.point != mounted.point
            && Path::new(&mounted.root).starts_with(&it.root)
    };
    let outer = if mounted.root == "/" { None } else { table.iter().find(is_outer) };
    let (source, file_system, more) = match outer {
        Some(outer) => {
            let inside = mounted.root[outer.root.len()..].trim_start_matches('/');
            (outer.point.join(inside).to_string_lossy().into_owned(), "none".to_owned(), "bind")
        }
        None => {
            let own = mounted.options.split_once(',').map_or("", |(_, own)| own);
            (mounted.source.clone(), mounted.file_system.clone(), own)
        }
    };
    let options = format!("{},{more}", mounted.flags).trim_end_matches(',').to_owned();
    Row { source, path: path.to_owned(), file_system, options }
}
