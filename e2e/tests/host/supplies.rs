//! What a config would fetch from others, made and served on the host itself.

use hostconfig_e2e::Host;

use crate::fixtures::Fixtures;

pub const WEB: &str = "http://127.0.0.1:8000";

pub trait Supplies {
    /// Unpacks some of the lab's larger packages, which is far quicker than installing them.
    fn borrow_programs(&self, packages: &str);
    /// The same for one small package, on a virtual machine, which doesn't see them.
    fn carry_program(&self, package: &str);
    /// Serves /srv/www at [`WEB`], until the next boot.
    fn serve(&self);
    /// Of a file in /srv/www.
    fn served_sha256(&self, name: &str) -> String;
    /// Makes /var/tmp/NAME.key and .crt, a CA's, and gives the certificate.
    fn authority(&self, name: &str) -> String;
    /// Debian's. A RHEL-like host gets a stand-in for Red Hat's tool, with its paths.
    fn trust_store(&self);
    /// Makes the private key /var/tmp/NAME, and gives the public one's line.
    fn ssh_key(&self, name: &str) -> String;
    /// Gives the public key, armoured.
    fn signing_key(&self, name: &str) -> String;
    /// Builds a package, with `lab-package`'s arguments, as /srv/www/DIRECTORY/package.
    fn loose_package(&self, directory: &str, args: &[&str]);
    /// Builds a package into a repository at /srv/www/DIRECTORY, and signs the index with `key`.
    /// With `signs_packages`, an rpm repository has its packages signed instead.
    fn signed_repository(&self, directory: &str, args: &[&str], key: &str, signs_packages: bool);
}

impl Supplies for Host {
    fn borrow_programs(&self, packages: &str) {
        self.sh(&format!(
            "for name in {packages}; do for deb in /opt/lab/extras/${{name}}_*.deb; do
              test ! -e $deb || dpkg-deb --fsys-tarfile $deb | tar -x --keep-directory-symlink -C /
            done; done"
        ));
    }

    fn carry_program(&self, package: &str) {
        let depot = Host::debian();
        let path = depot.sh(&format!("ls /opt/lab/extras/{package}_*.deb"));
        self.write("/run/carried.deb", depot.read_bytes(&path));
        self.sh("dpkg-deb --fsys-tarfile /run/carried.deb | tar -x --keep-directory-symlink -C /");
    }

    fn serve(&self) {
        self.sh("mkdir -p /srv/www; systemd-run --quiet -p Type=forking busybox httpd -p 127.0.0.1:8000 -h /srv/www");
    }

    fn served_sha256(&self, name: &str) -> String {
        self.sh(&format!("sha256sum </srv/www/{name} | cut -c-64"))
    }

    fn authority(&self, name: &str) -> String {
        self.borrow_programs("openssl");
        self.sh(&format!(
            "cd /var/tmp; openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
              -subj /CN={name} -keyout {name}.key -out {name}.crt -addext basicConstraints=critical,CA:true"
        ));
        self.read(&format!("/var/tmp/{name}.crt"))
    }

    fn trust_store(&self) {
        if !self.is_rhel() {
            self.borrow_programs("openssl ca-certificates");
            self.sh("mkdir -p /usr/local/share/ca-certificates; cd /usr/share/ca-certificates; ls mozilla/* | head -n 2 >/etc/ca-certificates.conf; update-ca-certificates");
            return;
        }
        let script = "#!/bin/sh\ncd /etc/pki/ca-trust\nfind source/anchors/ -type f | sort | xargs -r cat >extracted/pem/tls-ca-bundle.pem\n";
        self.write("/usr/bin/update-ca-trust", script);
        self.sh("chmod +x /usr/bin/update-ca-trust; mkdir -p /etc/pki/ca-trust/source/anchors /etc/pki/ca-trust/extracted/pem; update-ca-trust");
    }

    fn ssh_key(&self, name: &str) -> String {
        self.borrow_programs("openssh-client");
        self.sh(&format!(
            "ssh-keygen -q -t ed25519 -N '' -C {name} -f /var/tmp/{name}; cat /var/tmp/{name}.pub"
        ))
    }

    fn signing_key(&self, name: &str) -> String {
        self.borrow_programs("gpg gpgconf gpg-agent libassuan0 libnpth0 libsqlite3-0 libreadline8");
        self.sh(&format!(
            "gpg --batch --quiet --passphrase '' --quick-generate-key {name} rsa2048 sign 2>&1 >/dev/null | cat
            gpg --export --armor ={name}"
        )) + "\n"
    }

    fn loose_package(&self, directory: &str, args: &[&str]) {
        let own = if self.is_rhel() { "/srv/lab/rpms" } else { "/srv/lab/own" };
        self.sh(&format!("mv {own} {own}.aside; mkdir {own}"));
        self.package(&[args, &["--no-refresh"]].concat());
        self.sh(&format!(
            "mkdir -p $(dirname /srv/www/{directory}); rm -rf /srv/www/{directory}; mv {own} /srv/www/{directory}; mv {own}.aside {own}
            cd /srv/www/{directory}; ln -s $(find . -name '*.deb' -o -name '*.rpm') package"
        ));
    }

    fn signed_repository(&self, directory: &str, args: &[&str], key: &str, signs_packages: bool) {
        self.loose_package(directory, args);
        let sign = match (self.is_rhel(), signs_packages) {
            (false, _) => format!("gpg --local-user ={key} --clearsign --output InRelease Release"),
            (true, false) => {
                format!("gpg --local-user ={key} --armor --detach-sign repodata/repomd.xml")
            }
            (true, true) => format!(
                "rpmsign --define '_gpg_name ={key}' --define '__gpg /usr/bin/gpg' --addsign */*.rpm; createrepo_c --quiet --no-database ."
            ),
        };
        self.sh(&format!("cd /srv/www/{directory}; {sign}"));
    }
}
