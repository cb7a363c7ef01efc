//! Refuses to remove a package that the node runs on, whatever its name is.

use hostconfig_crds::reason::Reason;

use super::desired::Package;
use crate::{
    host::Host,
    kinds::service,
    model::{CriticalUnits, Problem},
};

impl Package {
    pub(super) async fn check_removal(
        &self,
        host: &dyn Host,
        critical: &CriticalUnits,
    ) -> Result<(), Problem> {
        let (name, kernel) = (&self.name, host.facts().host.kernel);
        let one_version = self.version.as_ref().map(|version| format!("{name}-{version}"));
        let files = host.packages()?.files(one_version.as_ref().unwrap_or(name)).await?;
        let of_kernel =
            [format!("/boot/vmlinuz-{kernel}"), format!("/lib/modules/{kernel}/kernel")];
        if files.iter().any(|path| of_kernel.iter().any(|it| path.to_string_lossy().ends_with(it)))
        {
            let message =
                format!("{name} is not removed, because it holds the running kernel, {kernel}");
            let problem = Problem::new(Reason::Protected, message)
                .advise("Boot another kernel first, or drop the entry.");
            // A rollback goes on without this step, and takes it again after its reboot.
            return Err(if self.undoing.is_some() { problem.permanent() } else { problem });
        }
        service::check_package(host, critical, name, &files).await
    }
}
