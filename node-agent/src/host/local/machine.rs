//! [`Host`] and [`HostMut`] for this machine.

use std::{
    fs, io,
    net::IpAddr,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use futures::FutureExt;
use hostconfig_crds::{host_state::HostChange, reason::Reason};

use super::{
    accounts::Accounts,
    atomic, awaited, cri, download, facts, guard,
    jobs::Job,
    journald::Journald,
    logind::Logind,
    mirror, mount_points, names, network, paths, place, platform, read, rows,
    scratch::{Scratch, SharedFolders},
    staging::LocalStaging,
    systemd::Systemd,
    threads, withheld,
};
use crate::{
    clock,
    host::{
        Host, HostMut, Later, LaterResult, RunningPod, RuntimeCondition, Staging, Transfer,
        archives::Listing,
        command::{Command, Finished, Progress, User},
        files::{FileChange, Found, Remote, Xattrs},
        packages::{Detect, PackageManager, PackageSupport},
        units::{Operation, ServiceDetails, Unit},
    },
    model::{
        Doing, Facts, NameQuery, Names, Now, Problem,
        places::{STAGING, STATE_DIRECTORY},
    },
};

pub struct Local {
    pub systemd: Rc<Systemd>,
    /// The facts as they were when the agent started.
    pub first_facts: Facts,
    boot_id: String,
    packages: PackageSupport,
    accounts: Accounts,
    folders: Rc<SharedFolders>,
    journald: Journald,
}

impl Local {
    pub fn open(detect: Detect) -> Self {
        let (facts, systemd) = (facts::read(), Rc::new(Systemd::default()));
        let packages = detect(&facts, Rc::new(systemd.clone()));
        Self {
            boot_id: facts::boot_id(),
            accounts: Accounts::new(systemd.clone()),
            folders: Rc::default(),
            journald: Journald::default(),
            first_facts: facts,
            packages,
            systemd,
        }
    }
}

impl Host for Local {
    fn now(&self) -> Now {
        clock::now()
    }

    fn boot_id(&self) -> &str {
        &self.boot_id
    }

    fn facts(&self) -> Facts {
        facts::read()
    }

    fn names(&self, query: &NameQuery) -> Names {
        names::look_up(query, &self.packages.native_architectures)
    }

    fn find(&self, path: &Path) -> io::Result<Option<Found>> {
        read::find(path)
    }

    fn find_holding(&self, all: &[(&Path, &[u8])]) -> Vec<Option<Found>> {
        rows::find_holding(all)
    }

    fn content(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        read::start_of(read::reader(path)?, limit)
    }

    fn sha256<'a>(&'a self, path: &'a Path) -> Later<'a, io::Result<String>> {
        Box::pin(read::sha256(path))
    }

    fn compute(&self, work: Box<dyn FnOnce() + Send>) -> Later<'_, ()> {
        threads::in_background(work).boxed_local()
    }

    fn free_bytes(&self, path: &Path) -> Option<u64> {
        rustix::fs::statvfs(path).ok().map(|it| it.f_bavail.saturating_mul(it.f_frsize))
    }

    fn is_being_written(&self, path: &Path) -> bool {
        place::is_being_written(path)
    }

    fn stat(&self, path: &Path) -> Option<Found> {
        fs::metadata(path).ok().map(|metadata| read::describe(&metadata))
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        read::start_of(read::follow(path)?, limit)
    }

    fn list(&self, directory: &Path) -> Box<dyn Iterator<Item = PathBuf>> {
        Box::new(fs::read_dir(directory).into_iter().flatten().flatten().map(|it| it.path()))
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        paths::without_links(path).ok()
    }

    fn modified(&self, path: &Path) -> Option<jiff::Timestamp> {
        path.symlink_metadata().and_then(|it| it.modified()).ok()?.try_into().ok()
    }

    fn xattrs(&self, path: &Path) -> Xattrs {
        super::atomic::read_xattrs(path).unwrap_or_default()
    }

    fn is_mount_point_locked(&self, point: &Path) -> Option<bool> {
        mount_points::is_locked(point)
    }

    fn user<'a>(&'a self, name: &'a str) -> LaterResult<'a, User> {
        self.accounts.user(name).boxed_local()
    }

    fn uid<'a>(&'a self, name: &'a str) -> LaterResult<'a, u32> {
        self.accounts.uid(name).boxed_local()
    }

    fn gid<'a>(&'a self, name: &'a str) -> LaterResult<'a, u32> {
        self.accounts.gid(name).boxed_local()
    }

    fn forget_accounts(&self, all: bool) {
        self.accounts.forget(all);
    }

    fn unit<'a>(&'a self, name: &'a str) -> LaterResult<'a, Unit> {
        self.systemd.unit(name).boxed_local()
    }

    fn details<'a>(&'a self, unit: &'a Unit) -> LaterResult<'a, ServiceDetails> {
        self.systemd.details(unit).boxed_local()
    }

    fn unit_file_state<'a>(&'a self, unit: &'a Unit) -> LaterResult<'a, String> {
        self.systemd.query("GetUnitFileState", &unit.id).boxed_local()
    }

    fn unit_names(&self) -> LaterResult<'_, Vec<String>> {
        self.systemd.unit_names().boxed_local()
    }

    fn is_stopping(&self) -> Later<'_, Option<bool>> {
        Box::pin(async {
            match Logind::if_running().await {
                Some(logind) if logind.is_shutting_down().await => Some(true),
                _ => self.systemd.is_stopping().await,
            }
        })
    }

    fn packages(&self) -> Result<&dyn PackageManager, Problem> {
        self.packages.manager.as_deref().map_err(Problem::clone)
    }

    fn run<'a>(&'a self, command: Command<'a>) -> LaterResult<'a, Finished> {
        awaited::run(&self.systemd, command).boxed_local()
    }

    fn validate<'a>(
        &'a self,
        change: &'a FileChange,
        content: &'a [u8],
        command: &'a str,
    ) -> LaterResult<'a, ()> {
        mirror::validate_for_plan(&self.systemd, change, content, command).boxed_local()
    }

    fn socket_listener<'a>(&'a self, socket: &'a Path) -> Later<'a, Option<u32>> {
        Box::pin(async move {
            let stream = tokio::net::UnixStream::connect(socket).await.ok()?;
            stream.peer_cred().ok()?.pid()?.try_into().ok()
        })
    }

    fn runtime_status<'a>(
        &'a self,
        socket: &'a str,
    ) -> Later<'a, Result<Vec<RuntimeCondition>, String>> {
        cri::status(socket).boxed_local()
    }

    fn runtime_version<'a>(
        &'a self,
        socket: &'a str,
    ) -> Later<'a, Result<(String, String), String>> {
        cri::version(socket).boxed_local()
    }

    fn addresses(&self) -> io::Result<Vec<(String, IpAddr, u8)>> {
        let all = if_addrs::get_if_addrs()?.into_iter().filter(|it| !it.is_link_local());
        let describe = |it: if_addrs::Interface| match it.addr {
            if_addrs::IfAddr::V4(address) => (it.name, address.ip.into(), address.prefixlen),
            if_addrs::IfAddr::V6(address) => (it.name, address.ip.into(), address.prefixlen),
        };
        Ok(all.map(describe).collect())
    }

    fn try_new_pod<'a>(&'a self, socket: &'a str) -> Later<'a, Result<(), String>> {
        cri::try_new_pod(socket).boxed_local()
    }

    fn running_pod<'a>(
        &'a self,
        socket: &'a str,
        namespace: &'a str,
        name: &'a str,
    ) -> Later<'a, Result<Option<RunningPod>, String>> {
        cri::running_pod(socket, namespace, name).boxed_local()
    }
}

