//! Runs a file's `validate` command. The command gets a copy of the new file, in a mirror of the real
//! directories that is made of links. So it finds relative includes, and no other program sees the copy.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::{PermissionsExt, fchown},
    path::{Path, PathBuf},
    rc::Rc,
};

use hostconfig_crds::reason::Reason;

use super::{
    atomic, awaited,
    jobs::Job,
    paths::{self, Location},
    place::explain,
    platform, read,
    scratch::STAGING_NAME,
    systemd::Systemd,
};
use crate::{
    host::{
        command::{Command, Exit, Finished},
        files::FileChange,
    },
    model::{Doing, Problem},
};

/// The limit on the entries that are mirrored in one directory.
const MAX_ENTRIES: usize = 10_000;

pub struct Mirror {
    root: PathBuf,
    target: PathBuf,
    /// The path to which the caller writes the new content.
    pub copy: PathBuf,
}

impl Mirror {
    /// `root` must not exist yet.
    pub fn make(root: PathBuf, target: &Path) -> io::Result<Self> {
        let (mut real, mut copy) = (PathBuf::from("/"), root.clone());
        for next in paths::resolved(target)?.iter().skip(1) {
            Location::of(&copy)?.make_directory(0o755)?;
            let mirrored = paths::directory(&copy)?;
            let names =
                fs::read_dir(&real).into_iter().flatten().flatten().map(|it| it.file_name());
            for name in names.filter(|it| it != next && it != STAGING_NAME).take(MAX_ENTRIES) {
                rustix::fs::symlinkat(real.join(&name), &mirrored, &name)?;
            }
            real.push(next);
            copy.push(next);
        }
        Ok(Self { root, target: real, copy })
    }

    /// If the command's program is missing, the problem has the reason `unable`.
    pub async fn validate(
        &self,
        systemd: &Rc<Systemd>,
        command: &str,
        unable: Reason,
    ) -> Result<(), Problem> {
        let sha256 =
            async || read::copy_hashing(&mut read::reader(&self.copy)?, &mut io::sink()).await;
        let given = sha256().await.doing("read", &self.copy)?;
        let (copy, target) = (self.copy.to_string_lossy(), self.target.to_string_lossy());
        let label = &format!("the validation of {target}");
        let run = async |path: &str, cover: Option<(&str, &str)>| {
            awaited::run(systemd, Command { args: &[path], cover, label, ..Command::new(command) })
                .await
        };
        let blocked_by = |finished: &Finished| {
            let is_denied = !finished.succeeded() && finished.output.contains("Permission denied");
            if is_denied { platform::confinement() } else { None }
        };
        let mut finished = run(&copy, None).await?;
        // A confined program may read only its own paths, so it is shown the copy at the real one.
        if blocked_by(&finished).is_some() && self.target.is_file() && !self.target.is_symlink() {
            finished = run(&target, Some((&copy, &target))).await?;
        }
        // The mirror's name means nothing to the user, and differs from try to try.
        finished.output = finished.output.replace(&*self.root.to_string_lossy(), "");
        let advice = &blocked_by(&finished).map_or_else(
            || "The old file stays; correct the new content.".to_owned(),
            |module| format!(
                "The old file stays. {module} may be keeping the program from the copy that it was given: look for a denial in the node's kernel or audit log. If so, pipe the copy in, as in `cat \"$1\" | PROGRAM /dev/stdin`."
            ),
        );
        if finished.exit == Exit::Code(127) {
            let advice = "It names a program that the host lacks; correct it, or require that program's package.";
            return Err(finished.problem(unable, "validate", advice));
        }
        let finished = finished.or_problem(Reason::ValidationFailed, "validate", advice)?;
        if sha256().await.is_ok_and(|left| left == given) {
            return Ok(());
        }
        let cause = "validate changed the file that it was given, so what it accepted is not what is declared";
        let advice = "The old file stays; make the command only check.";
        Err(Problem::new(Reason::ValidationFailed, cause)
            .advise(advice)
            .with_output(&finished.output))
    }
}

impl Drop for Mirror {
    fn drop(&mut self) {
        // Whatever can't be removed now is removed with the rest of the batch.
        let _ = fs::remove_dir_all(&self.root);
    }
}

/// Validates content for a plan. The mirror is under /run, because a plan may write nowhere else.
pub async fn validate_for_plan(
    systemd: &Rc<Systemd>,
    change: &FileChange,
    content: &[u8],
    command: &str,
) -> Result<(), Problem> {
    struct RemovedOnDrop(Job);
    impl Drop for RemovedOnDrop {
        fn drop(&mut self) {
            self.0.remove();
        }
    }
    let (job, path) = (RemovedOnDrop(Job::reserve("plan")?), &change.path);
    let private = job.0.file("private");
    atomic::make_private(&private)?;
    let mirror =
        Mirror::make(private.join("mirror"), path).map_err(|error| explain(path, error))?;
    let write = || {
        let mut file = atomic::create_private(&mirror.copy)?;
        file.write_all(content)?;
        fchown(&file, Some(change.uid), Some(change.gid))?;
        file.set_permissions(Permissions::from_mode(change.mode))
    };
    write().doing("write", &mirror.copy)?;
    mirror.validate(systemd, command, Reason::CheckError).await
}
