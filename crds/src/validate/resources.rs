//! The rules of each resource kind.

use super::{Checker, names, templates::exactly_one};
use crate::{
    resources::{
        ContentSource, Disruption, File, FileType, KernelModule, ModuleState, Package, Presence,
        Script, Service, ServiceState, Source, Sysctl,
    },
    revision::Revision,
};

const MAX_ITEMS: usize = 1000;

impl Checker {
    pub(super) fn resources(&mut self, revision: &Revision) {
        self.list(
            "spec.packages",
            "name",
            &revision.packages,
            |package| &package.name,
            Self::package,
        );
        self.list("spec.files", "path", &revision.files, |file| &file.path, Self::file);
        self.list(
            "spec.fileEdits",
            "name",
            &revision.file_edits,
            |edit| &edit.name,
            Self::file_edit,
        );
        self.list(
            "spec.kernelModules",
            "name",
            &revision.kernel_modules,
            |module| &module.name,
            Self::kernel_module,
        );
        self.list("spec.sysctls", "name", &revision.sysctls, |sysctl| &sysctl.name, Self::sysctl);
        self.list("spec.scripts", "name", &revision.scripts, |script| &script.name, Self::script);
        self.list(
            "spec.services",
            "name",
            &revision.services,
            |service| &service.name,
            Self::service,
        );
        for resource in revision.resources() {
            let field = resource.field();
            self.condition(format_args!("{field}.when"), resource.when);
            self.command(format_args!("{field}.rebootIf"), resource.reboot_if, false);
            let reboots = resource.disruption == Some(Disruption::Reboot);
            self.require(
                resource.reboot_if.is_none() || reboots,
                &field,
                "rebootIf needs disruption: Reboot",
            );
            for (list, references) in
                [("requires", resource.requires)].iter().chain(&resource.triggers)
            {
                self.at_most(format_args!("{field}.{list}"), references.len(), MAX_ITEMS);
            }
        }
    }

    fn list<T>(
        &mut self,
        list: &str,
        key: &str,
        items: &[T],
        key_of: fn(&T) -> &String,
        check: fn(&mut Self, &str, &T),
    ) {
        self.keyed(list, key, items.iter().map(key_of), MAX_ITEMS);
        for (index, item) in items.iter().enumerate() {
            check(self, &format!("{list}[{index}]"), item);
        }
    }

    fn package(&mut self, field: &str, package: &Package) {
        self.rendered(format_args!("{field}.name"), Some(&package.name), names::package_name);
        self.rendered(
            format_args!("{field}.version"),
            package.version.as_deref(),
            names::package_version,
        );
        let pinned = package.version.is_some() || package.hold == Some(true);
        self.require(
            package.state == Presence::Present || !pinned,
            field,
            "an Absent package takes no version or hold",
        );
    }

    fn file(&mut self, field: &str, file: &File) {
        self.rendered(format_args!("{field}.path"), Some(&file.path), names::path);
        if crate::template::has_markup(&file.path) && !file.path.starts_with('{') {
            self.accept(format_args!("{field}.path"), names::path(&file.path));
        }
        self.rendered(
            format_args!("{field}.linkTarget"),
            file.link_target.as_deref(),
            names::link_target,
        );
        self.rendered(format_args!("{field}.owner"), file.owner.as_deref(), names::account);
        self.rendered(format_args!("{field}.group"), file.group.as_deref(), names::account);
        self.command(format_args!("{field}.validate"), file.validate.as_deref(), file.template);
        if let Some(from) = &file.content_from {
            self.content_source(&format!("{field}.contentFrom"), from);
            self.require(
                from.url.is_none() || !file.template,
                field,
                "a download can't be a template",
            );
        }
        if let Some(content) = file.content.as_ref().filter(|_| file.template) {
            self.template(format_args!("{field}.content"), content);
        }

        let present =
            |file_type: FileType| file.state == Presence::Present && file.file_type == file_type;
        let filled =
            file.content.is_some() || file.content_from.is_some() || file.validate.is_some();
        self.require(
            file.content.is_none() || file.content_from.is_none(),
            field,
            "set content or contentFrom, not both",
        );
        self.require(
            !filled || present(FileType::File),
            field,
            "content, contentFrom and validate are for a Present File",
        );
        let message = "a Present Symlink needs linkTarget, and nothing else takes it";
        self.require(file.link_target.is_some() == present(FileType::Symlink), field, message);
        self.require(
            file.mode.is_none() || file.file_type != FileType::Symlink,
            field,
            "a Symlink has no mode",
        );
    }