impl HostMut for Local {
    fn staging(&self, size: usize) -> Box<dyn Staging> {
        let home = Path::new(STATE_DIRECTORY).join(STAGING);
        let scratch = Scratch::new(home, self.folders.clone(), size);
        Box::new(LocalStaging::new(self.systemd.clone(), scratch))
    }

    fn download(&self, remote: &Remote, suffix: &str) -> Box<dyn Transfer> {
        Box::new(download::file(remote.clone(), suffix))
    }

    fn unpack(&self, archive: &Remote, strip: usize) -> Box<dyn Transfer<Arc<Listing>>> {
        Box::new(download::tree(archive.clone(), strip))
    }

    fn write_setting(&self, path: &Path, value: &str) -> io::Result<()> {
        fs::write(path, value)
    }

    fn lock_mount_point(&self, point: &Path, is_locked: bool) -> io::Result<()> {
        mount_points::set_locked(point, is_locked)
    }

    fn remove_link(&self, path: &Path) -> Result<(), Problem> {
        fs::remove_file(path).doing("remove", path)?;
        atomic::sync_directory(path.parent().unwrap_or(path)).doing("sync", path)
    }

    fn operate<'a>(&'a self, operation: Operation, unit: &'a str) -> LaterResult<'a, ()> {
        self.systemd.operate(operation, unit).boxed_local()
    }

