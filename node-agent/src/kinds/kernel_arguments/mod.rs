//! Arguments on the kernel's command line. New ones are tried for one boot, and become the default
//! only once the node runs with them.

mod entries;
mod goal;
mod grub;
mod grub_defaults;
mod grub_menu;
mod initrdless;
mod kind;
mod loader;

pub use self::kind::KernelArguments;
