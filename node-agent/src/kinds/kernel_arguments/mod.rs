//! Arguments on the kernel's command line. New ones are tried for one boot, and become the default
//! only once the node runs with them. A new kernel gets the same trial boot.

mod entries;
mod goal;
mod grub;
mod grub_defaults;
mod grub_menu;
mod initrdless;
mod kernel_menu;
mod kind;
mod loader;

pub use self::{kernel_menu::KernelMenu, kind::KernelArguments};
