//! What a config can declare about a host. Doc comments here are the `kubectl explain` manual.

mod accounts;
mod ca_certificate;
mod common;
mod declare;
mod file;
mod file_edit;
mod kernel_arguments;
mod kernel_module;
mod mount;
mod package;
mod repository;
mod script;
mod service;
mod sources;
mod swap;
mod sysctl;

pub use hostconfig_edit::MergeFormat;

pub(crate) use self::declare::{Entry, Rules};
pub use self::{
    accounts::{Group, User},
    ca_certificate::CaCertificate,
    common::{Common, Disruption, Presence, RemovalPolicy},
    file::{File, FileType},
    file_edit::{FileEdit, LineEdit, Merge},
    kernel_arguments::KernelArguments,
    kernel_module::{KernelModule, ModuleState},
    mount::{Mount, MountState},
    package::{Package, PackageSource},
    repository::Repository,
    script::{EnvVar, Script},
    service::{DropIn, Service, ServiceState},
    sources::{ContentSource, KeyRef, ObjectRef, RemoteSource, Source, SourcedField},
    swap::Swap,
    sysctl::Sysctl,
};
use crate::{
    kinds::{Kind, with_kinds},
    reference::ResourceId,
};

macro_rules! entries {
    ($(
        $(#[$doc:meta])*
        $kind:ident($type:ident) in $list:ident $list_json:tt by $key:ident $key_json:tt;
    )*) => {$(
        impl Entry for $type {
            fn key(&self) -> &String {
                &self.$key
            }

            fn id(&self) -> ResourceId {
                ResourceId::new(Kind::$kind, &self.$key)
            }

            fn common(&self, index: usize) -> Common<'_> {
                $type::common(self, index)
            }
        }
    )*};
}
with_kinds!(entries);
