//! The reasons that an agent reports. `docs/reference/node-reasons.md` says what to do about each.

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray,
)]
pub enum Reason {
    // A config, or the node as a whole.
    Converged,
    Audited,
    InSync,
    DriftFound,
    Removed,
    Applying,
    Paused,
    Suspended,
    Conflict,
    WaitingForRevision,
    WaitingForKey,
    WaitingForDrain,
    WaitingForDependency,
    Rebooting,
    RebootRequired,
    RebootLimit,
    RebootFailed,
    HealthChecking,
    HealthCheckFailed,
    PreconditionFailed,
    NodeUnhealthy,
    InvalidSpec,
    TemplateError,
    AgentTooOld,
    StateDamaged,
    StateTooNew,
    StateLocked,
    // Any resource.
    Blocked,
    Queued,
    Contested,
    NotConverged,
    Unsupported,
    Protected,
    Skipped,
    HostError,
    DiskFull,
    ReadOnlyFilesystem,
    CommandFailed,
    TimedOut,
    UnknownUser,
    // Packages.
    WaitingForPackageLock,
    PackageLockTimeout,
    PackageNotFound,
    VersionNotFound,
    AmbiguousPackage,
    PackageHeld,
    WouldRemovePackages,
    PackageDatabaseBroken,
    PackageFailed,
    // Files.
    NotFound,
    WrongType,
    DirectoryNotEmpty,
    Immutable,
    ValidationFailed,
    ParseError,
    DownloadFailed,
    DigestMismatch,
    MemberNotFound,
    // The kernel.
    ValueRefused,
    ModuleNotFound,
    ModuleBuiltIn,
    ModuleInUse,
    // Services.
    UnitNotFound,
    UnitInvalid,
    UnitMasked,
    UnitFailed,
    UnitStatic,
    SocketActivated,
    Settling,
    // Scripts.
    ScriptFailed,
    CheckError,
    CheckStillFails,
    Interrupted,
    BackgroundRunning,
    BackgroundExited,
    // Several kinds of resource.
    FileBusy,
    RefreshFailed,
    WriteOnly,
    Overridden,
    PackageExcluded,
    // Rolling back.
    Confirming,
    Unconfirmed,
    RollingBack,
    RolledBack,
    NotUndone,
    StaticPodFailed,
    // Trees, mounts, swap, accounts and the boot.
    ArchiveRefused,
    WrongPackage,
    InUse,
    MountFailed,
    DeviceNotBlank,
    KubeletRefusesSwap,
    IdTaken,
    BootFailed,
    // Patching, and one-off work.
    PassedOver,
    Ran,
    // The program that owns a setting does not have the declared value.
    NotInEffect,
    LoginRefused,
    RerunUndecided,
}

impl Reason {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
