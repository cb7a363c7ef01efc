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
        let files = host.packages()?.files(name).await?;
        // A rollback removes the kernel that it is about to boot away from.
        let image = format!("/boot/vmlinuz-{kernel}");
        if self.undoing.is_none() && files.iter().any(|path| path.as_os_str() == &*image) {
            let message =
                format!("{name} is not removed, because it holds the running kernel, {kernel}");
            return Err(Problem::new(Reason::Protected, message)
                .advise("Boot another kernel first, or drop the entry."));
        }
        service::check_package(host, critical, name, &files).await
    }
}
