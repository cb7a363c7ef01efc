//! Debian's store of CA certificates.

use super::machine::Machine;

const ANCHORS: &str = "/usr/local/share/ca-certificates";
const CERTS: &str = "/etc/ssl/certs";

impl Machine {
    pub(super) fn install_trust_store(&mut self) {
        self.write("/usr/sbin/update-ca-certificates", "");
        self.make_directory(ANCHORS);
        self.update_ca_certificates();
    }

    /// A copy of each certificate stands in for OpenSSL's link to it.
    pub(super) fn update_ca_certificates(&mut self) -> bool {
        self.remove_tree(CERTS);
        for anchor in Vec::from_iter(self.entries(ANCHORS.as_ref()).cloned()) {
            let name = anchor.file_stem().unwrap().display();
            self.write(format!("{CERTS}/{name}.0"), self.files[&anchor].clone());
        }
        self.write(format!("{CERTS}/ca-certificates.crt"), self.joined_texts(ANCHORS));
        true
    }
}