    fn content_source(&mut self, field: &str, from: &ContentSource) {
        let set =
            [from.config_map_key_ref.is_some(), from.secret_key_ref.is_some(), from.url.is_some()];
        self.require(
            exactly_one(&set),
            field,
            "set exactly one of configMapKeyRef, secretKeyRef and url",
        );
        let complete = from.url.is_some() == from.sha256.is_some()
            && (from.url.is_some() || from.archive_member.is_none());
        self.require(complete, field, "url needs sha256, and sha256 and archiveMember need url");
        self.rendered(format_args!("{field}.url"), from.url.as_deref(), names::url);
        self.rendered(format_args!("{field}.sha256"), from.sha256.as_deref(), names::sha256);
        self.rendered(
            format_args!("{field}.archiveMember"),
            from.archive_member.as_deref(),
            names::link_target,
        );
    }

    fn sysctl(&mut self, field: &str, sysctl: &Sysctl) {
        self.rendered(format_args!("{field}.name"), Some(&sysctl.name), names::sysctl_name);
        self.rendered(format_args!("{field}.value"), Some(&sysctl.value), names::one_line);
    }

    fn kernel_module(&mut self, field: &str, module: &KernelModule) {
        self.rendered(format_args!("{field}.name"), Some(&module.name), names::module_name);
        self.accept(
            format_args!("{field}.options"),
            module.options.as_deref().map_or(Ok(()), names::link_target),
        );
        self.require(
            module.options.is_none() || module.state == ModuleState::Loaded,
            field,
            "a Blocked module takes no options",
        );
    }

    fn service(&mut self, field: &str, service: &Service) {
        self.rendered(format_args!("{field}.name"), Some(&service.name), names::unit_name);
        let wanted = service.state == Some(ServiceState::Running) || service.enabled == Some(true);
        self.require(
            service.masked != Some(true) || !wanted,
            field,
            "a masked unit can't be Running or enabled",
        );
    }

    fn script(&mut self, field: &str, script: &Script) {
        self.rendered(format_args!("{field}.name"), Some(&script.name), names::label);
        self.require(
            script.run.is_some() != script.run_from.is_some(),
            field,
            "set exactly one of run and runFrom",
        );
        for (name, text) in
            [("run", &script.run), ("check", &script.check), ("revert", &script.revert)]
        {
            self.command(format_args!("{field}.{name}"), text.as_deref(), script.template);
        }
        self.source(&format!("{field}.runFrom"), script.run_from.as_ref());
        self.positive(format_args!("{field}.timeout"), script.timeout);
        self.accept(
            format_args!("{field}.user"),
            script.user.as_deref().map_or(Ok(()), names::account),
        );
        if let Some(directory) = &script.working_dir {
            self.require(
                directory.starts_with('/'),
                format_args!("{field}.workingDir"),
                "must be an absolute path",
            );
            self.accept(format_args!("{field}.workingDir"), names::single_line(directory));
        }
        self.keyed(&format!("{field}.env"), "name", script.env.iter().map(|var| &var.name), 100);
        for (index, var) in script.env.iter().enumerate() {
            let field = format!("{field}.env[{index}]");
            self.accept(format_args!("{field}.name"), names::identifier(&var.name));
            self.require(
                var.value.is_some() != var.value_from.is_some(),
                &field,
                "set exactly one of value and valueFrom",
            );
            self.source(&format!("{field}.valueFrom"), var.value_from.as_ref());
            if let Some(value) = &var.value {
                self.accept(format_args!("{field}.value"), names::no_nul(value));
                self.template(format_args!("{field}.value"), value);
            }
        }
    }

    fn source(&mut self, field: &str, source: Option<&Source>) {
        if let Some(source) = source {
            let set = [source.config_map_key_ref.is_some(), source.secret_key_ref.is_some()];
            self.require(
                exactly_one(&set),
                field,
                "set exactly one of configMapKeyRef and secretKeyRef",
            );
        }
    }
}