    fn daemon_reload(&self) -> LaterResult<'_, ()> {
        Box::pin(async { if Systemd::is_running() { self.systemd.reload().await } else { Ok(()) } })
    }

    fn release_unit<'a>(&'a self, unit: &'a str) -> Later<'a, ()> {
        self.systemd.release(unit).boxed_local()
    }

    fn reboot(&self) -> LaterResult<'_, ()> {
        Box::pin(async {
            if !platform::lasts(Path::new(STATE_DIRECTORY)) {
                let message = format!(
                    "{STATE_DIRECTORY} is in memory, so the node would forget this reboot and repeat it for ever"
                );
                return Err(Problem::new(Reason::RebootFailed, message)
                    .advise("Mount a disk there, or drop `disruption: Reboot`."));
            }
            if let Some(logind) = Logind::if_running().await {
                return logind.reboot().await;
            }
            self.systemd.ask("StartUnit", &("reboot.target", "replace-irreversibly")).await
        })
    }

    fn poll_job<'a>(&'a self, job: &'a str) -> Later<'a, Progress> {
        Box::pin(async { Job::named(job).poll(&self.systemd).await })
    }

    fn stop_job<'a>(&'a self, job: &'a str) -> Later<'a, ()> {
        Box::pin(async { Job::named(job).stop(&self.systemd).await })
    }

    fn forget_job(&self, job: &str) {
        Job::named(job).remove();
    }

    fn arm_guard(&self, checkpoint_bytes: u64) -> LaterResult<'_, ()> {
        guard::arm(&self.systemd, checkpoint_bytes).boxed_local()
    }

    fn forget_way_back(&self) {
        // The directory is usually missing, and any that stays is deleted after the next trial.
        let _ = std::fs::remove_dir_all(crate::host::package_files::WAY_BACK);
    }

    fn release_reserve(&self) {
        guard::release_reserve();
    }

    fn disarm_guard(&self) -> LaterResult<'_, ()> {
        guard::disarm(&self.systemd).boxed_local()
    }

    fn save_network(&self, replaces: bool) -> LaterResult<'_, ()> {
        network::save(&self.systemd, replaces).boxed_local()
    }

    fn restore_network(&self) -> LaterResult<'_, Vec<String>> {
        network::restore(&self.systemd).boxed_local()
    }

    fn log_change(&self, change: &HostChange) {
        self.journald.write(change);
    }

    fn keep_output(&self, path: &Path, output: &str) -> Result<(), Problem> {
        withheld::keep(path, output)
    }
}
