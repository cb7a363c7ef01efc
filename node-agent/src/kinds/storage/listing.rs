//! The lines of fstab for one mount point, however they spell its path.

use std::path::{Path, PathBuf};

use hostconfig_edit::Undo;

use super::{
    boot_order, device,
    fstab::{self, Fstab, Row},
    options,
    recognition::{point_of, same_type},
};
use crate::{host::mount_table::Mounted, kinds::contract::Cx, model::Problem};

pub struct Listing {
    pub fstab: Fstab,
    /// The rows for the mount point, before any edit. systemd uses the first.
    pub rows: Vec<Row>,
    /// The other mounts' rows, each with its mount point.
    others: Vec<(PathBuf, Row)>,
    point: PathBuf,
}

impl Listing {
    pub fn read(cx: &mut Cx<'_>, table: &[Mounted], point: &Path) -> Result<Self, Problem> {
        let fstab = Fstab::read(cx)?;
        let (mut rows, mut others) = (Vec::new(), Vec::new());
        for row in fstab.rows() {
            if row.path.starts_with('/') && row.file_system != "swap" {
                let path = Path::new(&row.path);
                // Don't resolve a path on another network mount, since a server that is down would
                // block the agent.
                let is_served = table.iter().any(|it| {
                    boot_order::is_remote_type(&it.file_system)
                        && path.starts_with(&it.point)
                        && !point.starts_with(&it.point)
                });
                let its = if is_served { path.to_owned() } else { point_of(cx.host, table, path) };
                if its == point { rows.push(row) } else { others.push((its, row)) }
            }
        }
        Ok(Self { fstab, rows, others, point: point.to_owned() })
    }

    /// Makes the wanted row the only line for the mount point, or removes all its lines if no row is wanted.
    pub async fn declare(
        &mut self,
        cx: &mut Cx<'_>,
        table: &[Mounted],
        wanted: Option<&Row>,
    ) -> Result<(), Problem> {
        let Some(row) = wanted else {
            return pattern(self.rows.iter()).map_or(Ok(()), |it| self.fstab.set(it, None, None));
        };
        let device =
            if row.is_of_device() { device::resolve(cx, &row.source).await? } else { None };
        let line = boot_order::for_boot(cx.host, row, device.as_deref(), &self.others, table)
            .line(if row.is_of_device() { 2 } else { 0 });
        self.set_line(row, line)
    }

    /// Returns the first line for the mount point, as it is written.
    pub fn line(&self) -> Result<Option<String>, Problem> {
        pattern(self.rows.iter()).map_or(Ok(None), |it| self.fstab.line(&it))
    }

    /// Makes `line`, which is for `row`, the only line for the mount point.
    pub fn set_line(&mut self, row: &Row, line: String) -> Result<(), Problem> {
        let inner = self.others.iter().find(|(point, _)| point.starts_with(&self.point));
        let above = pattern(inner.into_iter().map(|(_, row)| row));
        self.fstab.set(
            pattern(self.rows.iter().chain([row])).unwrap_or_default(),
            Some(line),
            above,
        )
    }

    /// Whether fstab, before our edits, already mounts this row at boot.
    pub async fn mounts_at_boot(&self, cx: &mut Cx<'_>, wanted: &Row) -> Result<bool, Problem> {
        let [row] = &self.rows[..] else { return Ok(false) };
        Ok((wanted.is_bind() || same_type(&row.file_system, &wanted.file_system))
            && options::are_same(row, wanted)
            && wanted
                .options
                .split_terminator(',')
                .all(|it| it == "defaults" || it == "rw" || row.has(it))
            && !row.has("x-systemd.automount")
            && (row.ignores_source()
                || row.source == wanted.source
                || device::is_same(cx, &row.source, &wanted.source).await?))
    }

    /// Undoes our edits. Returns true if someone else has listed the mount point since, which makes
    /// the mount theirs. `first` are the rows from before our edits, if they are known.
    pub fn revert(
        &mut self,
        undos: &[Undo],
        first: Option<&[Row]>,
        ours: &[Row],
    ) -> Result<bool, Problem> {
        let is_ours = |row: &Row| {
            let is_made_from = |it: &Row| it.source == row.source && options::are_same(it, row);
            row.has("nofail") && ours.iter().any(is_made_from)
        };
        let is_theirs = first
            .is_some_and(|first| self.rows.iter().any(|row| !first.contains(row) && !is_ours(row)));
        // Don't put an older line back where it would replace someone else's line.
        if !is_theirs || self.rows.iter().any(is_ours) {
            self.fstab.revert(undos)?;
        }
        Ok(is_theirs)
    }
}

/// Returns a pattern for the lines that spell their mount point as one of the rows does.
fn pattern<'a>(rows: impl Iterator<Item = &'a Row>) -> Option<String> {
    let paths = Vec::from_iter(rows.map(|it| fstab::pattern(&it.path)));
    (!paths.is_empty()).then(|| format!(r"^\s*[^#\s]\S*\s+({})(\s|$)", paths.join("|")))
}
