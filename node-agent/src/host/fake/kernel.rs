//! The kernel's modules and sysctls. Every module has one parameter, `size`.

use super::machine::Machine;

impl Machine {
    pub(super) fn install_kernel(&mut self) {
        for directory in ["/etc/modprobe.d", "/etc/modules-load.d", "/etc/sysctl.d", "/sys/module"]
        {
            self.make_directory(directory);
        }
    }

    /// Makes a module available to modprobe.
    pub fn install_module(&mut self, module: &str) {
        self.set_line("/lib/modules/modules.dep", |_| false, Some(format!("{module}.ko:")));
    }

    fn module_options(&self, module: &str) -> String {
        let (config, start) = (self.joined_texts("/etc/modprobe.d"), format!("options {module} "));
        config.lines().find_map(|line| line.strip_prefix(&start)).unwrap_or_default().to_owned()
    }

    pub(super) fn modprobe_dry_run(&self, module: &str) -> String {
        format!("insmod /lib/modules/{module}.ko {}\n", self.module_options(module))
    }

    /// The parameter is writable in a module whose name ends in `b`. Other modules need a reload.
    pub(super) fn modprobe(&mut self, module: &str) -> bool {
        let parameter = format!("/sys/module/{module}/parameters/size");
        if self.text(&parameter).is_empty() {
            let options = self.module_options(module);
            self.write(format!("/sys/module/{module}/initstate"), "live");
            self.write(&parameter, options.strip_prefix("size=").unwrap_or("0"));
            self.set_attributes(
                parameter,
                (if module.ends_with('b') { 0o644 } else { 0o444 }, 0, 0),
            );
        }
        true
    }

    pub(super) fn rmmod(&mut self, module: &str) -> bool {
        let directory = format!("/sys/module/{module}");
        let was_loaded = self.find(directory.as_ref()).is_some();
        self.remove_tree(&directory);
        was_loaded
    }

    /// Gives the kernel only the modules and sysctls that the files in /etc ask for.
    pub(super) fn boot_kernel(&mut self) {
        self.remove_tree("/sys/module");
        self.make_directory("/sys/module");
        let is_setting = |line: &&str| !line.starts_with('#');
        for module in self.joined_texts("/etc/modules-load.d").lines().filter(is_setting) {
            self.modprobe(module);
        }
        for (_, value) in self.files.iter_mut().filter(|it| it.0.starts_with("/proc/sys")) {
            *value = "0\n".to_owned();
        }
        let config = self.joined_texts("/etc/sysctl.d");
        for (name, value) in config.lines().filter(is_setting).filter_map(|it| it.split_once('=')) {
            let path = format!("/proc/sys/{}", name.trim().replace('.', "/"));
            self.write(path, format!("{}\n", value.trim()));
        }
    }
}
