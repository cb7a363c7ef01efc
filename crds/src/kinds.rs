//! The one table of resource kinds, which makes [`Kind`] and the lists of the spec and the revision.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};

/// Calls the macro `$make` with the table. A row reads:
///
/// ```text
/// /// The list's entry in `kubectl explain`.
/// Variant(TypeInResources) in list_field "listInJson" by key_field "keyInJson";
/// ```
///
/// The rows' order is the one in which resources apply where no edge decides.
macro_rules! with_kinds {
    ($make:ident) => {
        $make! {
            /// Certificate authorities for the host to trust.
            CaCertificate(CaCertificate) in ca_certificates "caCertificates" by name "name";
            /// Where packages come from.
            Repository(Repository) in repositories "repositories" by name "name";
            /// Packages to install, pin or remove.
            Package(Package) in packages "packages" by name "name";
            /// Kernel modules to load or block.
            KernelModule(KernelModule) in kernel_modules "kernelModules" by name "name";
            /// File systems, mounted now and at every boot.
            Mount(Mount) in mounts "mounts" by path "path";
            /// Local groups.
            Group(Group) in groups "groups" by name "name";
            /// Local users, and their SSH keys.
            User(User) in users "users" by name "name";
            /// Files, directories and symbolic links.
            File(File) in files "files" by path "path";
            /// Changes to parts of files that something else owns.
            FileEdit(FileEdit) in file_edits "fileEdits" by name "name";
            /// Kernel parameters.
            Sysctl(Sysctl) in sysctls "sysctls" by name "name";
            /// Swap files and devices.
            Swap(Swap) in swap "swap" by path "path";
            /// Arguments on the kernel's command line.
            KernelArgument(KernelArguments) in kernel_arguments "kernelArguments" by name "name";
            /// Scripts, for changes that no other kind can make.
            Script(Script) in scripts "scripts" by name "name";
            /// systemd units.
            Service(Service) in services "services" by name "name";
        }
    };
}
pub(crate) use with_kinds;

macro_rules! kind {
    ($(
        $(#[$doc:meta])*
        $kind:ident($type:ident) in $list:ident $list_json:tt by $key:ident $key_json:tt;
    )*) => {
        /// The kinds of resource, in the order that applies where no edge decides.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(EnumString, IntoStaticStr, VariantArray)]
        #[serde(rename_all = "camelCase")]
        #[strum(serialize_all = "camelCase")]
        pub enum Kind {
            $($kind,)*
            /// What a `files` entry puts inside its directory.
            Tree,
            /// The paths that a `files` entry with `glob` or `recursive` matches.
            Glob,
            /// The frozen set of `updates`.
            Updates,
            /// The reboot that `updates` gives a host which asks for one.
            Reboot,
        }

        impl Kind {
            /// The kinds that have a list in a spec.
            pub const ALL: &'static [Self] = &[$(Self::$kind),*];

            /// The field of the spec that lists resources of this kind, as users write it.
            pub fn list_field(self) -> &'static str {
                match self {
                    $(Self::$kind => $list_json,)*
                    Self::Tree | Self::Glob => self.listed_as().list_field(),
                    Self::Updates | Self::Reboot => "updates",
                }
            }

            /// The field that identifies a resource in its list, as users write it.
            pub fn key_field(self) -> &'static str {
                match self {
                    $(Self::$kind => $key_json,)*
                    Self::Tree | Self::Glob => self.listed_as().key_field(),
                    Self::Updates | Self::Reboot => "",
                }
            }
        }
    };
}
with_kinds!(kind);

impl Kind {
    /// The kinds that a node may have records of.
    pub const RECORDED: &'static [Self] = Self::VARIANTS;

    pub fn listed_as(self) -> Self {
        match self {
            Self::Tree | Self::Glob => Self::File,
            listed => listed,
        }
    }

    /// The key that a reference to this kind uses.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_has_the_same_name_in_references_and_in_ids() {
        for &kind in Kind::RECORDED {
            assert_eq!(serde_json::json!(kind), kind.as_str());
            assert_eq!(kind.as_str().parse(), Ok(kind));
        }
    }
}
